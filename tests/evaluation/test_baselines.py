"""The baselines against plain NumPy."""

import numpy as np
import pytest

from hgnn_jax.encoders.labels.targets import Values
from hgnn_jax.evaluation import baselines
from hgnn_jax.methods.folds import Folds
from hgnn_jax.methods.problem import Problem


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("has_subjects", [False, True])
def test_the_linear_baseline_solves_nearly_collinear_columns_exactly_and_silently(has_subjects):
    rng, rows = np.random.default_rng(0), np.arange(6000)
    size, small = rng.normal(size=(2, len(rows)))
    x = np.column_stack([size, size + 1e-3 * small, np.eye(3)[rows % 3]]).astype(np.float32)
    group = np.zeros_like(rows)
    target, y = Values.fit(small, group)
    problem = Problem(x, y, group, target, folds=Folds.of(rows // 5 if has_subjects else None, None))
    found = baselines.all_answers([baselines.Encoded(problem, x, group)], "accuracy", {})

    centred, least_penalty = x - x.mean(axis=0, dtype=float), 1e-3
    slopes = np.linalg.solve(centred.T @ centred + least_penalty * np.eye(5), centred.T @ small)
    np.testing.assert_allclose(found[baselines.LINEAR][0].values, small.mean() + centred @ slopes, atol=1e-3)
