"""What each member adds to the blend for tables."""

import argparse
import functools

from etils import epath

from experiments import common, table_cases
from experiments.studies.tables import spread_note
from experiments.table_cases import Case
from hgnn_jax.cli import running
from hgnn_jax.core.errors import InputError
from hgnn_jax.encoders import Classes, Values
from hgnn_jax.encoders.labels.known import FitLabels
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.estimators.preprocessing import preprocess_multitask
from hgnn_jax.methods import MultiTaskSettings, Trainer
from hgnn_jax.methods.models import outputs_of
from hgnn_jax.methods.multitask.table.bagging import Bagging, resolve
from hgnn_jax.methods.multitask.table.blending import weigh
from hgnn_jax.methods.multitask.table.coding import folded
from hgnn_jax.methods.multitask.table.method import TableBlend, other_members
from hgnn_jax.runs.study import Fit, Result, scores
from hgnn_jax.schema.labels import positions

WHOLE = "the whole blend"


def _result(case: Case, seed: int, checkpoints: epath.Path) -> Result:
    target_type, labelled = (
        Classes if case.table.classifies else Values,
        FitLabels(case.train.label, case.train.group),
    )
    preprocessed = preprocess_multitask(
        EncoderSettings(), target_type, case.inputs(case.train), labelled, TableBlend.abilities
    )
    problem, (data, recoding) = preprocessed.problem, folded(preprocessed.problem, seed)
    recipe = resolve(MultiTaskSettings(), data)
    whole = {"networks": Bagging(data, recipe).fit(problem, Trainer()).member}
    whole |= {name: fit(data) for name, fit in other_members(data).items()}
    blends = {WHOLE: whole, "networks alone": {"networks": whole["networks"]}}
    blends |= {f"without {name}": {k: v for k, v in whole.items() if k != name} for name in whole}
    x = preprocessed.scaling.transform(preprocessed.encoder.transform(case.inputs(case.test)))
    group, found = positions(case.test.group.to_numpy(), preprocessed.groups), []
    # Each member answers once, and the blends are then mixed from those answers.
    answers = {name: outputs_of(member.model, x, group) for name, member in whole.items()}
    for name, members in blends.items():
        weights, bias, _ = weigh(data, list(members.values()))
        mixed = sum(w * answers[member] for w, member in zip(weights[:, 0], members, strict=True))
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
