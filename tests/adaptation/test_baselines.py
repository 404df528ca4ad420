"""Deep CORAL, DAN, CDAN and MCC against float64 NumPy loops."""

import itertools

import chex
import jax
import numpy as np
import pytest
import scipy.optimize
from scipy.special import softmax

from hgnn_jax import DomainAdapter
from hgnn_jax.adaptation import DomainBatch, cdan, coral, dan, mcc, reversal_ramp
from tests.helpers import assert_trees_close, blobs, on_devices

RNG = np.random.default_rng(0)
variants = chex.variants(with_jit=True, without_jit=True, with_device=True)


def side(real, shift):
    """Twelve rows, of which the last are padding."""
    features, logits = (RNG.standard_normal((12, width)).astype(np.float32) + shift for width in (5, 3))
    return DomainBatch(features, 3 * logits, np.arange(12) < real)


SOURCE, TARGET = side(10, 0), side(9, 1)


def multi_kernel_discrepancy(source, target):
    median = np.median([((a - b) ** 2).sum() for a, b in itertools.combinations([*source, *target], 2)])
    g = np.zeros((min(len(source), len(target)) // 2, 33))
    for i, u in np.ndindex(g.shape):
        s1, s2, t1, t2 = *source[2 * i : 2 * i + 2], *target[2 * i : 2 * i + 2]
        for a, b, sign in ((s1, s2, 1), (t1, t2, 1), (s1, t2, -1), (s2, t1, -1)):
            g[i, u] += sign * np.exp(-((a - b) ** 2).sum() / (median * 2 ** (u / 2 - 8)))
    differences = [g[i] - g[i + 1] for i in range(0, len(g) - 1, 2)]
    q, d = np.mean([np.outer(each, each) for each in differences], 0) / 2 + 1e-3 * np.eye(33), g.mean(0)
    beta = scipy.optimize.minimize(
        lambda b: b @ q @ b,
        np.ones(33),
        jac=lambda b: 2 * q @ b,
        bounds=[(0, None)] * 33,
        constraints={"type": "eq", "fun": lambda b: d @ b - 1},
        options={"ftol": 1e-14, "maxiter": 1000},
    ).x
    return d @ beta / beta.sum()


class Equations(chex.TestCase):
    @variants
    def test_coral(self):
        difference = np.cov(SOURCE.logits[:10].T) - np.cov(TARGET.logits[:9].T)
        expected = sum(difference[i, j] ** 2 for i, j in np.ndindex(3, 3)) / (4 * 3**2)
        np.testing.assert_allclose(
            self.variant(coral.Coral().apply)({}, SOURCE, TARGET, 0.5), expected, rtol=1e-4
        )

    @variants
    def test_dan(self):
        expected = sum(multi_kernel_discrepancy(SOURCE[i][:10], TARGET[i][:9]) for i in range(2))
        np.testing.assert_allclose(
            self.variant(dan.Dan().apply)({}, SOURCE, TARGET, 0.5), expected, rtol=0.02
        )

    @variants
    def test_mcc(self):
        p = softmax(TARGET.logits[:9].astype(float) / 2.5, axis=1)
        weights = np.array([1 + np.exp(sum(each * np.log(each))) for each in p])
        confusion = sum(
            9 * w / weights.sum() * np.outer(each, each) for w, each in zip(weights, p, strict=True)
        )
        expected = (
            sum(confusion[j, k] / confusion[j].sum() for j, k in itertools.permutations(range(3), 2)) / 3
        )
        np.testing.assert_allclose(
            self.variant(mcc.Mcc().apply)({}, SOURCE, TARGET, 0.5), expected, rtol=1e-4
        )

    @variants
    def test_cdan(self):
        variables = cdan.Cdan().init(jax.random.key(0), SOURCE, TARGET, 0.0)

        def chance_of_target(features, logits):
            h = np.outer(features, softmax(logits)).ravel()
            for name in ("hidden_0", "hidden_1", "output"):
                layer = jax.device_get(variables["params"]["discriminator"][name])
                h = h @ layer["kernel"] + layer["bias"]
                h = h if name == "output" else np.maximum(h, 0)
            return 1 / (1 + np.exp(-h[0]))

        expected = -np.mean([np.log(1 - chance_of_target(SOURCE[0][i], SOURCE[1][i])) for i in range(10)])
        expected -= np.mean([np.log(chance_of_target(TARGET[0][i], TARGET[1][i])) for i in range(9)])
        found = self.variant(cdan.Cdan().apply)(variables, SOURCE, TARGET, 0.5)
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_cdan_reverses_the_features_gradient_and_gives_the_predictions_none():
    variables = cdan.Cdan().init(jax.random.key(0), SOURCE, TARGET, 0.0)

    def loss(features, logits):
        return cdan.Cdan().apply(variables, DomainBatch(features, logits, SOURCE.mask), TARGET, 0.2)

    of_features, of_logits = jax.device_get(jax.grad(loss, (0, 1))(*SOURCE[:2]))
    step = 0.02 * of_features / np.linalg.norm(of_features)
    slope = (loss(SOURCE[0] + step, SOURCE[1]) - loss(SOURCE[0] - step, SOURCE[1])) / 0.04
    assert np.linalg.norm(of_features) == pytest.approx(float(-reversal_ramp(0.2) * slope), rel=0.05)
    assert not of_logits.any()


def test_the_randomised_map_keeps_the_inner_products_of_the_multilinear_one():
    features, probabilities = RNG.random((4, 300)), RNG.dirichlet(np.ones(20), 4)
    exact, found = (np.asarray(f(features, probabilities)) for f in (cdan.multilinear_map, cdan.conditioned))
    assert found.shape == (4, 1024)
    np.testing.assert_allclose(found @ found.T, exact @ exact.T, rtol=0.2)


@pytest.mark.parametrize("method", ["coral", "dan", "cdan", "mcc"])
@pytest.mark.slow
def test_each_learns_and_gives_the_same_on_three_devices(method):
    x, y, domain = blobs()
    model, params = DomainAdapter(method, steps=20, bottleneck=16, batch_size=16), []
    for count in (1, 3):
        with on_devices(count):
            params.append(model.fit(x[domain == 0], y[domain == 0], x[domain == 1]).params_)
    assert_trees_close(*params, 1e-4)
    model.set_params(steps=200).fit(x[domain == 0], y[domain == 0], x[domain == 1])
    assert model.score(x, y) > 0.9 and model.history_["alignment"].any()
    assert model.recipe_["method"] == method and (model.discriminator_size_ > 0) == (method == "cdan")
