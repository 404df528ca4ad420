"""RADA against float64 NumPy written from the paper."""

import chex
import jax
import jax.numpy as jnp
import numpy as np
import pytest

from hgnn_jax import adaptation as da
from hgnn_jax.training import Batch
from tests.helpers import assert_trees_close

RNG = np.random.default_rng(0)
W_Y, W_D = RNG.standard_normal((9, 4)), RNG.standard_normal((14, 4))
variants = chex.variants(with_jit=True, without_jit=True, with_device=True)


def precision(w, shrinkage):
    gram = w.T @ w
    return len(w) * np.linalg.inv(gram + shrinkage * np.diag(gram).mean() * np.eye(len(gram)))


def kl(first, second, shrinkage):
    """Eq. 7; Eq. 8 with the arguments swapped."""
    product = np.linalg.inv(precision(first, shrinkage)) @ precision(second, shrinkage)
    return np.trace(product) - np.linalg.slogdet(product)[1] - len(product)


def regulariser(first, second, shrinkage):
    ratio, classes = len(first) / len(second), first.shape[1]
    return ratio * (kl(first, second, shrinkage) + classes - classes * np.log(ratio))


def bce(logit, is_target):
    p = 1 / (1 + np.exp(-logit))
    return -np.log(p if is_target else 1 - p)


class Equations(chex.TestCase):
    @variants
    def test_eqs_9_and_10_agree_with_eqs_7_and_8(self):
        wide = RNG.standard_normal((5, 12)), RNG.standard_normal((7, 12))  # singular without shrinkage
        for (y, d), shrinkage in (((W_Y, W_D), 0.0), ((W_Y, W_D), 1e-3), (wide, 1e-2)):
            for direction, pair in (("d_to_y", (y, d)), ("y_to_d", (d, y))):
                for ours, theirs in ((da.relationship_loss, regulariser), (da.divergence, kl)):
                    actual = self.variant(lambda y, d, f=ours, a=(direction, shrinkage): f(y, d, *a))(y, d)
                    np.testing.assert_allclose(actual, theirs(*pair, shrinkage), rtol=1e-4)

    @variants
    def test_class_weighted_loss(self):
        logits, weights, side = (
            RNG.standard_normal((4, 3)),
            RNG.dirichlet(np.ones(3), 4),
            np.array([0, 0, 1, 1]),
        )
        expected = [sum(weights[m, k] * bce(logits[m, k], side[m]) for k in range(3)) for m in range(3)] + [0]
        actual = self.variant(da.class_weighted_domain_loss)(logits, side, weights, np.arange(4) < 3)
        np.testing.assert_allclose(actual, expected, atol=1e-6)

    @variants
    def test_partial_correlations_are_those_of_the_residuals(self):
        residuals = W_Y[:, :2] - W_Y[:, 2:] @ np.linalg.lstsq(W_Y[:, 2:], W_Y[:, :2])[0]
        expected = residuals[:, 0] @ residuals[:, 1] / np.linalg.norm(residuals, axis=0).prod()
        actual = self.variant(lambda w: da.partial_correlations(da.precision_matrix(w, 0.0)))(W_Y)
        np.testing.assert_allclose(
            [actual[0, 1], actual[1, 0], actual[0, 0]], [expected, expected, 1], atol=1e-5
        )


@pytest.mark.parametrize("direction", ["d_to_y", "y_to_d"])
def test_regulariser_gradients_match_finite_differences(direction):
    def reference(stacked):
        pair = stacked[:9], stacked[9:]
        return regulariser(*(pair if direction == "d_to_y" else pair[::-1]), 1e-3)

    stacked = np.concatenate([W_Y, W_D])
    steps = 1e-6 * np.eye(stacked.size).reshape(-1, *stacked.shape)
    expected = [(reference(stacked + step) - reference(stacked - step)) / 2e-6 for step in steps]
    actual = jax.jit(jax.grad(lambda w: da.relationship_loss(w[:9], w[9:], direction)))(stacked)
    np.testing.assert_allclose(actual.ravel(), expected, atol=1e-4)


def test_closed_form_minimises_eq_5():
    def eq_5(omega):
        return -len(W_Y) * np.linalg.slogdet(omega)[1] + np.trace(W_Y @ omega @ W_Y.T)

    best = np.asarray(da.precision_matrix(W_Y, 0.0), float)
    for change in 0.01 * np.random.default_rng(1).standard_normal((100, 4, 4)):
        assert eq_5(best + change + change.T) > eq_5(best)


@pytest.mark.parametrize("transform", ["jit", "vmap", "pmap"])
def test_reversal(transform):
    def value_and_gradient(x, strength):
        return da.reverse_gradient(x, strength), jax.grad(
            lambda x: jnp.sin(da.reverse_gradient(x, strength)).sum()
        )(x)

    count = min(4, jax.device_count())
    x = np.linspace(-1, 1, 3 * count, dtype=np.float32).reshape(count, 3)
    strength = 0.3 if transform == "jit" else np.linspace(0.5, 2, count)
    value, gradient = getattr(jax, transform)(value_and_gradient)(x, strength)
    np.testing.assert_array_equal(value, x)
    np.testing.assert_allclose(gradient, -np.reshape(strength, (-1, 1)) * np.cos(x), atol=1e-6)


def test_a_reversal_schedule_compiles_once():
    chex.clear_trace_counter()

    @jax.jit
    @chex.assert_max_traces(n=1)
    def gradient(progress):
        return jax.grad(da.reverse_gradient)(1.0, da.reversal_ramp(progress))

    for p in (0.0, 0.1, 1.0):
        np.testing.assert_allclose(gradient(p), 1 - 2 / (1 + np.exp(-10 * p)), atol=1e-6)


def test_a_source_row_moves_only_its_own_branch_and_weights_take_no_gradient():
    discriminator, features = da.Discriminator(4, (5,)), RNG.standard_normal((1, 3))

    def loss(variables, weights):
        return da.class_weighted_domain_loss(
            discriminator.apply(variables, features), jnp.zeros(1), weights
        ).sum()

    variables = discriminator.init(jax.random.key(0, impl="rbg"), features)
    grads, of_weights = jax.grad(loss, (0, 1))(variables, jnp.eye(4)[2:3])
    assert np.any(da.with_bias(grads["params"]["output"]), axis=0).tolist() == [False, False, True, False]
    assert not np.any(of_weights)


def dense(layer, x):
    return x @ layer["kernel"] + layer["bias"]


def discriminate(layers, f):
    for name in sorted(layers)[:-1]:
        f = np.maximum(dense(layers[name], f), 0)
    return dense(layers["output"], f)


def loop_objective(method, params, x, y):
    """Eqs. 3, 4 and 11 and MADA's, with λ_adv = 0.7 and λ_R = 0.01."""
    loss, layers = 0, params.get("discriminator")
    for side, m in np.ndindex(2, 4):
        f = np.maximum(dense(params["extractor"], x[side, m]), 0)
        p = np.exp(dense(params["classifier"], f))
        p, domain = p / p.sum(), 0
        loss -= 0 if side else np.log(p[y[0, m]]) / 4
        if method == "dann":
            domain = bce(discriminate(layers, f)[0], side)
        for k in range(3):
            if method == "mada":
                domain += bce(
                    discriminate(jax.tree.map(lambda a, k=k: a[k], layers["classes"]), p[k] * f)[0], side
                )
            elif method in ("multiclass", "rada"):
                domain += (p[k] if side else y[0, m] == k) * bce(discriminate(layers, f)[k], side)
        loss += 0.7 * domain / 8
    if method == "rada":
        pair = [
            np.vstack([layer["kernel"], layer["bias"]]) for layer in (params["classifier"], layers["output"])
        ]
        loss += 0.01 * regulariser(*pair, 1e-3)
    return loss


@pytest.mark.parametrize("method", ["source_only", "dann", "mada", "multiclass", "rada"])
def test_whole_objective_with_padding(method):
    network, rng = da.AdaptationNetwork(3, method, bottleneck=5, width=6), np.random.default_rng(0)
    x, y, mask = rng.standard_normal((2, 5, 4)), rng.integers(0, 3, (2, 5)), np.tile(np.arange(5) < 4, (2, 1))
    shapes = jax.eval_shape(network.init, jax.random.key(0), x[0])["params"]
    params = jax.tree.map(lambda leaf: 0.5 * rng.standard_normal(leaf.shape), shapes)
    x[~mask] = np.nan
    objective = jax.jit(
        jax.value_and_grad(da.AdaptationObjective(network, 10, adversarial_weight=0.7), has_aux=True)
    )
    ((loss, _), early), (_, late) = (
        objective(params, None, Batch(x, y, mask, y, y), None, step) for step in (0, 9)
    )
    np.testing.assert_allclose(loss, loop_objective(method, params, x, y), rtol=1e-5)
    # The ramp scales what reaches the extractor, and nothing else.
    moved = np.abs(early.pop("extractor")["kernel"] - late.pop("extractor")["kernel"]).max()
    assert (moved > 1e-4) == (method != "source_only")
    assert_trees_close(early, late, 1e-6)
