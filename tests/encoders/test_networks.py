"""A user's linen module as the encoder."""

import flax.linen as nn
import jax
import numpy as np
import pytest

from hgnn_jax import DomainAdapter, InputError, MultiTaskClassifier, load, report
from hgnn_jax.estimators.export import export
from tests.helpers import SMALL, assert_trees_close, blobs, interrupted, on_devices

FLAT, Y, GROUP = blobs()
X = FLAT.reshape(-1, 2, 3)


class Layers(nn.Module):
    widths: list  # which makes it unhashable
    noisy: bool = False

    @nn.compact
    def __call__(self, x, train):
        for width in self.widths:
            x = nn.Dense(width)(x)
            if self.noisy:
                x = nn.Dropout(0.1, deterministic=not train)(nn.BatchNorm(not train, momentum=0.8)(x))
        return nn.relu(x)


@pytest.mark.slow
def test_it_trains_under_hgnn_with_dropout_and_batch_norm_and_saves_and_exports(tmp_path, cli):
    module = Layers([8], noisy=True)
    model = MultiTaskClassifier("dmtl", "hgnn", encoder=module, batch_size=64, **SMALL).fit(X + 5, Y, GROUP)
    assert model.score(X + 5, Y, GROUP) > 0.9
    variables = model.learnt_.encoder.variables
    layer = variables["params"]["Dense_0"]
    mean = ((X + 5) @ layer["kernel"] + layer["bias"][None, None]).mean((0, 1))  # so padding did not count
    np.testing.assert_allclose(variables["batch_stats"]["BatchNorm_0"]["mean"], mean, atol=0.1)
    model.save(tmp_path / "model")
    expected = model.predict_proba(X, GROUP)
    loaded = load(tmp_path / "model", encoder=Layers([8], noisy=True))
    np.testing.assert_array_equal(loaded.predict_proba(X, GROUP), expected)
    np.testing.assert_allclose(export(loaded).call(X, GROUP.astype(np.int32)), expected, atol=1e-4)
    cli("export", "model", "--out", "never", fails="load(path, encoder=Layers(...))")
    with pytest.raises(InputError, match="do not match"):
        load(tmp_path / "model", encoder=Layers([9], noisy=True))
    with pytest.raises(InputError, match=r"have shape \(6,\)"):
        model.predict(FLAT, GROUP)


@pytest.mark.slow
def test_under_rada_its_weights_move_and_resume_and_agree_on_two_devices(tmp_path):
    def fit(steps=20, **settings):
        return DomainAdapter(encoder=Layers([8]), steps=steps, **settings).fit(X[::2], Y[::2], X[1::2])

    model = fit()
    weights, start = model.learnt_.encoder.variables, model.learnt_.encoder.fit(X).variables
    assert model.recipe_["method"] == "rada" and model.score(X, Y) > 0.9
    assert all(
        np.abs(a - b).max() > 1e-3 for a, b in zip(*map(jax.tree.leaves, (weights, start)), strict=True)
    )
    with interrupted(10):
        fit(checkpoint_dir=tmp_path)
    assert_trees_close(fit(checkpoint_dir=tmp_path).learnt_.encoder.variables, weights, 0)
    with on_devices(2):
        assert_trees_close(fit().learnt_.encoder.variables, weights, 1e-4)
    found = report(
        DomainAdapter(encoder=Layers([8]), steps=20), X[::2], Y[::2], X_target=X[1::2], y_target=Y[1::2]
    )
    assert found.scores.query("metric == 'accuracy' and method == 'linear'").value.item() > 90


def test_what_it_cannot_take_is_named():
    for data, message in ((["a", "b"] * 60, "array of numbers"), (np.where(X > 4, np.nan, X), "has a gap")):
        with pytest.raises(InputError, match=message):
            MultiTaskClassifier(encoder=Layers([8])).fit(data, Y)
    with pytest.raises(InputError, match="takes no encoder"):
        load("tests/fixtures/v1/rada", encoder=Layers([8]))
