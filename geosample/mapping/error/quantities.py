"""The predictive distribution of a quantity: its expected loss and its prediction interval."""

import numpy as np
import scipy

from geosample.core.arrays import Array, batches
from geosample.evaluation.outcomes import Predictions
from geosample.mapping.error.holdouts import HeldOut
from geosample.mapping.error.kriging import Posterior
from geosample.mapping.error.losses import QuantityLoss
from geosample.mapping.error.scaling import Anamorphosis

# Quadrature over a standard normal variable. Even nodes suit an integrand with kinks.
_NODES = np.linspace(-3.6, 3.6, 21)
_NODE_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_CELLS_AT_ONCE = 1_500
_TABLE_ENTRIES, _TABLE_MARGIN = 2**17, 30
_STACKING_PENALTY = 50
# The prior standard deviation of the log ratio of the real error to the expected error.
_RATIO_PRIOR = 0.06
# That prior fades out as the model's error falls through these shares of the process's own.
_OUTCLASSED = (0.9, 0.95)
# The kernel's variances are themselves estimates, which gives the errors heavier tails.
_DEGREES_OF_FREEDOM = 15
_CONFORMAL_PRIOR_ROWS = 300


class QuantityDistribution:
    """The posterior of the target's scores, stacked with the model and transformed back."""

    # The interval of the map's error, as fitted on real landscapes: the weights of the kriging and
    # sampling variances, and the ends in standard deviations. Samples more often miss the worst
    # ground than overstate it.
    variance_weights = (2.3, 1.25)
    interval_ends = (-1.1, 2.25)

    def __init__(
        self, loss: QuantityLoss, anamorphosis: Anamorphosis, observed: Array, held: HeldOut
    ) -> None:
        self._loss, self._anamorphosis = loss, anamorphosis
        self._bounds, self._observed_range = natural_range(observed), anamorphosis.values[[0, -1]]
        low, high = anamorphosis.scores[0] - _TABLE_MARGIN, anamorphosis.scores[-1] + _TABLE_MARGIN
        scores, step = np.linspace(low, high, _TABLE_ENTRIES, retstep=True)
        self._table, self._table_scores = self._values(scores), (scores[0], step)
        self._stack(held)
        actual = loss.actual(held.outcomes)
        self._worst_error = loss.as_error(actual.max())
        self._ratio = self._shrunk_ratio(held, actual)

    def expected_loss(self, posterior: Posterior, predictions: Predictions) -> Array:
        return self._ratio * self._projections(posterior, predictions, _NODE_WEIGHTS)

    def bounded(self, loss: Array, predictions: Predictions) -> tuple[Array, Array]:
        """The loss within what the hold-outs and observed range vouch for, and where it is cut."""
        (low, high), predicted = self._observed_range, predictions.predicted
        excess = np.abs(predicted - predicted.clip(low, high))
        cap = self._loss.of(self._worst_error + excess)
        # A prediction far beyond anything observed, as from a nodata value, is surely wrong.
        floor = self._loss.of((excess - (high - low)).clip(0))
        return loss.clip(floor, cap), loss > cap

    def posterior_variance(
        self, posterior: Posterior, predictions: Predictions, covariance: Array
    ) -> float:
        """The relative variance of the mean loss, from two terms of its Hermite expansion."""
        polynomials = np.column_stack([_NODES**0, _NODES, (_NODES**2 - 1) / 2**0.5])
        weights = polynomials * _NODE_WEIGHTS[:, None]
        mean, first, second = self._projections(posterior, predictions, weights).T
        correlation = covariance / np.sqrt(np.outer(posterior.variance, posterior.variance))
        np.fill_diagonal(correlation, 0)
        variance = first @ correlation @ first + second @ correlation**2 @ second
        return max(float(variance / mean.sum() ** 2), 0.0) if mean.any() else 0.0

    def interval(
        self, posterior: Posterior, predictions: Predictions, deviations: float
    ) -> tuple[Array, Array]:
        """The quantiles so many standard deviations out, widened to hold the prediction."""
        mean, deviation = self._stacked(posterior, predictions)
        lower, upper = (self._values(mean + side * deviations * deviation) for side in (-1, 1))
        return np.minimum(lower, predictions.predicted), np.maximum(upper, predictions.predicted)

    def coverage(self, held: HeldOut, deviations: float) -> float:
        lower, upper = self.interval(held.posterior, held.outcomes, deviations)
        return held.mean((lower <= held.outcomes.observed) & (held.outcomes.observed <= upper))

    def conformal_deviations(self, held: HeldOut, level: float) -> float:
        """The width that covers `level` of the held-out rows, shrunk towards the nominal one."""
        nominal = scipy.special.ndtri(0.5 + level / 2)
        low, high = np.log([0.1, 10])
        for _ in range(14):
            middle = (low + high) / 2
            is_enough = self.coverage(held, nominal * np.exp(middle)) >= level
            low, high = (low, middle) if is_enough else (middle, high)
        trust = held.n_rows / (held.n_rows + _CONFORMAL_PRIOR_ROWS)
        # Both widths err for want of rows, so the allowance for that fades as rows are added.
        freedom = _DEGREES_OF_FREEDOM * max(1, held.n_rows / 1_000)
        return float(np.exp(trust * high) * scipy.special.stdtrit(freedom, 0.5 + level / 2))

    def _stack(self, held: HeldOut) -> None:
        """How far to move the mean towards the model, which may know what the process does not."""
        mean, variance = held.posterior.mean[:, 0], held.posterior.variance
        residual = self._anamorphosis.transform(held.outcomes.observed) - mean
        gap = self._anamorphosis.transform(held.outcomes.predicted) - mean
        precision = held.mean(gap**2 / variance) + _STACKING_PENALTY / held.n_rows
        self._model_weight = np.clip(held.mean(gap * residual / variance) / precision, 0, 1)
        before = held.mean(residual**2 / variance)
        after = held.mean((residual - self._model_weight * gap) ** 2 / variance)
        self._variance_factor = after / before if before else 1.0

    def _shrunk_ratio(self, held: HeldOut, actual: Array) -> float:
        """The ratio of real to expected loss, shrunk towards 1 by at most three standard errors."""
        expected = self._projections(held.posterior, held.outcomes, _NODE_WEIGHTS)
        real, foreseen = held.mean(actual), held.mean(expected)
        if not real or not foreseen:
            return float(real > 0)
        variance = held.variance_of_mean(actual / real - expected / foreseen)
        log_ratio, most = np.log(real / foreseen), 3 * np.sqrt(variance)
        shrinkage = variance / (variance + (_RATIO_PRIOR * self._loss.power) ** 2)
        # The process's expectations mean little if the model is clearly the better predictor.
        kriged = self._values(held.posterior.mean[:, 0])
        own = held.mean(self._loss.of(held.outcomes.observed - kriged))
        share = (real / (own or real)) ** (1 / self._loss.power)
        shrinkage *= float(np.interp(share, _OUTCLASSED, [0, 1]))
        return float(np.exp(log_ratio - np.clip(shrinkage * log_ratio, -most, most)))

    def _stacked(self, posterior: Posterior, predictions: Predictions) -> tuple[Array, Array]:
        mean = posterior.mean[:, 0]
        gap = self._anamorphosis.transform(predictions.predicted) - mean
        return mean + self._model_weight * gap, np.sqrt(self._variance_factor * posterior.variance)

    def _values(self, scores: Array) -> Array:
        return self._anamorphosis.inverse_transform(scores).clip(*self._bounds)

    def _projections(self, posterior: Posterior, predictions: Predictions, weights: Array) -> Array:
        """Each row's loss at the quadrature's nodes, summed with `weights`."""
        mean, deviation = self._stacked(posterior, predictions)
        # A fine table stands in for the transform, which would take far longer.
        start, step = self._table_scores
        centre, spread = (mean - start) / step + 0.5, deviation / step
        parts = []
        for rows in batches(len(mean), _CELLS_AT_ONCE):
            entries = (_NODES[:, None] * spread[rows] + centre[rows]).astype(np.intp)
            residuals = self._table.take(entries, mode="clip") - predictions.predicted[rows]
            parts.append(self._loss.of(residuals).T @ weights)
        return np.concatenate(parts)


def natural_range(observed: Array) -> tuple[float, float]:
    """The bounds that the values suggest: a sign, a proportion's 1 or 100, or a pile at one end."""
    least, most = observed.min(), observed.max()
    low, high = 0 if least >= 0 else -np.inf, 0 if most <= 0 else np.inf
    for whole in (1, 100):
        if least >= 0 and whole / 2 < most <= whole:
            high = whole
    pile = max(5, 0.03 * len(observed))
    return (
        least if (observed == least).sum() >= pile else low,
        most if (observed == most).sum() >= pile else high,
    )
