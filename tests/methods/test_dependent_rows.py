"""Folds, and the models for later rows, subjects, new tasks and many tasks."""

import dataclasses

import chex
import numpy as np
import pandas as pd
import pytest
import scipy.optimize
from scipy.special import log_softmax

from hgnn_jax import DomainRegressor, InputError, MultiTaskClassifier, MultiTaskRegressor, load
from hgnn_jax.encoders.labels.known import FitLabels
from hgnn_jax.encoders.labels.targets import Classes
from hgnn_jax.encoders.scaling import fit_scaling
from hgnn_jax.encoders.settings import EncoderSettings
from hgnn_jax.encoders.table.subjects import SubjectEffects, subject_codes
from hgnn_jax.estimators.export import describe, export
from hgnn_jax.estimators.preprocessing import preprocess_multitask
from hgnn_jax.methods.effects import Residuals
from hgnn_jax.methods.folds import Folds
from hgnn_jax.methods.multitask.table import later, many_tasks, new_task
from hgnn_jax.methods.multitask.table.data import FoldedData
from hgnn_jax.methods.multitask.table.mixed import MixedModel, fit_mixed
from tests.helpers import SMALL, coin_flips, interrupted, shops_by_week, steps_trained


def rmse(a, b):
    return float(np.sqrt(np.mean((np.asarray(a) - np.asarray(b)) ** 2)))


def data_of(x, group, y, folds=Folds()):  # noqa: B008
    truth, fold = y[:, None, None].astype(np.float32), folds.deal(5, group)
    return FoldedData(x.astype(np.float32), group, truth, np.ones((len(y), 1), np.float32), fold, 0, folds)


@pytest.mark.parametrize("seed", range(8))
def test_folds_keep_a_key_together_and_never_train_on_the_future(seed):
    rng = np.random.default_rng(seed)
    keys = rng.integers(0, rng.integers(2, 60), 300)
    splits = Folds.of(keys, None).splits(5, seed=seed)
    assert (np.sum([held for _, held in splits], 0) == 1).all()
    assert not any(set(keys[train]) & set(keys[held]) for train, held in splits)
    sizes = [held.sum() for _, held in splits]
    assert max(sizes) - min(sizes) <= np.bincount(keys).max()
    time = np.where(rng.random(300) < 0.05, np.nan, keys)
    for train, held in (*Folds.of(None, time).splits(5), *Folds.of(None, time).backtests([0.7, 0.5], 0.3)):
        assert np.nanmax(time[train]) < time[held].min() and train[np.isnan(time)].all()


@pytest.mark.parametrize(
    ("ids", "expected"), [(["b", None, "B", None], [0, 1, 0, 2]), ([None, None], [0, 1])]
)
def test_a_row_without_an_id_is_a_subject_of_its_own(ids, expected):
    assert list(subject_codes(pd.Series(ids, dtype="str"))) == expected


@pytest.mark.parametrize(("ids", "expected"), [(["a", "a", "b"], [2, 0, 0, 1]), ([None] * 3, [0, 0, 0, 0])])
def test_only_a_known_id_has_an_effect_even_if_training_had_none(ids, expected):
    encoder = SubjectEffects.of(pd.Series(ids, dtype="str"), np.array([[1.0], [2.0], [3.0]]))
    assert list(encoder.transform(pd.Series(["b", None, "new", "a"], dtype="str"))[:, 0]) == expected


def test_a_forward_round_learns_only_from_earlier_periods_and_most_from_the_latest():
    time = np.arange(100.0)
    data = dataclasses.replace(
        data_of(time[:, None], np.zeros(100, int), time, Folds.of(None, time)), decay=0.5
    )
    for weights, held in zip(data.fold_weights, data.held_folds, strict=True):
        seen = 5 if held < 0 else held
        assert not weights[seen:].any() and weights[1:seen] == pytest.approx(2 * weights[: seen - 1])
    assert list(data.held_folds[data.final_rounds(5)]) == [-1, -1] and data.validation_rows.min() == 40


def test_scores_of_a_category_within_subjects_know_nothing_of_the_subjects_own_label():
    frame = coin_flips(patients=300, visits=3).assign(bed=lambda rows: "bed " + rows.patient.astype(str))

    def correlation(subject):
        given, X = FitLabels(frame.outcome), frame[["patient", "bed", "a"]]
        settings = EncoderSettings(subject=subject, column_types={"bed": "category"})
        problem = preprocess_multitask(settings, Classes, X if subject else X[["bed", "a"]], given).problem
        return max(abs(np.corrcoef(own, problem.y)[0, 1]) for own in problem.x.T if own.std() > 0)

    assert correlation("patient") < 0.2 and correlation(None) > 0.9


@pytest.mark.parametrize("width", [1, 3])
def test_effects_have_the_least_penalised_loss(width):
    rng = np.random.default_rng(width)
    codes, outputs, weight = (
        rng.integers(0, 4, 40),
        rng.normal(size=(40, 1, width)),
        rng.uniform(size=(40, 1)),
    )
    truth = rng.normal(size=(40, 1, 1)) if width == 1 else np.eye(3)[rng.integers(0, 3, (40, 1))]

    def loss(effect, code):
        total = effect @ effect  # half of the penalty of 2
        for row in np.flatnonzero(codes == code):
            said, true = outputs[row, 0] + effect, truth[row, 0]
            total += weight[row, 0] * (
                ((said - true) ** 2).sum() / 2 if width == 1 else -true @ log_softmax(said)
            )
        return total

    expected = [scipy.optimize.minimize(loss, np.zeros(width), (code,)).x for code in range(5)]
    np.testing.assert_allclose(
        Residuals(outputs, truth, weight).effects(codes, 5, 2.0)[:, 0], expected, atol=5e-3
    )


@pytest.mark.parametrize(("spread", "least", "most"), [(3, 0, 0.3), (0, 16, np.inf)])
def test_effects_shrink_as_far_as_subjects_are_alike(spread, least, most):
    rng, codes = np.random.default_rng(0), np.arange(3000) % 1000
    y = spread * rng.normal(size=1000)[codes] + rng.normal(size=3000)
    residuals = Residuals(np.zeros((3000, 1, 1)), y[:, None, None], np.ones((3000, 1)))
    assert least <= residuals.best_penalty(codes, 1000) <= most


class Equations(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_the_latest_trend_is_weighted_least_squares_by_task(self):
        rng, group = np.random.default_rng(0), np.arange(90) % 3
        time, y = rng.uniform(0, 4, 90), rng.normal(size=90)
        data = data_of(time[:, None], group, y)
        lines = later.latest_trends(data, 0, np.arange(90), np.zeros((90, 1, 1)))[-1]  # memories 0.01 and 0.3
        expected = []
        for task in range(3):
            own, span = group == task, np.ptp(time)
            age = (time[own].max() - time[own]) / span
            recent = np.exp(-age / 0.3)
            after = np.average(age, weights=recent) - age
            slope = (recent * y[own]) @ after / (recent @ after**2 + 0.001)
            level = np.exp(-age / 0.01) @ (y[own] + slope * age) / (np.exp(-age / 0.01).sum() + 0.01)
            expected.append(level + slope * (5 - time[own].max()) / span)
        found = self.variant(lambda x, group: lines.outputs(x, group))(
            np.full((4, 1), 5, np.float32), np.arange(4)
        )
        np.testing.assert_allclose(found[:, 0], [*expected, 0], atol=1e-3)

    @chex.variants(with_jit=True, without_jit=True)
    def test_a_tasks_line_is_ridge_regression_and_a_rows_own_label_is_not_in_its_value(self):
        rng, group = np.random.default_rng(0), np.arange(60) % 12
        x, y = rng.normal(size=(60, 2)), rng.normal(size=60)
        sums = many_tasks.TaskSums(data_of(x, group, y))
        line = sums.ridge(y, np.ones(60), (2.0, 3.0), along=1)

        def by_loops(rows, z):
            design = np.column_stack([np.ones(len(rows)), x[rows, 1]])
            return np.linalg.solve(design.T @ design + np.diag([2, 3]), design.T @ y[rows]) @ [1, z]

        others = [np.flatnonzero((group == group[i]) & (sums.cell != sums.cell[i])) for i in range(60)]
        np.testing.assert_allclose(line.by_row, list(map(by_loops, others, x[:, 1])), atol=1e-5)
        statistics = many_tasks.Statistics(line.level[:, None], line.slope[:, None], np.array([1]))
        found = self.variant(lambda x, group: statistics.of_rows(x, group))(
            x[:13].astype(np.float32), np.arange(13)
        )
        expected = [by_loops(np.flatnonzero(group == task), x[task, 1]) for task in range(13)]
        np.testing.assert_allclose(found[:, 0], expected, atol=1e-5)


def test_forward_weights_sum_to_one_and_follow_the_latest_period_most():
    truth, period = np.zeros((40, 1)), np.repeat([3, 4], 20)
    early, late = (np.where(period == good, 1.0, 3.0)[:, None] for good in (3, 4))
    shares = later.forward_weights(np.stack([early, late, 9 + truth]), truth, np.ones(40), period, 0.3)
    assert shares.sum() == pytest.approx(1) and shares[1] > shares[0] > 0 and shares[2] < 1e-6


class NewTaskTest(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_only_a_new_task_gets_the_mean_of_both_blends_answers_label_by_label(self):
        rng, group = np.random.default_rng(0), np.array([0, 2, 1, 2])
        x, bound = rng.normal(size=(4, 3)), np.full(3, np.inf)
        usual, pooled = (
            MixedModel(-bound, bound, rng.normal(size=(3, 6)), rng.normal(size=(tasks, 6)), None)
            for tasks in (3, 1)
        )
        for width in (1, 3):
            model = new_task.ForNewTask(usual, pooled, np.array(0.3), 2, width)
            found = self.variant(lambda model, x, group: model.outputs(x, group))(model, x, group)
            for row, task in enumerate(group):
                first = x[row] @ usual.kernel + usual.intercepts[task]
                second = x[row] @ pooled.kernel + pooled.intercepts[0]
                expected = first if task < 2 else 0.7 * first + 0.3 * second
                if task == 2 and width == 3:
                    for label in (slice(0, 3), slice(3, 6)):
                        odds = np.exp(first[label]), np.exp(second[label])
                        expected[label] = np.log(
                            0.7 * odds[0] / odds[0].sum() + 0.3 * odds[1] / odds[1].sum()
                        )
                np.testing.assert_allclose(found[row], expected, atol=1e-5)


def test_the_pooled_sample_keeps_a_small_fold_and_a_rare_label():
    fold, weight = np.repeat([0, 1, 2], [60_000, 20_000, 5]), np.ones((80_005, 2), np.float32)
    weight[:, 1] = np.arange(80_005) == 77
    data = FoldedData(fold[:, None] / 2, fold, weight[..., None], weight, fold, 0, Folds("tasks", tasks=fold))
    pooled, rows = new_task.pooled_rows(data)
    assert (pooled.fold == fold[rows]).all()
    assert len(pooled.x) < 20_000 and (pooled.fold == 2).sum() == 5 and pooled.weight[:, 1].sum() == 1
    assert (pooled.tasks, pooled.rounds) == (1, 3) and (pooled.x[:, 0] == pooled.fold / 2).all()


def test_a_column_that_describes_the_sources_is_kept_within_their_range():
    group = np.repeat(np.arange(4), 30)
    x = np.column_stack(
        [np.array([1.0, 2, 3, 4.5])[group], np.tile(np.linspace(0, 1, 30), 4) + (group == 3) / 2]
    )
    members = [np.flatnonzero(group == each) for each in range(4)]
    scaled = fit_scaling(x, "auto", None, members, 90, is_table=True).transform(x)
    assert scaled[90, 0] == scaled[60, 0] > scaled[30, 0] and scaled[90:, 1].max() > scaled[:90, 1].max()


@pytest.mark.slow
def test_trends_carry_on_after_training_also_when_resumed_saved_and_exported(tmp_path, brief_table_model):
    frame = shops_by_week(weeks=75)
    X, y, new = frame[:240].drop(columns="sales"), frame.sales[:240], frame[240:]
    model = MultiTaskRegressor(task="shop", checkpoint_dir=tmp_path / "work")
    with interrupted(after_step=50):
        model.fit(X, y)
    with steps_trained() as steps:
        predicted = model.fit(X, y).predict(new)
    last_value = new.shop.map(frame[:240].groupby("shop").sales.last())
    assert rmse(predicted, new.sales) < 3 and rmse(last_value, new.sales) > 10 and steps[0] == 50
    timeless = MultiTaskRegressor(task="shop", time=None).fit(X, y)
    unseen = new[new.shop == 0].assign(shop=9)  # a new shop follows the trend that the known ones share
    typical = (new.sales - 10 * new.offer).groupby(new.week).mean().to_numpy() + 10 * unseen.offer
    assert rmse(model.set_params(unknown_task="shared").predict(unseen), typical) < 4
    np.testing.assert_allclose(model.predict(X), timeless.predict(X), rtol=1e-6)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(new), predicted)
    x = model.learnt_.encoder.transform(new).astype(np.float32)
    np.testing.assert_allclose(export(model).call(x, new.shop.to_numpy(np.int32)), predicted, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{}, {"sharing": "dmtl", "augment": "none", **SMALL}], ids=["table", "dmtl"]
)
def test_a_known_subject_gets_its_effect_and_a_new_one_the_populations_answer(
    settings, tmp_path, brief_table_model
):
    rng, patient = np.random.default_rng(0), np.arange(600) % 100
    X = pd.DataFrame({"dose": rng.normal(size=600), "patient": patient})
    level = 3 * rng.normal(size=100) + np.arange(100) / 10  # also tempts a model to read the id as a number
    y = 2 * X.dose + level[patient] + 0.3 * rng.normal(size=600)
    MultiTaskRegressor(**settings).fit(X[:500], y[:500]).save(tmp_path)
    model, known = load(tmp_path), X[500:]
    population = model.predict(known.drop(columns="patient"))
    assert rmse(model.predict(known), y[500:]) < 1 < 3 < rmse(population, y[500:])
    for ids in (1000, -5, None, "new"):
        np.testing.assert_array_equal(model.predict(known.assign(patient=ids)), population)
    np.testing.assert_array_equal(model.predict(known.astype({"patient": str})), model.predict(known))
    x = model.learnt_.encoder.transform(known).astype(np.float32)
    np.testing.assert_allclose(
        export(model).call(x, np.zeros(100, np.int32)), model.predict(known), atol=1e-3
    )
    assert len(describe(model)["x"]) == x.shape[1] == 2


@pytest.mark.slow
@pytest.mark.parametrize("role", ["subject", "task"])
def test_confidence_in_a_new_person_is_no_higher_than_it_deserves(role, brief_table_model):
    frame, new = coin_flips(patients=40, visits=10), coin_flips(seed=1)
    model = MultiTaskClassifier(**{role: "patient"}).fit(frame.drop(columns="outcome"), frame.outcome)
    model.set_params(unknown_task="shared")
    assert model.predict_proba(new.assign(patient=new.patient + 500)).max(1).mean() < 0.7
    assert model.score(frame, frame.outcome) > 0.95


def test_a_new_task_gets_the_slope_that_the_tasks_own_slopes_share():
    rng, task = np.random.default_rng(0), np.arange(400) % 4
    x = rng.normal(size=(400, 1)).astype(np.float32)
    y = (20 * task + (1 + task / 4) * x[:, 0] + 0.01 * rng.normal(size=400)).astype(np.float32)
    model = fit_mixed(FoldedData(x, task, y[:, None, None], np.ones((400, 1)), np.arange(400) % 5, 0)).model
    assert np.diff(model.outputs(np.array([[0.0], [1.0]]), np.array([4, 4]))[:, 0]) == pytest.approx(
        1.375, abs=0.05
    )


@pytest.mark.slow
def test_an_adapter_does_not_extend_a_slope_that_three_sources_support(brief_table_model):
    rng, site = np.random.default_rng(0), np.arange(400) // 100
    X = pd.DataFrame({"a": rng.normal(size=400), "height": np.array([1.0, 2, 3, 5])[site]})
    y = X.a + np.array([-1, 0, 1, 0])[site] + 0.1 * rng.normal(size=400)
    adapter = DomainRegressor("unadapted").fit(X[:300], y[:300], X[300:], domain=site[:300])
    assert abs((adapter.predict(X[300:]) - y[300:]).mean()) < 1.1  # the slope would give 3


@pytest.mark.slow
def test_an_adapter_follows_the_trend_into_a_later_target(brief_table_model):
    frame = shops_by_week(weeks=75, shops=1)
    X, y = frame.drop(columns=["sales", "shop"]), frame.sales
    assert rmse(DomainRegressor().fit(X[:60], y[:60], X[60:]).predict(X[60:]), y[60:]) < 3


@pytest.mark.slow
def test_thousands_of_tasks_in_two_crossed_columns(tmp_path, brief_table_model):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {"shop": rng.integers(0, 60, 9000), "item": rng.integers(0, 60, 9000), "a": rng.normal(size=9000)}
    )
    effects, pairs = rng.normal(size=(2, 60)), rng.normal(size=(60, 60))
    y = (
        X.a
        + effects[0, X.shop]
        + effects[1, X["item"]]
        + pairs[X.shop, X["item"]]
        + 0.2 * rng.normal(size=9000)
    )
    MultiTaskRegressor(task=["shop", "item"]).fit(X[:8000], y[:8000]).save(tmp_path)
    model, new = load(tmp_path), X[8000:]
    is_known = (new.shop.astype(str) + " / " + new["item"].astype(str)).isin(model.tasks_).to_numpy()
    errors = model.predict(new) - y[8000:].to_numpy()
    assert len(model.tasks_) > 3000 and errors[is_known].std() < 0.6 and errors[~is_known].std() < 1.3
    with pytest.raises(InputError, match="unknown task '99 / "):
        model.predict(new.assign(shop=99))
    with pytest.raises(InputError, match="limit of 2,000"):
        MultiTaskRegressor(augment="hgnn", task=["shop", "item"]).fit(X, y)


@pytest.mark.slow
@pytest.mark.parametrize("each", [4, 12])
def test_many_tasks_of_one_size_that_lie_far_apart(each, brief_table_model):
    rng, task = np.random.default_rng(0), np.repeat(np.arange(400), each)
    (x, new), level = rng.normal(size=(2, len(task), 2)), 3 * rng.normal(size=400)[task]
    model = MultiTaskRegressor(unknown_task="shared", calibration="none")
    model.fit(x, x[:, 0] + level + 0.3 * rng.normal(size=len(task)), task)
    assert np.abs(model.predict(new, task) - new[:, 0] - level).mean() < 0.3
    assert np.abs(model.predict(new, "another") - new[:, 0]).mean() < 0.7
