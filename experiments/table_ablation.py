"""What each member adds to the blend for tables, and HGNN's pooled task embedding against the free one."""

import argparse
import functools

from etils import epath

from experiments import common, table_cases
from experiments.pooled_embedding import Attending, Pooling, with_labels
from experiments.table_cases import Case
from hgnn_jax.cli import running
from hgnn_jax.core.errors import InputError
from hgnn_jax.data.labels import positions
from hgnn_jax.encoders import Classes, Values
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.estimators.posing import Labelled, pose_multitask
from hgnn_jax.evaluation.tables import spread_note
from hgnn_jax.methods import MultiTaskSettings, Trainer
from hgnn_jax.methods.models import outputs_of
from hgnn_jax.methods.tables.bagging import Bagging, resolve
from hgnn_jax.methods.tables.blending import weigh
from hgnn_jax.methods.tables.coding import folded
from hgnn_jax.methods.tables.method import other_members
from hgnn_jax.workflows.study import Fit, Result, scores

WHOLE = "the whole blend"


def _result(case: Case, seed: int, checkpoints: epath.Path) -> Result:
    target_type, labelled = (
        Classes if case.table.classifies else Values,
        Labelled(case.train.label, case.train.group),
    )
    posed = pose_multitask(
        EncoderSettings(), target_type, case.inputs(case.train), labelled, mixed_units=True
    )
    problem, (data, recoding) = posed.problem, folded(posed.problem, seed)
    recipe = resolve(MultiTaskSettings(), data)
    networks = {
        "free embedding": Bagging(data, recipe),
        "pooled": Pooling(with_labels(data), recipe),
        "pooled, with attention": Attending(with_labels(data), recipe),
    }
    trained = {name: bagging.fit(problem, Trainer()).member for name, bagging in networks.items()}
    others = other_members(data)
    whole = {"networks": trained["free embedding"], **others}
    blends = {WHOLE: whole}
    blends |= {f"without {name}": {k: v for k, v in whole.items() if k != name} for name in whole}
    blends |= {f"blend, {name}": whole | {"networks": trained[name]} for name in list(trained)[1:]}
    blends |= {f"networks alone, {name}": {"networks": member} for name, member in trained.items()}
    x = posed.scaling.transform(posed.encoder.transform(case.inputs(case.test)))
    group, found = positions(case.test.group.to_numpy(), posed.groups), []
    # Each member answers once, and the blends are then mixed from those answers.
    answers = {id(m): outputs_of(m.model, x, group) for m in (*trained.values(), *others.values())}
    for name, members in blends.items():
        weights, bias = weigh(data, list(members.values()))
        mixed = sum(
            w * answers[id(member)] for w, member in zip(weights[:, 0], members.values(), strict=True)
        )
        outputs = recoding.shift[group] + recoding.scale[group] * (mixed + bias)
        found.append(case.score(name, seed, "error", case.error([problem.target.link(outputs, group)])))
    return Result(scores=found)


def command(args: argparse.Namespace) -> None:
    tables = [table for table in table_cases.read_tables(args.data, args.tables) if table.labels == ["label"]]
    if not tables:
        raise InputError(f"{args.data} holds no table with a single label")
    fits = [
        Fit((table.name, case.part, seed), functools.partial(_result, case, seed))
        for seed in range(args.seeds)
        for table in tables
        for case in table_cases.random_splits(table, args.sizes, seed)
    ]
    with common.output(args, table_cases.fingerprint(tables)) as (study, report, results):
        results.append(scores(study.run(fits, spread=False)))
        report.heading(f"Error over that of {WHOLE}, geometric mean over the tables")
        report.text(f"{spread_note(args.seeds)}. Above 1 is worse.")
        report.table(table_cases.mean_ratios(results[0], WHOLE))


if __name__ == "__main__":
    parser = common.base_parser("table_ablation", __doc__, seeds=3)
    table_cases.add_arguments(parser)
    table_cases.add_sizes(parser)
    raise SystemExit(running.run(command, parser.parse_args()))
