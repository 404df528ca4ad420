"""Confidence that means what it says on the target, and what can then be estimated without its labels.

A temperature changes no prediction. The constants are from the development sets of docs/adaptation.md.
"""

import dataclasses

import numpy as np
import scipy.optimize
from scipy.special import expit, log_softmax, ndtri, softmax

from hgnn_jax.methods.adaptation.shift.neighbours import Graph, alike_share
from hgnn_jax.methods.base import Diagnostics, Estimates, Fitted
from hgnn_jax.methods.models import Blend

_LOG_TEMPERATURES = (-3.0, 8.0)  # the range that is searched
_SUREST = 0.995

# Features.
_NEIGHBOURS_POWER = 0.8
_NOISY_TO_CLEAR = (0.7, 0.85)  # apparent accuracies on the source
_TRIAL_PRIOR_ROWS = 100
_GUESS_ROWS = 50  # the estimate without labels counts as so many cross-validated target labels
_LOG_ODDS_PER_DEVIATION = 1.75  # of being right, along the normal scores of the model's sureness
# The measured errors of the estimates, which are smaller where the estimated accuracy is higher.
_LEVELS, _ACCURACY_ERRORS, _SHARES_ERRORS = (0.6, 0.9), (0.1, 0.02), (0.15, 0.06)

# Tables.
_TEMPERATURE_PER_LOG_DISTANCE = 0.4
_TEMPERATURE_PER_LOG_DISTANCE_BEYOND_SOURCES = 0.1
_LOG_TEMPERATURE_DEVIATION = 0.3  # of that rule, when target labels correct it
_TABLE_ACCURACY_ERROR, _TABLE_SHARES_ERROR = 0.11, 0.13


def apparent_accuracy(agreement_rate: float, graph: Graph, predicted: np.ndarray) -> float:
    """An estimate of accuracy, from how far the two pseudo-labellers agree, and how far neighbours do."""
    return float(agreement_rate * alike_share(graph, predicted).mean() ** _NEIGHBOURS_POWER)


def accuracy_offset(apparent: float, right: np.ndarray) -> float:
    """What to add to an apparent accuracy, given that of held-out source rows and which were `right`.

    Where most columns are noise, neighbours disagree far more often than the answers are wrong.
    """
    weight = len(right) / (len(right) + _TRIAL_PRIOR_ROWS) * np.interp(apparent, _NOISY_TO_CLEAR, [1, 0])
    return float(weight * (right.mean() - apparent))


def with_target_labels(guess: float, held_out_right: np.ndarray, ranks: np.ndarray) -> float:
    """An accuracy, corrected by whether labelled target rows were right out of fold as often as expected.

    `ranks` are the shares of the target that the model was less sure of than of each. Less is expected of a
    doubtful row, so that rows which were picked for their doubt do not pull the estimate down.
    """
    guess, everywhere = float(np.clip(guess, 1 - _SUREST, _SUREST)), (np.arange(100) + 0.5) / 100

    def expected(offset: float, at: np.ndarray) -> np.ndarray:
        return expit(offset + _LOG_ODDS_PER_DEVIATION * ndtri(at))

    # The guess counts as so many rows, spread over all ranks. For rows drawn at random, this is a mean.
    def surplus(offset: float) -> float:
        in_guess = _GUESS_ROWS * (guess - expected(offset, everywhere).mean())
        return float(in_guess + (held_out_right - expected(offset, ranks)).sum())

    return float(expected(scipy.optimize.brentq(surplus, -50, 50), everywhere).mean())


def temperature_for(logits: np.ndarray, confidence: float) -> float:
    """The temperature at which the mean confidence of the `logits` is closest to `confidence`."""

    def gap(log_temperature: float) -> float:
        return abs(softmax(logits / np.exp(log_temperature), axis=1).max(1).mean() - confidence)

    return float(np.exp(scipy.optimize.minimize_scalar(gap, bounds=_LOG_TEMPERATURES, method="bounded").x))


def temperature_at(
    distance_ratio: float, held_out: np.ndarray, classes: np.ndarray, by_source: bool = False
) -> float:
    """The temperature for a model that is calibrated on the source: higher, the further away the target.

    A model that was calibrated `by_source`, on whole ones, has allowed for most of that distance.
    Any target labels correct it, by their `held_out` logits and their `classes`.
    """
    rise = _TEMPERATURE_PER_LOG_DISTANCE_BEYOND_SOURCES if by_source else _TEMPERATURE_PER_LOG_DISTANCE
    prior = np.log(1 + rise * np.log(distance_ratio))

    def loss(log_temperature: float) -> float:
        fit = log_softmax(held_out / np.exp(log_temperature), axis=1)[np.arange(len(classes)), classes].sum()
        return ((log_temperature - prior) / _LOG_TEMPERATURE_DEVIATION) ** 2 / 2 - fit

    if not len(classes):
        return float(np.exp(prior))
    return float(np.exp(scipy.optimize.minimize_scalar(loss, bounds=_LOG_TEMPERATURES, method="bounded").x))


def _tempered(fitted: Fitted, logits: np.ndarray, temperature: float, errors: tuple[float, float]) -> Fitted:
    probabilities = softmax(logits.astype(float) / temperature, axis=1)
    estimates = Estimates(float(probabilities.max(1).mean()), errors[0], probabilities.mean(0), errors[1])
    return dataclasses.replace(
        fitted,
        model=Blend((fitted.model,), np.array([1 / temperature], np.float32)),
        recipe=fitted.recipe | {"temperature": temperature},
        diagnostics=Diagnostics(estimates=estimates),
    )


def with_mean_confidence(fitted: Fitted, logits: np.ndarray, accuracy: float) -> Fitted:
    """`fitted`, at the temperature that gives its `logits` on the target a mean confidence of `accuracy`."""
    accuracy_error, shares_error = (
        np.interp(accuracy, _LEVELS, e) for e in (_ACCURACY_ERRORS, _SHARES_ERRORS)
    )
    temperature = temperature_for(logits, min(accuracy, _SUREST))
    return _tempered(fitted, logits, temperature, (float(accuracy_error), float(shares_error)))


def with_temperature(fitted: Fitted, logits: np.ndarray, temperature: float) -> Fitted:
    """`fitted` at this temperature, with the estimates that its `logits` on the target then give."""
    return _tempered(fitted, logits, temperature, (_TABLE_ACCURACY_ERROR, _TABLE_SHARES_ERROR))
