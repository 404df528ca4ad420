"""Scales for long-tailed labels, such as counts and incomes, and the way back to the user's units."""

import dataclasses
from typing import Self

import numpy as np
import scipy.optimize
import scipy.stats

from hgnn_jax.core.numerics import AnyArray
from hgnn_jax.core.parts import Part, static

POWERS = {"linear": 1.0, "sqrt": 0.5, "log": 0.0}
_SMALL_SHARE = 0.05  # of the labels that are not zero, which lie where the scale is still nearly linear
_LEAST_SKEW = 1.0
_FEWEST_VALUES = 20  # distinct ones


def is_long_tailed(values: np.ndarray) -> bool:
    sizes = np.abs(values)
    is_varied = len(np.unique(sizes)) >= _FEWEST_VALUES and np.median(sizes) < 10 * np.ptp(sizes)
    return bool(is_varied and scipy.stats.skew(sizes / sizes.max()) > _LEAST_SKEW)


class LabelScale(Part, saved_as="label_scale"):
    """Box and Cox's power of `1 + |y| / unit`, with the sign of `y` (John and Draper, 1980).

    The mean on such a scale lies below the labels' mean, so the way back has a `shift` and a `slope`.
    """

    power: float = static()
    unit: float = static()
    largest: float = static()  # past it the way back is a straight line, and cannot explode
    least: float | None = static()  # of the answers: 0 if the labels have that bound
    shift: float = static(default=0.0)
    slope: float = static(default=1.0)

    @classmethod
    def of(cls, values: np.ndarray, name: str) -> Self:
        sizes, has_signs = np.abs(values[values != 0]), bool(values.min() < 0)
        unit = np.quantile(sizes, 0.5 if has_signs else _SMALL_SHARE) if len(sizes) else 1
        # Other labels may be positive by chance, as temperatures are in summer.
        is_bounded = not has_signs and (name != "linear" or (values == 0).sum() > 1 or is_long_tailed(values))
        return cls(POWERS[name], float(unit), float(sizes.max(initial=0)), 0.0 if is_bounded else None)

    @property
    def name(self) -> str:
        return next(name for name, power in POWERS.items() if power == self.power)

    def forward(self, values: np.ndarray) -> np.ndarray:
        if self.power == 1:
            return values
        logs = np.log1p(np.abs(values) / self.unit)
        return np.sign(values) * (np.expm1(self.power * logs) / self.power if self.power else logs)

    def inverse(self, scaled: AnyArray) -> AnyArray:
        """The expected labels, from a model's answers on this scale. NumPy or JAX."""
        xp, values = scaled.__array_namespace__(), scaled
        if self.power != 1:
            scaled = self.shift + self.slope * scaled
            within = xp.minimum(xp.abs(scaled), float(self.forward(np.array(self.largest))))
            logs = xp.log1p(self.power * within) / self.power if self.power else within
            beyond = (xp.abs(scaled) - within) * (1 + self.largest / self.unit) ** (1 - self.power)
            values = xp.sign(scaled) * self.unit * (xp.expm1(logs) + beyond)
        return values if self.least is None else xp.maximum(values, self.least)

    def deviances(self, answers: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Each answer's Poisson deviance, extended to zero and below.

        As with the squared error, the mean has the least; but a few large labels do not decide it.
        """
        said, true = answers / self.unit, values / self.unit

        def potential(y: np.ndarray) -> np.ndarray:
            return (1 + np.abs(y)) * np.log1p(np.abs(y)) - np.abs(y)

        return potential(true) - potential(said) - np.sign(said) * np.log1p(np.abs(said)) * (true - said)

    def calibrated(
        self, scaled: np.ndarray, values: np.ndarray, weight: np.ndarray | None, slope: bool = True
    ) -> "LabelScale":
        """A copy whose way back suits these held-out answers on the scale."""
        if self.power == 1:
            return self
        centre, spread = float(scaled.mean()), float(scaled.std()) or 1.0

        def moved(by: np.ndarray) -> "LabelScale":
            s = float(by[1]) if slope else 0.0
            return dataclasses.replace(self, shift=float(by[0]) * spread - s * centre, slope=1 + s)

        def loss(by: np.ndarray) -> float:
            return float(
                np.log(np.average(self.deviances(moved(by).inverse(scaled), values), weights=weight) + 1e-12)
            )

        return moved(
            scipy.optimize.minimize(loss, np.zeros(2), method="L-BFGS-B", bounds=[(-3, 3), (-0.5, 0.5)]).x
        )
