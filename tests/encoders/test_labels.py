"""Labels that are missing, long-tailed, codes or times; and the look-alikes that must be left alone."""

import datetime

import numpy as np
import pandas as pd
import polars as pl
import pytest

from hgnn_jax import DomainRegressor, InputError, MultiTaskClassifier, MultiTaskRegressor, load
from hgnn_jax.encoders.labels.adaptation import AdaptationLabels
from hgnn_jax.encoders.labels.known import FitLabels
from hgnn_jax.encoders.labels.scales import LabelScale
from hgnn_jax.encoders.labels.targets import Classes, Values
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.estimators.export import describe, export
from hgnn_jax.estimators.preprocessing import preprocess_adaptation, preprocess_multitask
from hgnn_jax.methods.multitask.table.method import TableBlend
from hgnn_jax.schema import labels
from hgnn_jax.schema.missing_labels import find_sentinels
from tests.helpers import SMALL, slow

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 2))
A = X[:, 0]


def with_value(values, *odd, every=10):
    values = np.array(values, float)
    values[::every] = np.resize(odd, len(values[::every]))
    return values


def problem_of(y, **settings):
    return preprocess_multitask(
        EncoderSettings(**settings), Values, X, FitLabels(y), TableBlend.abilities
    ).problem


@pytest.mark.parametrize(
    ("values", "odd", "every"),
    [
        (5 + A, [-200], 20),
        (RNG.integers(1, 6, 400), [-200], 20),
        (10 * A, [-200], 2),
        (np.round(np.exp(5 + A)), [-200], 6),
        (100 * A, [-9999], 1000),
        (A, [-999.9], 10),
        (np.float32(A), [np.float32(-99.9)], 10),
        (RNG.integers(18, 90, 400), [999], 10),
        (RNG.integers(18, 90, 400), [-1], 10),
        (RNG.integers(0, 900, 400), [-1], 10),
        (RNG.integers(1, 11, 400), [97, 98, 99], 10),
        (RNG.uniform(0, 5000, 400), [-9, -8, 99999], 10),
        (A, [-3.4028235e38, 9.96921e36], 10),
    ],
)
def test_sentinels_are_found(values, odd, every):
    assert sorted(find_sentinels(with_value(values, *odd, every=every))) == sorted(odd)


@pytest.mark.parametrize(
    "values",
    [
        with_value(RNG.exponential(5, 400), 0, every=2),
        with_value(1000 + A, 0, every=3),
        with_value(10 + A, 1000),
        with_value(10 + A, 3600),
        np.minimum(RNG.uniform(0, 1200, 400), 999),
        np.maximum(np.round(50 * A), -60),
        with_value(RNG.uniform(-500, 500, 400), -200),
        RNG.poisson(4, 400) - 1.0,
        np.maximum(RNG.normal(0, 0.7, 400), -1),
        RNG.choice([99.0, 199, 299, 499, 999], 400),
        RNG.choice([-1.0, 1], 400),
        np.round(RNG.standard_cauchy(400)),
        np.geomspace(1, 2e35, 40),
    ],
)
def test_real_values_that_repeat_are_no_sentinels(values):
    assert find_sentinels(values) == []


def test_ordinary_labels_hardly_ever_have_a_sentinel():
    rng = np.random.default_rng(1)
    draws = [
        lambda n: rng.normal(rng.uniform(0, 30), 10, n),
        lambda n: 20 * rng.standard_t(2, n),
        lambda n: rng.lognormal(3, 1.5, n),
    ]
    cases = [np.round(draw(n)) for draw in draws for n in (30, 100, 1000) for _ in range(100)]
    assert sum(bool(find_sentinels(values)) for values in cases) <= 2


def test_a_code_is_found_within_its_task_and_a_doubtful_one_is_asked_about():
    values = np.concatenate([with_value(5 + A, 999), RNG.uniform(0, 5000, 400)])
    assert (find_sentinels(values), find_sentinels(values, np.arange(800) // 400)) == ([], [999])
    bets = with_value(RNG.uniform(10, 500, 400), -100, every=2)
    with pytest.raises(InputError, match="50% of the labels are -100.*--missing=-100.*--sentinels none"):
        problem_of(bets)
    assert (len(problem_of(bets, missing=[-100]).y), len(problem_of(bets, sentinels="none").y)) == (200, 400)


def test_rows_with_a_sentinel_neither_train_nor_score():
    y, kept = with_value(5 + A, -200), np.arange(400) % 10 > 0
    model = MultiTaskRegressor("dmtl", "none", **SMALL).fit(X, y)
    assert model.recipe_["missing_labels"] == ["-200.0"]
    assert model.score(X, y) == model.score(X[kept], y[kept]) > 0.9 and model.score(X[:5], y[:5]) > 0.8
    several = problem_of(np.column_stack([y, A]))
    assert (np.isnan(several.y) == np.column_stack([~kept, np.zeros(400, bool)])).all()
    given = AdaptationLabels(y, y_target=np.where(np.arange(400) < 20, y, np.nan))
    adapting = preprocess_adaptation(EncoderSettings(), Values, X, X, given)[0].problem
    assert len(adapting.x) == 760 and adapting.anchored.sum() == 18 and np.abs(adapting.y).max() < 5


@pytest.mark.parametrize("name", ["linear", "sqrt", "log"])
def test_a_scale_is_its_formula_and_the_way_back_undoes_it(name):
    for values in (RNG.lognormal(0, 3, 50), RNG.standard_cauchy(50), np.append(RNG.poisson(9, 50), 0.0)):
        scale = LabelScale.of(values, name)
        sizes = [1 + abs(value) / scale.unit for value in values]
        powers = {"linear": np.abs(values), "sqrt": 2 * (np.sqrt(sizes) - 1), "log": np.log(sizes)}
        np.testing.assert_allclose(scale.forward(values), np.sign(values) * powers[name], atol=1e-12)
        np.testing.assert_allclose(scale.inverse(scale.forward(values)), values, atol=1e-9)
        assert np.isfinite(scale.inverse(np.array([-1e6, 1e6]))).all()
        assert (scale.inverse(np.array([-1e6])) >= 0) == (scale.least == 0)
        assert name == "linear" or (scale.least == 0) == (values.min() >= 0)


def test_only_labels_that_are_bounded_by_zero_get_that_bound():
    assert [LabelScale.of(y, "linear").least for y in (RNG.poisson(1, 99), np.exp(A), 10 + A)] == [0, 0, None]


def test_the_way_back_gives_the_mean_and_not_the_median():
    logs = RNG.normal(5, 1, 20_000)
    values = np.exp(logs + RNG.normal(0, 0.8, 20_000))
    scale = LabelScale.of(values, "log")
    scaled = scale.forward(np.exp(logs))
    assert scale.inverse(scaled).mean() / values.mean() < 0.8
    assert scale.calibrated(scaled, values, None).inverse(scaled).mean() == pytest.approx(values.mean(), 0.03)


def test_the_scale_is_chosen_by_what_predicts_held_out_rows():
    def chosen(x, y, abilities=TableBlend.abilities):
        found = preprocess_multitask(
            EncoderSettings(), Values, x, FitLabels(y), abilities
        ).problem.target.scale
        return found and found.name

    counts = RNG.poisson(np.exp(2 + 2 * A))
    assert chosen(X, counts) == "log"
    assert chosen(X, A) == chosen(np.exp(X), 5 * np.exp(A) + RNG.normal(0, 0.1, 400)) == "linear"
    assert chosen(X, counts, TableBlend.abilities._replace(label_scale=False)) is None
    with pytest.raises(InputError, match="label_scale is for numbers"):
        MultiTaskClassifier(label_scale="log").fit(X, A > 0)


@pytest.mark.slow
@pytest.mark.parametrize("adapts", [False, True])
def test_long_tailed_labels_and_a_wide_column_are_learnt_saved_and_exported(
    adapts, tmp_path, brief_table_model
):
    x, truth = np.column_stack([1e-9 * np.exp(5 * A), X[:, 1]]), np.exp(2 + 2 * A)
    y = RNG.poisson(truth)
    model = DomainRegressor().fit(x, y, x) if adapts else MultiTaskRegressor().fit(x, y)
    found = model.predict(x)
    assert found.min() >= 0 and np.abs(np.log1p(found) - np.log1p(truth)).mean() < 0.2
    model.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).predict(x), found)
    exported = export(model).call(np.float32(x), *[np.zeros(400, np.int32)] * (not adapts))
    assert np.isclose(exported, found, rtol=1e-4).mean() > 0.9  # float32 moves a few past a tree's threshold
    np.testing.assert_allclose(exported, found, rtol=0.05, atol=0.05)


@pytest.mark.parametrize(
    ("written", "count"),
    [
        (["250.1", "250.10", "V58.6"], 3),
        (["250.1", "250.10"], 2),
        (["1.1", "1.10", "1.2"], 3),
        (["250", "250.0", "008.45"], 3),
        (["1", "1.0", "0", "0.0"], 2),
        (["1", "1.0", "1.5"], 2),
        (["0.5", "0.50", "1", "1.00"], 2),
    ],
)
def test_a_last_zero_counts_in_codes_and_not_in_numbers(written, count):
    classes, codes = labels.encode_classes(written * 2, 2 * len(written))
    assert len(classes) == count
    assert (labels.positions(np.array(written), classes) == codes[: len(written)]).all()


@pytest.mark.parametrize("gap", [float("nan"), None, pd.NA, ""])
@pytest.mark.parametrize("form", [list, tuple, np.array, pd.Series])
def test_a_gap_is_no_class_in_any_container(form, gap):
    with pytest.raises(InputError, match="the label is missing in row 2"):
        MultiTaskClassifier().fit(X[:4], form(["a", gap, "b", "a"]))


@pytest.mark.parametrize(
    "form", [list, tuple, pl.Series, pd.DataFrame, lambda y: y.astype(object), lambda y: np.c_[y, y]]
)
def test_measurements_are_no_classes_in_any_container(form):
    with pytest.raises(InputError, match="use MultiTaskRegressor"):
        MultiTaskClassifier().fit(X, form(A))


def labelled_target_rows(y, y_target, target_type=Classes, unknown=None):
    given = AdaptationLabels(np.resize(y, 400), y_target=y_target, unknown=unknown)
    preprocessed, is_unknown = preprocess_adaptation(EncoderSettings(), target_type, X, X[:4], given)
    return preprocessed.problem.anchored[400:].sum(), preprocessed.problem.target.outputs, is_unknown.sum()


def test_minus_one_and_nothing_mark_unlabelled_target_rows_unless_the_source_has_them():
    for y, y_target in (
        ([0, 1], [1, -1, -1, 0]),
        ([0, 1], [1.0, -1.0, np.nan, 0.0]),
        (["a", "b"], ["a", "", -1, "b"]),
    ):
        assert labelled_target_rows(y, y_target) == labelled_target_rows(y, np.array(y_target)) == (2, 2, 0)
    assert labelled_target_rows([-1, 1], [1, -1, -1, None]) == (3, 2, 0)
    assert labelled_target_rows([0, 1], [1, -1, None, 0], unknown=-1) == (2, 2, 1)
    assert labelled_target_rows(5 + A, [5.5, -1, "", 4], Values)[0] == 2
    assert labelled_target_rows(A, [0.5, -1, 2, 1], Values)[0] == 4


HOURS = pd.Series(pd.to_timedelta(100 + 10 * A, "h"))
DATES = pd.Timestamp("2024-01-01") + HOURS


@pytest.mark.parametrize(
    ("y", "kind"),
    [
        (HOURS, "m"),
        (HOURS.to_numpy().astype("timedelta64[m]"), "m"),
        ([datetime.timedelta(hours=100 + 10 * a) for a in A], "m"),
        (DATES, "M"),
        (DATES.dt.tz_localize("Asia/Tokyo"), "O"),
        (DATES.dt.tz_localize(datetime.timezone(datetime.timedelta(hours=2))), "O"),
    ],
)
def test_durations_and_dates_come_back_as_such(y, kind, tmp_path):
    model = MultiTaskRegressor("dmtl", "none", **SMALL).fit(X, y)
    model.save(tmp_path)
    found = load(tmp_path).predict(X)
    assert found.dtype.kind == kind and model.score(X, y) > 0.95 and "seconds" in describe(model)["unit"]
    assert (pd.Series(found) - pd.Series(y)).abs().mean() < pd.Timedelta(hours=2)
    assert kind != "O" or found[0].utcoffset() == y[0].utcoffset()


def test_periods_are_their_first_moments():
    months = pd.period_range("1970-01", periods=2, freq="M")
    assert list(labels.as_values(months, 2)) == [0, 31 * 86_400]


@pytest.mark.parametrize("adapts", [False, slow(True)])
def test_times_beside_other_labels_and_in_a_target(adapts):
    if adapts:
        model = DomainRegressor("source_only", steps=100).fit(X, HOURS, X, y_target=HOURS.where(A > 1))
        assert model.predict(X).dtype.kind == "m" and model.score(X, HOURS) > 0.9
        return
    y = pd.DataFrame({"wait": HOURS.where(A > -1), "a": A})
    model = MultiTaskRegressor("dmtl", "none", **SMALL).fit(X, y)
    assert list(map(type, model.predict(X)[0])) == [pd.Timedelta, float] and model.score(X, y) > 0.9
