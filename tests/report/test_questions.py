"""Reports on rows in time and on subjects: the question that they answer, their baselines, and leaks."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from hgnn_jax import MultiTaskClassifier, load, report
from hgnn_jax.data.options import Options
from hgnn_jax.data.reading import read
from hgnn_jax.evaluation import holdouts
from hgnn_jax.evaluation.leaks import suspected_leak
from hgnn_jax.evaluation.outcomes import Outcomes, truths
from hgnn_jax.report.questions import question_of
from hgnn_jax.runs.inputs import with_kind
from tests.helpers import coin_flips, shops_by_week


@pytest.fixture
def dataset(tmp_path):
    def of(frame, label, **roles):
        frame.to_csv(tmp_path / "t.csv", index=False)
        return with_kind(read(tmp_path / "t.csv", Options(label=label, **roles)))

    return of


def test_the_default_holdout_follows_the_schema_and_says_its_question(dataset):
    def asked(data, holdout=None):
        return question_of(holdouts.holdout_of(data, holdout, 0.7, 3), data.schema, len(data.names))

    shops = dataset(shops_by_week(), "sales", task="shop")
    assert asked(shops) == "later weeks of known shops, up to 18 weeks ahead"
    assert asked(dataset(shops_by_week(5), "sales")).endswith("weeks, up to 2 weeks ahead")
    assert asked(shops, "rows") == "more rows of known shops from the same period"
    assert asked(shops, "tasks") == "new shops"
    assert asked(dataset(shops_by_week(), "sales", time=None)) == "more rows like these"
    assert asked(dataset(coin_flips("person_id"), "outcome")) == "new people"
    visits = coin_flips().assign(seen=pd.Timestamp("2024") + pd.to_timedelta(np.arange(300) % 50, "D"))
    data = dataset(visits, "outcome")
    assert asked(data) == "later days of new patients, up to 15 days ahead"
    for train, held in holdouts.holdout_of(data, "auto", 0.7, 3).splits:
        assert visits.seen[train].max() < visits.seen[held].min()
        assert not set(visits.patient[train]) & set(visits.patient[held])


def test_thousands_of_tasks_too_small_to_divide_are_held_out_at_random(dataset):
    frame = pd.DataFrame(
        {"task": np.arange(6000) // 2, "a": np.arange(6000) / 7, "y": np.cos(np.arange(6000))}
    )
    ((_, held),) = holdouts.holdout_of(dataset(frame, "y"), None, 0.7, 1).splits
    assert held.mean() == pytest.approx(0.3, abs=0.01)


def test_a_default_holdout_that_the_rows_do_not_allow_gives_way_with_a_warning(dataset, caplog):
    frame = shops_by_week().assign(sales=lambda rows: rows.index >= 200)
    assert holdouts.holdout_of(dataset(frame, "sales"), None, 0.7, 1).way == "rows"
    assert "may flatter" in caplog.text


@pytest.mark.parametrize(
    ("name", "times", "season"),
    [
        ("when", pd.date_range("2020", periods=60, freq="MS"), 12),
        ("when", pd.date_range("2020", periods=200, freq="W"), 52),
        ("when", pd.date_range("2020", periods=60, freq="D"), 7),
        ("quarter", np.arange(1, 61), 4),
        ("year", 2020 + np.arange(60) / 12, 12),
        ("time", np.arange(60), None),
    ],
)
def test_the_last_value_and_the_same_season_before(dataset, name, times, season):
    step, shop = np.divmod(np.arange(2 * len(times)), 2)
    data = dataset(pd.DataFrame({name: times[step], "shop": shop, "y": step + shop / 2}), "y", task="shop")
    holdout, last = holdouts.holdout_of(data, None, 0.7, 1), round(0.7 * len(times)) - 1
    (split,), (truth,) = holdout.splits, truths(data)
    found, step, shop = (
        holdout.timeline.forecasts(data.domain, truth, split),
        step[split.held_out],
        shop[split.held_out],
    )
    np.testing.assert_array_equal(found.pop("last value").values, last + shop / 2)
    if season:
        before = [next(t for t in range(own, -1, -season) if t <= last) for own in step]
        np.testing.assert_array_equal(found.pop("same season before").values, before + shop / 2)
    assert not found


@pytest.mark.parametrize(
    ("label", "column", "leaks"),
    [
        ("sales", lambda rows: 1.2 * rows.sales + 0.1 * rows.offer, True),
        ("offer", lambda rows: rows.sales.where(rows.offer == 1), True),  # by its gaps
        ("offer", lambda rows: rows.offer.map({0: "kept", 1: "refunded"}), True),
        ("sales", lambda rows: rows.sales + 8 * np.cos(rows.index**2), False),
        ("sales", lambda rows: rows.shop * 20.5, False),
    ],
)
def test_a_column_that_gives_the_label_away_is_found(dataset, label, column, leaks):
    data = dataset(shops_by_week().assign(extra=column), label, task="shop")
    (truth,), (split,) = truths(data), holdouts.holdout_of(data, None, 0.7, 1).splits
    rows = np.flatnonzero(split.held_out)
    poor = Outcomes.of(truth.answers(truth.as_answers(rows[::-1])), truth, rows)
    assert suspected_leak(data, truth, split, poor, pd.Series()) == ("extra" if leaks else None)


@pytest.mark.slow
def test_coin_flips_by_patient_are_reported_at_chance(brief_table_model):
    frame = coin_flips("x7", patients=100)
    found = report(MultiTaskClassifier(), frame.drop(columns="outcome"), frame.outcome)
    accuracy = found.scores.query("method == 'multi-task' and metric == 'overall_accuracy'").value.mean()
    assert 35 < accuracy < 62 and found.verdict.next_step.startswith("Do not rely")
    assert "on new subjects" in found.verdict.answer and "--subject none" in found.html


@pytest.mark.slow
def test_the_command_on_shops_by_week_in_two_columns(cli, brief_table_model):
    frame = shops_by_week(weeks=75).assign(region=lambda rows: np.where(rows.shop < 2, "<b>north", "south"))
    frame[:240].to_csv("sales.csv", index=False)
    frame[240:].drop(columns="sales").to_csv("next.csv", index=False)
    said = cli(
        "multitask", "sales.csv", "--label", "sales", "--task", "region,shop", "--seeds", 1, "--out", "run"
    )
    assert re.search(r": on later weeks of known tasks, .* off by \d\.\d+ in 'sales'", said)
    page, methods = Path("run/report.html").read_text("utf-8"), set(pd.read_csv("run/results.csv").method)
    assert {"last value", "each task alone", "multi-task"} < methods and "<b>north" not in page
    assert re.search(r'<tr class="marked">\s*<th>your model', page) and "over time" in page
    cli("predict", "run", "next.csv", "--out", "next_sales.csv")
    predicted, model = pd.read_csv("next_sales.csv"), load("run")
    assert (
        predicted.task[0] == "<b>north / 0"
        and np.abs(predicted.prediction - frame.sales[240:].values).mean() < 3
    )
    np.testing.assert_allclose(model.predict(frame[240:]), predicted.prediction, rtol=1e-6)
