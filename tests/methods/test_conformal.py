"""Intervals and sets: the quantile against a plain loop, and the promise on rows that are new in each way."""

import numpy as np
import pandas as pd
import pytest

from hgnn_jax import DomainAdapter, DomainRegressor, InputError, MultiTaskClassifier, MultiTaskRegressor
from hgnn_jax.methods.conformal.difficulty import task_effects
from hgnn_jax.methods.conformal.limits import Limits
from hgnn_jax.methods.conformal.scores import Scores, units_needed
from tests.helpers import SMALL, blobs, shops_by_week, slow, small_adapter, steps_trained

PLAIN = {"sharing": "dmtl", "augment": "none", **SMALL}


def covered(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


def uneven(rows, seed):
    """The noise is four times as large in one task, and grows with `b`."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(
        {"a": rng.normal(size=rows), "b": rng.random(rows), "site": rng.choice(["calm", "wild"], rows)}
    )
    return x, 3 * x.a + rng.normal(size=rows) * (0.2 + x.b) * np.where(x.site == "wild", 4, 1)


@pytest.mark.parametrize("seed", range(5))
def test_thresholds_match_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    values, group, weight = rng.integers(0, 40, 300) / 7, rng.geometric(0.4, 300), rng.random(300)
    coverage, units, tasks = rng.uniform(0.3, 0.95), int(rng.integers(30, 300)), np.arange(15)
    expected = []
    for task in tasks:
        mass = weight / weight.sum() * (100 + units * (group == task))
        enough = (
            v for v in sorted(values) if mass[values <= v].sum() >= coverage * (1 + 1 / units) * mass.sum()
        )
        expected.append(next(enough))
    np.testing.assert_array_equal(
        Scores.of(values, group, weight, units).thresholds(tasks, coverage), expected
    )


def test_one_task_has_the_usual_conformal_rank():
    for rows, rank in ((8, np.inf), (9, 9), (19, 18), (20, 19), (99, 90)):
        scores = Scores.of(np.arange(1.0, rows + 1), np.zeros(rows), np.ones(rows), rows)
        assert scores.thresholds(np.zeros(1, int), 0.9) == [rank]
    assert list(map(units_needed, (0.5, 0.8, 0.9, 0.95, 0.99))) == [1, 4, 9, 19, 99]


def test_a_small_task_borrows_and_a_large_one_speaks_for_itself():
    group = np.repeat([0, 1, 2], [2000, 1000, 2])
    values = np.random.default_rng(0).random(3002) * np.where(group, 10, 1)
    easy, hard, tiny, new = Scores.of(values, group, np.ones(3002), 3002).thresholds(np.arange(4), 0.9)
    assert easy < 1 and 8.6 < hard < 9.2 and tiny == pytest.approx(new, rel=0.05)
    effects = task_effects(np.random.default_rng(0).normal(size=3002) + 0.5 * (group > 0), group, 4)
    assert (
        effects[1] - effects[0] == pytest.approx(0.5, abs=0.1)
        and abs(effects[2]) < effects[1]
        and effects[3] == 0
    )


@pytest.mark.parametrize(
    ("labels", "prediction", "is_later", "expected"),
    [
        (np.arange(100) % 5 + 1, 5.2, False, [1, 5]),
        (np.arange(100) % 5 + 1, 5.2, True, [1, 1005.2]),
        (np.arange(100) % 5, -1, True, [0, 4]),
        (np.linspace(0.1, 0.9, 50), 0.5, False, [0, 1]),
        (np.linspace(20, 99, 50), 50, False, [0, 100]),
        (np.linspace(5, 30, 50), 10, False, [0, 1010]),
        (np.linspace(5, 30, 50), -2, False, [-1002, 998]),
        (np.linspace(-5, 30, 50), 0, False, [-1000, 1000]),
    ],
)
def test_bounds_stay_inside_what_the_label_can_be(labels, prediction, is_later, expected):
    bounds = prediction + np.array([[-1000, 1000]])
    np.testing.assert_allclose(
        Limits.of(labels).clipped(bounds, np.array([prediction]), np.array([is_later])), [expected]
    )


@pytest.mark.parametrize(
    "settings", [{}, PLAIN, slow({"augment": "ridge", **SMALL})], ids=["table", "dmtl", "ridge"]
)
def test_intervals_cover_each_task_and_are_wider_where_rows_are_harder(settings, brief_table_model):
    (x, y), (new, truth) = uneven(2000, 0), uneven(4000, 1)
    model = MultiTaskRegressor(task="site", **settings).fit(x, y)
    bounds, predictions = model.predict_interval(new), model.predict(new)
    assert covered(bounds, truth).groupby(new.site).mean().between(0.86, 0.94).all()
    widths = pd.Series(np.ptp(bounds, axis=1))
    assert widths[new.site == "wild"].mean() > 2.5 * widths[new.site == "calm"].mean()
    assert widths[new.b > 0.7].mean() > 1.3 * widths[new.b < 0.3].mean()
    half = model.predict_interval(new, 0.5)
    assert 0.43 < covered(half, truth).mean() < 0.57 and covered(half, predictions).all()
    assert (bounds[:, 0] < half[:, 0]).all()
    np.testing.assert_array_equal(model.predict_interval(new[7:9]), bounds[7:9])


def test_sets_cover_a_hard_task_too_and_always_hold_the_prediction():
    def rows(seed):
        rng = np.random.default_rng(seed)
        y, task = rng.integers(0, 3, 8000), np.arange(8000) % 2
        return np.eye(6)[y] * np.where(task, 1, 6)[:, None] + rng.normal(size=(8000, 6)), y, task

    model, (x, y, task) = MultiTaskClassifier(**PLAIN).fit(*rows(0)), rows(1)
    sets, each = model.predict_set(x, task=task), np.arange(8000)
    assert sets.dtype == bool and sets[each, model.predict(x, task)].all()
    assert 0.86 < sets[each, y][task == 1].mean() < 0.94 and sets[task == 1].sum(1).mean() > 1.5
    assert sets[task == 0].sum(1).mean() < 1.02


def test_new_people_get_wider_intervals_than_known_ones(brief_table_model):
    def visits(first, seed):
        rng, patient = np.random.default_rng(seed), first + np.repeat(np.arange(150), 6)
        own = np.random.default_rng(9).normal(size=(400, 2))[patient]
        x = pd.DataFrame({"patient": patient + 1000, "trait": own[:, 0], "dose": rng.normal(size=900)})
        return x, 3 * own[:, 1] + x.dose + 0.5 * rng.normal(size=900)

    model, widths = MultiTaskRegressor().fit(*visits(0, 0)), []
    for x, y in (visits(0, 1), visits(200, 2)):
        bounds = model.predict_interval(x)
        widths.append(np.ptp(bounds, axis=1).mean())
        assert 0.84 < covered(bounds, y).mean() < 0.97
    assert widths[1] > 3 * widths[0]
    np.testing.assert_array_equal(model.predict_interval(x.drop(columns="patient")), bounds)


@pytest.mark.parametrize(
    "settings", [slow({}), PLAIN, {"subject": "customer", **PLAIN}], ids=["table", "dmtl", "subjects"]
)
def test_later_rows_are_calibrated_on_later_rows(settings, brief_table_model):
    frame = shops_by_week(100, 8)
    walk = np.random.default_rng(0).normal(size=(100, 8)).cumsum(0).ravel()
    x, y = frame.drop(columns="sales"), 10 * frame.offer + walk
    x = x.assign(customer=np.random.default_rng(1).integers(0, 100, 800)) if "subject" in settings else x
    model = MultiTaskRegressor(task="shop", **settings).fit(x[:680], y[:680])
    assert model.learnt_.calibration.labels[0]["time"].scores.units >= 130
    assert covered(model.predict_interval(x[680:]), y[680:]).mean() > 0.75


@pytest.mark.parametrize(("tasks", "each"), [(40, 20), slow(400, 4)])
def test_new_tasks_are_calibrated_on_whole_tasks(tasks, each, brief_table_model):
    def rows(first, count):
        rng, task = np.random.default_rng(first), np.repeat(np.arange(count), each)
        x = rng.normal(size=(len(task), 2))
        return x, x[:, 0] + 3 * rng.normal(size=count)[task] + 0.3 * rng.normal(size=len(task)), task + first

    model = MultiTaskRegressor(unknown_task="shared").fit(*(known := rows(0, tasks)))
    x, y, task = rows(1000, 300)
    bounds = model.predict_interval(x, task=task)
    assert 0.84 < covered(bounds, y).mean() < 0.99
    assert (
        np.ptp(bounds, axis=1).mean()
        > 2 * np.ptp(model.predict_interval(known[0], task=known[2]), axis=1).mean()
    )


def test_what_cannot_be_promised_is_said(caplog):
    x, y, task = blobs()
    model = MultiTaskRegressor(unknown_task="shared", **PLAIN).fit(x, x[:, 0], task)
    with pytest.raises(
        InputError, match=r"too few labelled rows.*99% needs 99 held-out rows, and this fit had 24"
    ):
        model.predict_interval(x, 0.99, task)
    for coverage in (90, 0, "0.9", task):
        with pytest.raises(InputError, match="between 0 and 1"):
            model.predict_interval(x, coverage, task)
    bounds = model.predict_interval(x[:2], task=[0, 7])
    assert np.isfinite(bounds[0]).all() and list(bounds[1]) == [-np.inf, np.inf]
    assert "for new tasks no label can be ruled out" in caplog.text
    with pytest.raises(InputError, match=r"without target labels.*y_target"):
        DomainAdapter("source_only", **small_adapter("source_only")).fit(x, y, x).predict_set(x)


def test_without_a_calibration_there_is_one_fit_and_the_same_model():
    x, y, task = blobs()
    with steps_trained() as steps:
        model = MultiTaskClassifier(calibration="none", **PLAIN).fit(x, y, task)
    assert len(steps) == SMALL["steps"]
    usual = MultiTaskClassifier(**PLAIN).fit(x, y, task)
    np.testing.assert_array_equal(model.predict_proba(x, task), usual.predict_proba(x, task))
    with pytest.raises(InputError, match="fitted without a calibration"):
        model.predict_set(x, task=task)


@pytest.mark.parametrize("method", ["source_only", slow("auto")])
def test_an_adapter_is_calibrated_on_its_target(method, brief_table_model):
    rng = np.random.default_rng(0)
    source, target = rng.normal(size=(300, 6)), rng.normal(size=(1000, 6))
    truth = target[:, 0] + 2 * rng.normal(size=1000)  # far noisier than the source
    some, settings = (
        np.where(np.arange(1000) < 300, truth, np.nan),
        {"steps": 100} if method == "auto" else small_adapter(method),
    )
    model = DomainRegressor(method, **settings).fit(source, source[:, 0], target, y_target=some)
    assert 0.84 < covered(model.predict_interval(target[300:]), truth[300:]).mean() < 0.97
    classes = np.where(np.isnan(some), -1, some > 0)
    model = DomainAdapter(method, **settings).fit(
        source, (source[:, 0] > 0).astype(int), target, y_target=classes
    )
    assert 0.84 < model.predict_set(target)[np.arange(1000), (truth > 0).astype(int)][300:].mean() < 0.97


def test_several_labels_and_dates_get_intervals_of_their_own_kind():
    x, _, task = blobs()
    when = pd.Timestamp("2024") + pd.to_timedelta(x[:, 0], "D")
    labels = pd.DataFrame({"when": when, "count": np.where(task, np.maximum(x[:, 1].round(), 0), np.nan)})
    model = MultiTaskRegressor(**PLAIN).fit(x, labels, task)
    dates, counts = model.predict_interval(x, 0.8, task)
    assert dates.dtype.kind == "M" and covered(dates, when).mean() > 0.7 and counts.min() >= 0


def test_a_rare_label_leaves_the_others_their_intervals_in_any_unit(caplog):
    x, _, task = blobs()
    labels = pd.DataFrame(
        {"huge": 1e40 * x[:, 0].astype(float), "rare": np.where(np.arange(120) < 6, x[:, 1], np.nan)}
    )
    huge, rare = MultiTaskRegressor(**PLAIN).fit(x, labels, task).predict_interval(x, task=task)
    assert np.isfinite(huge).all() and np.isinf(rare).any(1).all() and "label 'rare': too few" in caplog.text
