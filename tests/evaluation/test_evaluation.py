"""Splits, summaries, and what the studies may see."""

import dataclasses
import functools
import threading

import numpy as np
import pandas as pd
import pytest

from experiments.studies import tables
from experiments.studies.embeddings import augmented_features
from hgnn_jax import MultiTaskClassifier
from hgnn_jax.core.errors import InputError
from hgnn_jax.core.termination import Terminated, termination
from hgnn_jax.encoders.labels.known import FitLabels
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.estimators.preprocessing import preprocess_multitask
from hgnn_jax.evaluation.splits import training_rows
from hgnn_jax.methods.base import Diagnostics
from hgnn_jax.runs.csv_output import to_csv
from hgnn_jax.runs.study import Fit, open_study
from hgnn_jax.training import placement
from tests.helpers import blobs, on_devices


@pytest.mark.parametrize("seed", range(10))
def test_splits_round_up_and_keep_duplicates_together(seed):
    rng = np.random.default_rng(seed)
    strata, fraction = rng.integers(0, 12, 200), rng.uniform(0.05, 0.8)
    train = training_rows(np.arange(200), [strata], fraction, seed)
    np.testing.assert_array_equal(np.bincount(strata[train]), np.ceil(fraction * np.bincount(strata)))
    keys = rng.integers(0, 120, 200)
    train = training_rows(keys, [strata], fraction, seed)
    assert not set(keys[train]) & set(keys[~train]) and set(strata[train]) == set(strata)


def test_summary_and_verdict():
    values = {"plain": [50, 60, 70], "steady": [52, 62, 72.1], "lucky": [45, 80, 60]}
    scores = pd.DataFrame(
        {
            "method": name,
            "task": task,
            "seed": seed,
            "metric": "accuracy",
            "value": value + 10 * (task == "b"),
        }
        for name, by_seed in values.items()
        for seed, value in enumerate(by_seed)
        for task in "ab"
    )
    assert list(tables.summary(scores, "accuracy").loc["plain"]) == [
        "60.0 ± 10.0",
        "70.0 ± 10.0",
        "65.0 ± 10.0",
    ]
    assert tables.verdict(scores, "accuracy", "steady", ["plain"]).endswith(": better.")
    assert tables.verdict(scores, "accuracy", "lucky", ["plain"]).endswith(": no clear difference.")
    margins = [
        float(tables.verdict(scores, "accuracy", "lucky", ["plain"], f).split("± ")[1][:5]) for f in (1, 0.5)
    ]
    assert margins[1] / margins[0] == pytest.approx(((1 / 3 + 1) / (1 / 3)) ** 0.5, rel=1e-3)
    assert tables.verdict(scores.assign(metric="nmse"), "nmse", "steady", ["plain"]).endswith(": worse.")


def test_formulas_stay_text_and_signed_labels_stay_as_given():
    text = to_csv(pd.DataFrame({"=a": ["=1+1", "@x", "-cmd", "-1", "+1", "007"]}))
    assert text.split() == ["'=a", "'=1+1", "'@x", "'-cmd", "-1", "+1", "007"]


def test_test_rows_carry_the_predicted_class_embedding():
    x, y, task = blobs()
    model = MultiTaskClassifier("dmtl", "hgnn", steps=100, hidden=16, learning_rate=0.02).fit(x, y, task)
    marked = Diagnostics(class_embeddings=np.tile(np.arange(3.0)[None, :, None], (2, 1, 8)))
    model.learnt_ = dataclasses.replace(model.learnt_, diagnostics=marked)
    np.testing.assert_array_equal(augmented_features(model, x, task)[:, -1], model.predict(x, task))


def test_fits_with_heats_share_one_cpu_two_at_a_time_and_come_back_in_order(tmp_path):
    pair, started = threading.Barrier(2, timeout=60), []

    def fit(name, turn, folder):
        started.append(turn)
        if turn is not None:
            pair.wait()
        return {"scores": [name, turn]}

    keys = [("a", 0), ("a", 1), ("alone", None), ("b", 0), ("b", 1)]
    with open_study(tmp_path / "out", {"a": 1}) as study:
        results = study.run([Fit(key, functools.partial(fit, *key), turn=key[1]) for key in keys])
    assert [tuple(result["scores"]) for result in results] == keys and started == [None, 0, 0, 1, 1]


def test_one_fits_failure_stops_the_fit_beside_it(tmp_path):
    pair, stopped = threading.Barrier(2, timeout=60), []

    def fails(folder):
        pair.wait()
        raise InputError("bad input")

    def trains(folder):
        pair.wait()
        stopped.append(termination.wait(60))
        raise Terminated

    with pytest.raises(InputError, match="bad input"), open_study(tmp_path / "out", {"a": 1}) as study:
        study.run([Fit(("a",), fails, turn=0), Fit(("b",), trains, turn=0)])
    assert stopped == [True] and not termination.is_set()


def test_fits_to_the_same_rows_share_a_scaling_and_no_others_do():
    x, y, task = blobs()

    def scaling(x=x, y=y, task=task, **settings):
        given = FitLabels(y, task)
        return preprocess_multitask(EncoderSettings(**settings), Classes, x, given).scaling

    first, nudged = scaling(), x.copy()
    nudged[-1, -1] += 1
    assert scaling(x.copy()) is first
    others = scaling(nudged), scaling(y=y[::-1]), scaling(task=task[::-1]), scaling(scaling="rows")
    assert not any(other is first for other in others)


def test_fits_spread_over_devices_and_finished_ones_are_kept(tmp_path):
    calls = []

    def fit(folder):
        calls.append(placement.training_devices())
        return {"scores": [len(calls)]}

    with on_devices(4):
        for _ in range(2):
            with open_study(tmp_path / "out", {"a": 1}) as study:
                assert len(study.run([Fit((i,), fit) for i in range(8)])) == 8
    assert len(calls) == 8 and {len(devices) for devices in calls} == {1} and len(set(calls)) == 4
