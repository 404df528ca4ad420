"""Times this library beside SKADA, plain PyTorch, CatBoost and the machine's matrix products, in one run."""

import argparse
import dataclasses
import functools
import importlib.util
import time
from collections.abc import Callable, Mapping

import jax
import numpy as np
import pandas as pd

from experiments import common, table_cases, tables
from experiments.speed import growth, waiting
from experiments.speed.measure import OURS, Figures, compilations, interleaved, seconds, steady_steps
from hgnn_jax import DomainAdapter, MultiTaskClassifier
from hgnn_jax.cli import running
from hgnn_jax.core.choices import Adversary, BackboneName
from hgnn_jax.core.errors import InputError
from hgnn_jax.data import benchmarks
from hgnn_jax.data.dataset import Dataset
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.encoders.scaling import fit_scaling
from hgnn_jax.estimators.base import Estimator
from hgnn_jax.methods.adaptation.adversarial import Adversarial
from hgnn_jax.methods.multitask.shared_network import SharedNetwork
from hgnn_jax.methods.problem import Problem
from hgnn_jax.methods.settings import AdaptationSettings, MultiTaskSettings
from hgnn_jax.methods.trainer import Trainer
from hgnn_jax.pretrained.backbones import load_backbone
from hgnn_jax.pretrained.image_features import stream_features
from hgnn_jax.runs import inputs
from hgnn_jax.runs.scheduling import over_devices
from hgnn_jax.training.job import Job
from hgnn_jax.training.placement import runtime

_USUAL_PARTS = ("fits", "steps", "studies", "extraction")
_ON_TABLES = ("tables", "start", "command")
_AGAINST_PYTORCH = {"steps", "extraction"}


def _rows(data: Dataset, group: np.ndarray, classes: int = 31) -> Problem:
    y = np.unique(data.labels(), return_inverse=True)[1].astype(np.int32) % classes
    return Problem(
        fit_scaling(data.x, "rows").transform(data.x), y, group.astype(np.int32), Classes(np.arange(classes))
    )


def _adapter_job(method: Adversary, rows: Problem) -> Job:
    return Adversarial(AdaptationSettings(steps=2000), method).job(rows)


def _race(case: str, ours: Callable, rivals: Mapping[str, Callable], steps: int, rounds: int) -> Figures:
    first = seconds(ours)
    times = interleaved({OURS: ours, **{k: functools.partial(f, steps) for k, f in rivals.items()}}, rounds)
    yield case, OURS, "compilation, s", [first - float(np.median(times[OURS]))]
    for name, values in times.items():
        yield case, name, "ms per step", [1e3 * value / steps for value in values]


def steps(data: Dataset, rounds: int) -> Figures:
    from experiments.speed import pytorch

    rows = _rows(data, data.domain != "amazon")
    skada = pytorch.skada_dann(rows.x, rows.y, rows.group == 1)
    count = skada(300)
    yield from _race(
        "DANN",
        steady_steps(_adapter_job("dann", rows), rows, count),
        {"SKADA": lambda _: skada(300)},
        count,
        rounds,
    )

    def both(build: Callable, rows: Problem, job: Job) -> dict[str, Callable]:
        return {
            "PyTorch": build(rows.x, rows.y, job.sampler),
            "PyTorch, fused optimiser": build(rows.x, rows.y, job.sampler, True),
        }

    job = _adapter_job("rada", rows)
    tenfold = rows.take(np.tile(np.arange(len(rows.x)), 10))
    larger = steady_steps(_adapter_job("rada", tenfold), tenfold, 200)
    rivals = both(pytorch.rada, rows, job) | {f"{OURS}, ten times the rows": lambda _: larger()}
    yield from _race("RADA", steady_steps(job, rows, 200), rivals, 200, rounds)

    rows = _rows(data, np.arange(len(data)) % 4, classes=10)  # Office-Caltech's shape
    square = jax.numpy.ones((2048, 2048))
    for size, count in ((32, 40), (320, 8)):
        job = SharedNetwork(MultiTaskSettings("dmtl", batch_size=size), "hgnn").job(rows)
        rivals, case = both(pytorch.hgnn, rows, job), f"HGNN, {4 * size:,} rows"
        # The step's products: two input layers, forward and for the weights; and the graph's five.
        flops = 2 * 4 * size * 600 * (4 * 2048 + 5 * size)
        repeats = max(1, round(count * flops / (2 * 2048**3)))
        rivals["products"] = lambda _, n=repeats: jax.block_until_ready([square @ square for _ in range(n)])
        for figure in _race(case, steady_steps(job, rows, count), rivals, count, rounds):
            if figure[1] == "products":
                ideal = [value * count * flops / (repeats * 2 * 2048**3) for value in figure[3]]
                figure = case, "its products at the machine's rate", figure[2], ideal
                yield (
                    "matrix product of 2,048²",
                    f"XLA, beside {case}",
                    "GFLOP/s",
                    [flops / ms / 1e6 for ms in ideal],
                )
            yield figure


def fits(data: Dataset, rounds: int) -> Figures:
    source, target = data.only("amazon"), data.only("webcam")
    models: dict[str, tuple[Estimator, tuple]] = {
        "RADA, 2,000 steps": (DomainAdapter("rada"), (source.x, source.y, target.x)),
        "DomainAdapter()": (DomainAdapter(), (source.x, source.y, target.x)),
        "DMTL + HGNN": (
            MultiTaskClassifier("dmtl", "hgnn", calibration="none"),
            (data.x, data.y, data.domain),
        ),
        "prototype": (
            MultiTaskClassifier(augment="prototype", calibration="none"),
            (data.x, data.y, data.domain),
        ),
        "MultiTaskClassifier()": (MultiTaskClassifier(calibration="none"), (data.x, data.y, data.domain)),
    }
    for case, (model, arguments) in models.items():
        times: list[float] = []

        def fit(
            seed: int, model: Estimator = model, arguments: tuple = arguments, times: list[float] = times
        ) -> None:
            times.append(seconds(lambda: model.set_params(seed=seed).fit(*arguments)))

        counts = [compilations(functools.partial(fit, seed)) for seed in range(max(2, rounds))]
        yield case, OURS, "first fit with compilation, s", times[:1]
        yield case, OURS, "later fits, s", times[1:]
        yield case, OURS, "compilations in later fits", [sum(counts[1:])]


def studies(data: Dataset, rounds: int) -> Figures:
    """Four independent fits: in turn on one device, under `vmap`, and spread over the devices."""
    rows = _rows(data, data.domain != "amazon")
    job, devices = _adapter_job("rada", rows), jax.local_devices()
    job = job._replace(optimiser=dataclasses.replace(job.optimiser, steps=500))
    alone, together = steady_steps(job, rows, 100), steady_steps(job, rows, 100, fits=4)
    ways: dict[str, Callable] = {
        "in turn": lambda: [alone() for _ in range(20)],
        "vmapped": lambda: [together() for _ in range(5)],
    }
    if len(devices) > 1:

        def whole(_: int) -> None:
            Trainer().run(job, rows)

        def shared() -> None:
            with runtime(devices=tuple(devices)):
                list(map(whole, range(4)))

        ways[f"spread over {len(devices)} devices"] = lambda: list(over_devices(whole, range(4), devices))
        ways[f"in turn, each on all {len(devices)}"] = shared
    for name, values in interleaved(ways, rounds).items():
        yield "four RADA fits of 500 steps", name, "s", values


def extraction(rounds: int) -> Figures:
    from experiments.speed import pytorch

    paths = list(benchmarks.load("office31").x[::64][:64])
    rivals: dict[BackboneName, Callable] = {"resnet50": pytorch.resnet50, "siglip-base": pytorch.siglip}
    for name, build in rivals.items():
        backbone = load_backbone(name)
        ways: dict[str, Callable] = {
            OURS: lambda backbone=backbone: np.concatenate(list(stream_features(backbone, paths))),
            "PyTorch": functools.partial(build(backbone), paths),
        }
        np.testing.assert_allclose(ways[OURS](), ways["PyTorch"](), atol=0.1)
        for who, values in interleaved(ways, rounds).items():
            yield (
                f"{name}, decoding included",
                who,
                "ms per image",
                [1e3 * each / len(paths) for each in values],
            )


def _waiting(args: argparse.Namespace) -> Figures:
    checkouts, folder = waiting.checkouts(args.against), []
    if set(_ON_TABLES) & set(args.parts):
        folder = [
            each for each in table_cases.read_tables(args.tables, args.names) if each.labels == ["label"]
        ]
    if "tables" in args.parts:
        yield from waiting.table_fits(folder, args.seeds)
    if "start" in args.parts:
        yield from waiting.start_up(folder[0], checkouts, args.seeds)
    for table in folder if "command" in args.parts else ():
        yield from waiting.multitask_command(table, checkouts, args.seeds)
    if "paper" in args.parts:
        yield from waiting.paper_table(checkouts, args.seeds)


def _figures(args: argparse.Namespace) -> Figures:
    jax.config.update("jax_enable_compilation_cache", False)  # compilation is measured too
    on_features = [part for part in (fits, steps, studies) if part.__name__ in args.parts]
    data = benchmarks.load("office31", args.data) if on_features else None
    if data is not None and data.is_images:
        data = inputs.frozen(data, {"backbone": common.PAPERS_BACKBONE}).data
    for part in on_features:
        assert data is not None
        yield from part(data, args.seeds)
    if "extraction" in args.parts:
        yield from extraction(args.seeds)
    yield from _waiting(args)
    runs = [(case, OURS) for case in growth.CASES if "growth" in args.parts]
    runs += [(growth.MILLION, who) for who in (OURS, tables.CATBOOST) if "million" in args.parts]
    for case, who in dict.fromkeys(runs):
        yield from ((case, who, unit, [value]) for unit, value in growth.run(case, who).items())


def command(args: argparse.Namespace) -> None:
    if _AGAINST_PYTORCH & set(args.parts) and not all(map(importlib.util.find_spec, ("torch", "skada"))):
        raise InputError(
            'the rivals are missing: pip install ".[bench]" in the checkout, or choose other --parts'
        )
    if {"tables", "start", "million"} & set(args.parts):
        tables.check_catboost()
    if set(_ON_TABLES) & set(args.parts) and not args.tables:
        raise InputError(f"the parts {', '.join(_ON_TABLES)} need --tables")
    with common.output(args, f"timed at {time.strftime('%Y-%m-%d %H:%M:%S')}") as (_, report, results):
        table = pd.DataFrame(
            {"method": who, "task": case, "seed": turn, "metric": unit, "value": value}
            for case, who, unit, values in _figures(args)
            for turn, value in enumerate(values)
        )
        summary = table.groupby(["task", "metric", "method"], sort=False).value.agg(["median", "min", "max"])
        first = summary["median"].groupby(["task", "metric"]).transform("first")
        rival = summary.groupby(["task", "metric"]).cumcount() > 0
        report.text(f"{args.seeds} interleaved rounds on {jax.devices()[0].device_kind}.")
        if _AGAINST_PYTORCH & set(args.parts):
            from experiments.speed import pytorch

            report.text(f"PyTorch's device is `{pytorch.DEVICE}`.")
        report.table(summary.assign(**{"over the first": (summary["median"] / first).where(rival)}).round(2))
        results.append(table)


if __name__ == "__main__":
    parts = (*_USUAL_PARTS, "growth", "million", *_ON_TABLES, "paper")
    parser = common.base_parser("speed", __doc__)
    parser.add_argument("--data", metavar="PATH", help="Office-31, or a folder of its ResNet-50 features")
    parser.add_argument(
        "--parts", nargs="+", choices=parts, default=_USUAL_PARTS, help=f"default: {' '.join(_USUAL_PARTS)}"
    )
    parser.add_argument("--tables", metavar="FOLDER", help="as for experiments.tables")
    parser.add_argument("--names", nargs="+", metavar="NAME", help="of those tables; default: all")
    parser.add_argument("--against", metavar="CHECKOUT", help="another version, for start, command and paper")
    raise SystemExit(running.run(command, parser.parse_args()))
