"""The quicker convolutions of a frozen ResNet."""

import itertools

import chex
import jax
import numpy as np

from hgnn_jax.pretrained import winograd
from hgnn_jax.pretrained.backbones import load_backbone
from hgnn_jax.pretrained.resnet import with_matrices


class Equations(chex.TestCase):
    @chex.variants(with_jit=True, without_jit=True)
    def test_the_convolution_against_loops(self):
        rng = np.random.default_rng(0)
        kernel = rng.standard_normal((3, 3, 2, 3), np.float32)
        for side in (1, 7, 8):
            x, expected = rng.standard_normal((2, side, side, 2), np.float32), np.zeros((2, side, side, 3))
            for row, column, i, j in itertools.product(range(side), range(side), range(3), range(3)):
                if 0 <= row + i - 1 < side and 0 <= column + j - 1 < side:
                    expected[:, row, column] += x[:, row + i - 1, column + j - 1] @ kernel[i, j]
            found = self.variant(winograd.convolve)(x, winograd.transformed(kernel))
            np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_resnet_has_the_same_features_with_its_matrices(random_weights):
    backbone = load_backbone("resnet18", random_weights)
    images = np.random.default_rng(0).integers(0, 256, (2, 45, 45, 3), np.uint8)
    usual, quick = (
        jax.jit(backbone.module.apply)(each, images)
        for each in (backbone.variables, with_matrices(backbone.variables))
    )
    np.testing.assert_allclose(quick, usual, atol=1e-4 * usual.max())
    assert (quick != usual).any()
