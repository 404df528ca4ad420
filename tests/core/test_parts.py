"""Targets, and the models that wrap other models, against plain NumPy loops."""

import chex
import numpy as np

from hgnn_jax.encoders import Classes, Values
from hgnn_jax.methods.adaptation.centred import Centred
from hgnn_jax.methods.models import Blend
from hgnn_jax.methods.multitask.ridge import TaskLinear

RNG = np.random.default_rng(0)
X, GROUP = RNG.standard_normal((24, 3)).astype(np.float32), np.arange(24) % 2
FIRST, SECOND = (TaskLinear(RNG.standard_normal((2, 3)), RNG.standard_normal(2)) for _ in range(2))
variants = chex.variants(with_jit=True, without_jit=True)


def linear(model, row, task):
    return row @ model.kernel[task] + model.bias[task]


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, atol=1e-5)


class Equations(chex.TestCase):
    @variants
    def test_classes(self):
        y = np.array(["b", "c", "a"])[np.arange(24) % 3]
        target, coded = Classes.fit(y, GROUP)
        probabilities = [np.exp(row) / np.exp(row).sum() for row in X]
        close(self.variant(lambda outputs: target.link(outputs + 100, GROUP))(X), probabilities)
        close(
            self.variant(target.loss)(X, coded),
            [-np.log(probabilities[i]["abc".index(y[i])]) for i in range(24)],
        )
        assert list(target.uncode(coded, GROUP)) == list(y)

    @variants
    def test_values(self):
        y = X[:, 0] * np.where(GROUP, 5, 1) + 3 * GROUP
        target, coded = Values.fit(y, GROUP)
        standard = [(y[i] - y[g == GROUP].mean()) / y[g == GROUP].std() for i, g in enumerate(GROUP)]
        close(coded, standard)
        close(self.variant(lambda outputs: target.link(outputs, GROUP))(coded[:, None]), y)
        close(self.variant(target.loss)(X[:, 1:2], coded), (X[:, 1] - standard) ** 2)

    @variants
    def test_blend(self):
        expected = [
            0.25 * linear(FIRST, *row) + 2 * linear(SECOND, *row) for row in zip(X, GROUP, strict=True)
        ]
        close(
            self.variant(Blend.outputs)(Blend((FIRST, SECOND), np.array([0.25, 2])), X, GROUP)[:, 0], expected
        )

    @variants
    def test_centred_moves_the_targets_rows_alone(self):
        model = Centred(FIRST, np.array([1.0, 2, 3]), np.array([4.0, 5, 6]), target_group=1)
        moved = [
            row * [1, 2, 3] + [4, 5, 6] if group == 1 else row for row, group in zip(X, GROUP, strict=True)
        ]
        close(self.variant(Centred.features)(model, X, GROUP), moved)
        expected = [linear(FIRST, *row) for row in zip(moved, GROUP, strict=True)]
        close(self.variant(Centred.outputs)(model, X, GROUP)[:, 0], expected)
