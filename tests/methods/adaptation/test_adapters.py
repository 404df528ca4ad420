"""Adaptation as users meet it: tables, numbers, a few target labels, unknown classes, and confidence."""

import numpy as np
import pandas as pd
import pytest

from hgnn_jax import DomainAdapter, DomainRegressor, InputError, load
from hgnn_jax.estimators.export import export
from tests.helpers import blobs, small_adapter

SMALL, UNALIGNED = small_adapter("auto"), small_adapter("source_only")


def measurements(seed, rows=240):
    x = np.random.default_rng(seed).standard_normal((rows, 4))
    return x, 50 + 3 * x[:, 0] - 2 * x[:, 1] + 0.1 * np.random.default_rng(seed + 9).standard_normal(rows)


def clusters(columns, classes, seed, apart=7.0, rows=300):
    rng, y = np.random.default_rng(seed), np.arange(rows) % classes
    centres = np.linalg.qr(np.random.default_rng(99).standard_normal((columns, columns)))[0]
    return apart * centres[y] + rng.standard_normal((rows, columns)), y


def first(count, y):
    return [label if i < count else None for i, label in enumerate(y)]


@pytest.mark.slow
@pytest.mark.usefixtures("brief_table_model")
def test_the_regressor_undoes_another_instruments_offset_and_leaves_a_like_target_alone(tmp_path):
    (x, y), (new, truth) = measurements(0), measurements(1)
    model = DomainRegressor().fit(x, y, 1.5 * new + 6)
    assert model.score(1.5 * new + 6, truth) > 0.95 and model.source_only_.score(1.5 * new + 6, truth) < 0
    assert model.score(x, y, domain="source") > 0.98
    model.save(tmp_path)
    np.testing.assert_array_equal(load(tmp_path).predict(new), model.predict(new))
    assert DomainRegressor().fit(x, y, new).recipe_["shares"] == {"source_only": 1}


@pytest.mark.parametrize(
    "method", ["source_only", "dann", "centred", "unadapted", "standardised", "weighted"]
)
@pytest.mark.slow
def test_every_method_for_numbers_learns_them_in_their_own_units(method):
    (x, y), (new, truth) = measurements(0), measurements(1)
    assert DomainRegressor(method, **small_adapter(method)).fit(x, y, new).score(new, truth) > 0.9


@pytest.mark.slow
def test_target_labels_mend_what_the_inputs_cannot_show():
    (x, y), (new, truth) = measurements(0), measurements(1)
    model = DomainRegressor().fit(x, y, new, y_target=first(12, truth + 8))
    assert (
        model.score(new[12:], truth[12:] + 8) > 0.9
        and "12 cross-validated" in model.recipe_["choice"]["reason"]
    )


@pytest.mark.parametrize(("method", "columns"), [("auto", 8), ("auto", 128), ("rada", 128)])
@pytest.mark.slow
def test_a_class_that_only_the_targets_labels_have_is_learnt_with_a_note(
    method, columns, caplog, brief_table_model
):
    (x, y), (new, truth) = clusters(columns, 3, 0), clusters(columns, 4, 1)
    model = DomainAdapter(method, **SMALL).fit(x, y, new, y_target=first(24, truth))
    assert model.score(new[24:], truth[24:]) > 0.9 and "no class 3" in caplog.text.replace("'", "")


def test_labels_are_refused_with_the_cause():
    x, y = measurements(0)
    for labels in (y, (100 * y).astype(int), pd.Series(y, dtype=object)):
        with pytest.raises(InputError, match="use DomainRegressor"):
            DomainAdapter().fit(x, labels, x)
    bad = {
        "'rada' is not for regression": lambda: DomainRegressor("rada").fit(x, y, x),
        "each of the 240 rows": lambda: DomainRegressor().fit(x, y, x, y_target=y[:5]),
        "row 2, 'high'": lambda: DomainRegressor().fit(x, y, x[:3], y_target=[1, "high", None]),
        "is a class of the source": lambda: DomainAdapter(unknown="1").fit(x, (y > 50) * 1, x),
        "one label": lambda: DomainAdapter(unknown=["a"]).fit(x, y > 50, x),
    }
    for message, fit in bad.items():
        with pytest.raises(InputError, match=message):
            fit()


@pytest.mark.parametrize("columns", [8, 128])
@pytest.mark.parametrize("classes", [3, 5])
def test_unknown_rows_are_found_and_none_are_invented(columns, classes):
    (x, y), (new, truth) = clusters(columns, 3, 0), clusters(columns, classes, 1)
    model = DomainAdapter("source_only", unknown="other", **UNALIGNED).fit(x, y, new)
    assert list(model.classes_) == [0, 1, 2, "other"] and model.score(new, truth) > 0.95
    assert model.novel_share(new) == pytest.approx(1 - 3 / classes, abs=0.05)
    probabilities = model.predict_proba(new)
    np.testing.assert_allclose(probabilities.sum(1), 1, atol=1e-5)
    assert list(model.predict(new[:5])) == list(model.classes_[probabilities[:5].argmax(1)])


@pytest.mark.parametrize("wanted", [[1], [3, 4, 5, 6]])
def test_a_target_of_one_known_class_or_of_none_is_told_apart(wanted):
    (x, y), (new, truth) = clusters(128, 3, 0), clusters(128, 7, 1)
    new, truth = new[np.isin(truth, wanted)], truth[np.isin(truth, wanted)]
    assert DomainAdapter("source_only", unknown=-1, **UNALIGNED).fit(x, y, new).score(new, truth) > 0.95


@pytest.mark.parametrize(("classes", "unknown_rows"), [(10, 0), (11, 40), (20, 25)])
def test_few_unknown_rows_are_found_though_a_known_class_has_faded(classes, unknown_rows):
    (x, y), (new, truth) = clusters(128, 10, 0, rows=400), clusters(128, classes, 1, rows=40 * classes)
    new[truth == 0] += 8 * np.linalg.qr(np.random.default_rng(99).standard_normal((128, 128)))[0][50]
    kept = np.append(np.flatnonzero(truth < 10), np.flatnonzero(truth >= 10)[:unknown_rows])
    new, truth = new[kept], truth[kept]
    model = DomainAdapter("source_only", unknown=-1, **UNALIGNED).fit(x, y, new)
    is_called = model.predict(new) == -1
    assert is_called[truth < 10].mean() < 0.02 and is_called[truth >= 10].sum() >= 0.85 * unknown_rows
    later, later_truth = clusters(128, classes, 2)
    assert model.score(later, later_truth) > 0.85
    np.testing.assert_allclose(
        export(model).call(later[:9].astype(np.float32)), model.predict_proba(later[:9]), atol=1e-3
    )


def test_novelty_needs_no_option_and_depends_on_the_row_alone():
    (x, y), (new, truth) = clusters(8, 3, 0), clusters(8, 4, 1)
    model = DomainAdapter("source_only", **UNALIGNED).fit(x, y, new)
    novelty = model.novelty(new)
    assert np.quantile(novelty[truth == 3], 0.05) > np.quantile(novelty[truth < 3], 0.95)
    np.testing.assert_array_equal(model.novelty(new[3:4]), novelty[3:4])


def test_unknown_rows_stay_out_of_the_alignment():
    (x, y), (new, truth) = clusters(8, 3, 0), clusters(8, 5, 1)
    open_set, closed = (
        DomainAdapter("centred", unknown=label, **UNALIGNED).fit(x, y, new).transform(new[truth < 3])
        for label in (-1, None)
    )
    plain = DomainAdapter("source_only", **UNALIGNED).fit(x, y, new).transform(new[truth < 3])
    assert np.abs(open_set - plain).mean() < np.abs(closed - plain).mean() / 3


@pytest.mark.parametrize("columns", [8, 128])
@pytest.mark.slow
def test_confidence_and_estimates_follow_the_accuracy_where_classes_overlap(columns):
    (x, y), (new, truth) = (clusters(columns, 3, seed, apart=1.8, rows=600) for seed in (0, 1))
    model = DomainAdapter().fit(x, y, new)
    accuracy, estimates = model.score(new, truth), model.estimates_
    assert 0.6 < accuracy < 0.87 and model.predict_proba(new).max(1).mean() == pytest.approx(
        accuracy, abs=0.08
    )
    assert estimates.accuracy == pytest.approx(accuracy, abs=0.08)
    np.testing.assert_allclose(estimates.class_shares, 1 / 3, atol=0.06)


@pytest.mark.parametrize("rows", [1, 4])
@pytest.mark.slow
def test_tiny_targets_work_with_every_option(rows, brief_table_model):
    x, y, domain = blobs(60)
    for scaling in ("auto", "rows"):
        model = DomainAdapter(unknown=-1, scaling=scaling, **SMALL).fit(x, y, x[:rows], domain, y[:rows])
        assert model.predict_proba(x).shape == (60, 4) and model.score(x, y, domain) > 0.8
    assert np.isfinite(
        DomainRegressor(steps=200).fit(x, x[:, 0], x[:rows], domain, x[:rows, 0]).predict(x)
    ).all()
