"""scikit-learn's checks, and its tools."""

import warnings

import numpy as np
import pytest
import scipy.sparse
import sklearn
from sklearn.model_selection import GroupKFold, cross_val_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from hgnn_jax import (
    DomainAdapter,
    DomainRegressor,
    InputError,
    MultiTaskClassifier,
    MultiTaskRegressor,
    adapter_pipeline,
    load,
)
from tests.helpers import SMALL, blobs, table

PLAIN = {"sharing": "dmtl", "augment": "none", **SMALL}
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{kind}_data": "batches and folds are drawn by row, so a row of "
    "weight 2 and two copies of it give different draws"
    for kind in ("dense", "sparse")
}
FRAME = table()
X, Y = FRAME.drop(columns="outcome"), FRAME.outcome


@pytest.mark.parametrize(
    "estimator",
    [
        MultiTaskClassifier(**PLAIN),
        MultiTaskRegressor(**PLAIN),
        DomainAdapter("source_only", steps=100, bottleneck=16),
        DomainRegressor("source_only", steps=100, bottleneck=16),
        *(
            each(steps=10)
            for each in (MultiTaskClassifier, MultiTaskRegressor, DomainAdapter, DomainRegressor)
        ),
    ],
    ids=lambda model: f"{type(model).__name__}-{getattr(model, 'augment', None) or model.method}",
)
@pytest.mark.filterwarnings("ignore:fit was given no X_target", "ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.slow
def test_check_estimator(estimator, brief_table_model):
    check_estimator(estimator, expected_failed_checks=EXPECTED_FAILURES)


def test_every_way_of_passing_the_task_gives_one_model(tmp_path):
    features = X.drop(columns="site")
    expected = MultiTaskClassifier(**PLAIN).fit(features, Y, X.site).predict_proba(features, X.site)
    for setting, argument in (("site", None), (None, "site"), (-1, None)):
        model = MultiTaskClassifier(task=setting, **PLAIN).fit(X, Y, argument)
        assert list(model.tasks_) == ["north", "south"] and list(model.feature_names_in_) == list(X)
        np.testing.assert_array_equal(model.predict_proba(X.iloc[:, ::-1]), expected)
        np.testing.assert_array_equal(model.predict_proba(X, "site"), expected)
        np.testing.assert_array_equal(model.predict_proba(features, X.site), expected)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(X), expected)
    np.testing.assert_array_equal(model.predict_proba(X, "north")[::2], expected[::2])


@pytest.mark.parametrize("form", [np.asarray, scipy.sparse.coo_array])
def test_the_task_by_its_position(form):
    x, y, task = blobs()
    joined = form(np.column_stack([task, x]).astype(np.float32))
    model = MultiTaskClassifier(task=0, **PLAIN).fit(joined, y)
    expected = MultiTaskClassifier(**PLAIN).fit(x, y, task).predict_proba(x, task)
    np.testing.assert_array_equal(model.predict_proba(joined), expected)
    assert model.n_features_in_ == 7


def test_a_wrong_task_setting_is_named():
    for setting, data, task, message in [
        ("ward", X, None, "no column 'ward'"),
        ("site", X.to_numpy(), None, "set_output"),
        (list(X.site), X, None, "give each row's task to fit"),
        ("site", X, X.site, "fit takes no task"),
    ]:
        with pytest.raises(InputError, match=message):
            MultiTaskClassifier(task=setting).fit(data, Y, task)


def test_a_fold_that_cannot_be_scored_says_why():
    model, folds = MultiTaskClassifier(task="site", **PLAIN), {"groups": X.site, "cv": GroupKFold(2)}
    with pytest.warns(UserWarning, match='unknown_task="shared"'):
        assert np.isnan(cross_val_score(model, X, Y, **folds)).all()
    assert cross_val_score(model.set_params(unknown_task="shared"), X, Y, **folds).min() > 0.8


def test_a_pipeline_scales_the_target_or_is_refused():
    x, y, side = blobs(shift=0)
    source, target, y = 100 + 5 * x[side == 0], 100 + 5 * x[side == 1], y[side == 0]

    def steps():
        return StandardScaler(), DomainAdapter("centred", steps=100)

    with pytest.raises(ValueError, match="transformed X but not X_target"):
        make_pipeline(*steps()).fit(source, y, domainadapter__X_target=target)
    with warnings.catch_warnings(action="error", category=UserWarning):
        scaler, alone = steps()
        alone.fit(scaler.fit_transform(source), y, scaler.transform(target))
        ours = sklearn.clone(adapter_pipeline(*steps())).fit(source, y, X_target=target)
        with sklearn.config_context(enable_metadata_routing=True):
            routed = Pipeline(make_pipeline(*steps()).steps, transform_input=["X_target"])
            routed[-1].set_fit_request(X_target=True)
            routed.fit(source, y, X_target=target)
    for pipeline in (ours, routed):
        np.testing.assert_array_equal(
            pipeline.predict_proba(target), alone.predict_proba(scaler.transform(target))
        )


def test_an_adapter_without_a_target_warns_and_takes_a_single_column():
    x, y, _ = blobs(12, 1)
    with pytest.warns(UserWarning, match="no X_target"):
        assert DomainAdapter("source_only", steps=100).fit(x, y).novelty(x).shape == (12,)
