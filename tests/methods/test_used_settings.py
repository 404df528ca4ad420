"""Each setting takes effect or is refused, and `auto` says when one changes its choice."""

import numpy as np
import pytest
from sklearn.base import clone

from hgnn_jax import DomainAdapter, DomainRegressor, InputError, MultiTaskClassifier, MultiTaskRegressor
from hgnn_jax.core.errors import UnusedSettings
from hgnn_jax.core.settings import declared
from hgnn_jax.methods.settings import AdaptationSettings, MultiTaskSettings
from tests.helpers import blobs, slow

X, Y, TASK = blobs()
OTHER_VALUES = {
    "form": "tt",
    "batch_size": 8,
    "learning_rate": 0.1,
    "l2": 0.5,
    "dropout": 0.6,
    "graph_layers": 2,
    "optimizer": "sgd",
    "hidden": 130,
    "pooling": "mean",
    "task_size": 3,
    "class_size": 3,
    "borrowed_rows": 50.0,
    "sharing": "dmtrl",
    "recipe": "paper",
    "sources": "exchange",
    "direction": "y_to_d",
    "adversarial_weight": 0.5,
    "reversal": 2.0,
    "relationship_weight": 0.5,
    "shrinkage": 0.5,
    "alignment_weight": 5.0,
    "class_names": {0: "a mug"},
    "bottleneck": 7,
    "discriminator_width": 5,
}
ELSEWHERE = {"method", "augment", "steps", "seed", "class_weight", "metric", "unknown_task", "unknown"}
ELSEWHERE |= {"calibration"}
OF_ANY_NETWORK = {"batch_size", "learning_rate", "l2", "dropout", "optimizer", "hidden", "sharing", "recipe"}


def results(model):
    """All that a setting may change."""
    if isinstance(model, DomainAdapter | DomainRegressor):
        model.fit(X, Y, X + 1, TASK)
        found = [getattr(model, "predict_proba", model.predict)(X + 1), model.transform(X + 1)]
        if isinstance(model, DomainAdapter) and "classifier" in model.params_:
            found.append(model.class_relationships())
    else:
        found = [
            getattr(model.fit(X, Y, TASK), "predict_proba", model.predict)(X, TASK),
            model.hidden_features(X),
        ]
    return np.concatenate([np.ravel(each) for each in found])


@pytest.mark.parametrize(
    "model",
    [
        *(MultiTaskClassifier(augment=name) for name in ("none", "class", "prototype", "table")),
        MultiTaskRegressor("tnrmtl", "none"),
        MultiTaskRegressor(augment="ridge"),
        *(DomainAdapter(name) for name in ("source_only", "centred", "rada_pseudo", "weighted", "mcc")),
        DomainRegressor("dann"),
        DomainRegressor(),
    ],
    ids=repr,
)
@pytest.mark.slow
def test_each_setting_changes_the_model_or_is_refused(model, brief_table_model):
    record = AdaptationSettings if isinstance(model, AdaptationSettings) else MultiTaskSettings
    model = clone(model).set_params(steps=5, calibration="none")
    usual = results(model)
    is_variant = getattr(model, "augment", None) == "class" or getattr(model, "sharing", None) == "tnrmtl"
    for name in sorted(set(declared(record)) - ELSEWHERE - (OF_ANY_NETWORK if is_variant else set())):
        try:
            found = results(clone(model).set_params(**{name: OTHER_VALUES[name]}))
        except UnusedSettings as error:
            assert list(error.names) == [name] and name in str(error)
        else:
            assert not np.array_equal(found, usual), name


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (MultiTaskClassifier(augment="table", l2=0.1), "l2 would have no effect on augment='table'"),
        (
            MultiTaskClassifier(task_size=4, form="tt"),
            "form and task_size would have no effect on augment='auto'",
        ),
        (DomainAdapter("dann", direction="y_to_d"), "direction would have no effect on method='dann'"),
        (MultiTaskClassifier(image_size=64), "image_size: only for images"),
        (MultiTaskClassifier(batch_norm="batch"), "batch_norm needs finetune"),
        (MultiTaskClassifier(text_encoder="minilm"), "text_encoder does not apply"),
    ],
)
def test_a_setting_without_effect_is_refused_by_name(model, message):
    with pytest.raises(InputError, match=message):
        results(model)


@pytest.mark.parametrize(
    ("given", "method", "note"),
    [
        slow({"hidden": 130}, "table", None),
        ({"l2": 0.1}, "prototype", "because of l2=0.1, auto fits augment='prototype' and not 'table'"),
        ({"sharing": "dmtl"}, "hgnn", "because of sharing='dmtl', auto fits augment='hgnn' and not 'table'"),
        ({"scaling": "rows"}, "prototype", "because of scaling='rows', auto takes the columns for features"),
    ],
)
def test_auto_says_when_a_setting_changes_its_choice(given, method, note, caplog, brief_table_model):
    model = MultiTaskClassifier(steps=5, **given).fit(X, Y, TASK)
    assert model.recipe_["method"] == method and model.recipe_["form"] is None
    assert model.hidden_features(X).shape[1] == model.recipe_["hidden"] == given.get("hidden", 600)
    assert [message[: len(note)] for message in caplog.messages] == ([note] if note else [])


@pytest.mark.slow
def test_an_adapters_recipe_names_what_was_fitted(brief_table_model):
    assert DomainRegressor(steps=5).fit(X, X[:, 0], X).recipe_["method"] == "unadapted"
    recipe = DomainAdapter(steps=5).fit(X, Y, X + 0.2).recipe_
    assert recipe["method"] == "mixture" and sum(share > 0 for share in recipe["shares"].values()) > 1
