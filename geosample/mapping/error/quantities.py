"""The predictive distribution of a quantity: its expected loss and its prediction interval."""

import numpy as np
import scipy

from geosample.core.arrays import Array, batches
from geosample.mapping.error.holdouts import CalibrationRows
from geosample.mapping.error.interval import ErrorInterval
from geosample.mapping.error.kriging import Posterior
from geosample.mapping.error.losses import QuantityLoss
from geosample.mapping.error.scaling import Anamorphosis
from geosample.mapping.error.spread import Spread
from geosample.models.outcomes import Predictions

# Quadrature over a standard normal variable. Evenly spaced nodes suit an integrand with kinks.
_NODES = np.linspace(-3.6, 3.6, 21)
_NODE_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_CELLS_AT_ONCE = 1_500
_TABLE_ENTRIES, _TABLE_MARGIN = 2**17, 30
# Ridge penalties for the weight of the model's prediction, and for a shift of the mean.
_STACKING_PENALTIES = (50, 10)
# The kernel's variances are themselves estimates, which gives the errors heavier tails.
_DEGREES_OF_FREEDOM = 15


class QuantityDistribution:
    """The posterior of the target's scores, stacked with the model and transformed back."""

    # These constants were fitted on real landscapes; the benchmarks refit them with each left out.
    spread_prior = 0.07
    # With this many rows, the conformal width and the nominal one count equally.
    conformal_prior_rows = 300
    error_interval = ErrorInterval(
        deviations=1.86, kriging_weight=2.0, uneven_deviations=0.92, tail_weight=10.9
    )

    def __init__(
        self,
        loss: QuantityLoss,
        anamorphosis: Anamorphosis,
        bounds: tuple[float, float],
        held: CalibrationRows,
    ) -> None:
        self._loss, self._anamorphosis = loss, anamorphosis
        self._bounds, self._observed_range = bounds, anamorphosis.values[[0, -1]]
        low, high = anamorphosis.scores[0] - _TABLE_MARGIN, anamorphosis.scores[-1] + _TABLE_MARGIN
        scores, step = np.linspace(low, high, _TABLE_ENTRIES, retstep=True)
        self._table, self._table_scores = self._values(scores), (scores[0], step)
        self._stack(held)
        actual = loss.actual(held.outcomes)
        self._worst_error = loss.as_error(actual.max())
        expected = self._projections(held.posterior, held.outcomes, _NODE_WEIGHTS)
        # On a probability sample the ratio is unbiased, even if the process is a poor model.
        self._ratio = held.loss_ratio(actual, expected, shrinkage=held.unevenness)
        residuals = held.outcomes.observed - self.moments(held.posterior, held.outcomes)[0]
        self.mean_residual = np.array([held.mean(residuals)])

    def moments(self, posterior: Posterior, predictions: Predictions) -> tuple[Array, Array]:
        """The mean and the standard deviation of the true value."""
        mean, deviation = self._stacked(posterior, predictions)
        values = self._values(mean + _NODES[:, None] * deviation)
        expected = _NODE_WEIGHTS @ values
        return expected, np.sqrt(_NODE_WEIGHTS @ (values - expected) ** 2)

    def expected_loss(self, posterior: Posterior, predictions: Predictions) -> Array:
        return self._ratio * self._projections(posterior, predictions, _NODE_WEIGHTS)

    def bounded(self, loss: Array, predictions: Predictions) -> tuple[Array, Array]:
        """The loss, limited by the hold-outs and the observed range, and where it was capped."""
        (low, high), predicted = self._observed_range, predictions.predicted
        excess = np.abs(predicted - predicted.clip(low, high))
        cap = self._loss.of(self._worst_error + excess)
        # A prediction far beyond anything observed, as from a nodata value, must be wrong.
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
        """The quantiles at so many standard deviations, widened to contain the prediction."""
        mean, deviation = self._stacked(posterior, predictions)
        lower, upper = (self._values(mean + side * deviations * deviation) for side in (-1, 1))
        return np.minimum(lower, predictions.predicted), np.maximum(upper, predictions.predicted)

    def coverage(self, held: CalibrationRows, deviations: float) -> float:
        lower, upper = self.interval(held.posterior, held.outcomes, deviations)
        return held.mean((lower <= held.outcomes.observed) & (held.outcomes.observed <= upper))

    def conformal_deviations(self, held: CalibrationRows, level: float) -> float:
        """The width that covers `level` of the held-out rows, shrunk towards the nominal one."""
        nominal = scipy.special.ndtri(0.5 + level / 2)
        low, high = np.log([0.1, 10])
        for _ in range(14):
            middle = (low + high) / 2
            is_enough = self.coverage(held, nominal * np.exp(middle)) >= level
            low, high = (low, middle) if is_enough else (middle, high)
        trust = held.counts.sum() / (held.counts.sum() + self.conformal_prior_rows)
        # Both widths are uncertain in a small sample, so the allowance decreases with its size.
        freedom = _DEGREES_OF_FREEDOM * max(1, held.n_rows / 1_000)
        return float(np.exp(trust * high) * scipy.special.stdtrit(freedom, 0.5 + level / 2))

    def _stack(self, held: CalibrationRows) -> None:
        """Correct the posterior's mean, and then its variance, on the hold-outs.

        The model may capture effects that the process misses, and the process ignores sampling
        weights.
        """
        posterior, observed = held.posterior, self._anamorphosis.transform(held.outcomes.observed)
        mean, deviation = posterior.mean[:, 0], np.sqrt(posterior.variance)
        gap = self._anamorphosis.transform(held.outcomes.predicted) - mean
        terms = np.array([gap, np.ones(len(gap))]) / deviation
        before, weighted = (observed - mean) / deviation, held.counts * terms
        gram = weighted @ terms.T + np.diag(_STACKING_PENALTIES)
        self._stacking = np.linalg.solve(gram, weighted @ before)
        self._stacking[0] = self._stacking[0].clip(0, 1)
        after = before - self._stacking @ terms
        self._variance_factor = held.mean(after**2) / held.mean(before**2) if before.any() else 1.0
        mean = self._mean(posterior, held.outcomes)
        self._spread = Spread(posterior.features, mean, after, held.counts, self.spread_prior)

    def _mean(self, posterior: Posterior, predictions: Predictions) -> Array:
        mean, (model_weight, shift) = posterior.mean[:, 0], self._stacking
        gap = self._anamorphosis.transform(predictions.predicted) - mean
        return mean + model_weight * gap + shift

    def _stacked(self, posterior: Posterior, predictions: Predictions) -> tuple[Array, Array]:
        mean = self._mean(posterior, predictions)
        deviation = np.sqrt(self._variance_factor * posterior.variance)
        return mean, deviation * self._spread.factor(posterior.features, mean)

    def _values(self, scores: Array) -> Array:
        return self._anamorphosis.inverse_transform(scores).clip(*self._bounds)

    def _projections(self, posterior: Posterior, predictions: Predictions, weights: Array) -> Array:
        """Each row's loss at the quadrature's nodes, summed with `weights`."""
        mean, deviation = self._stacked(posterior, predictions)
        # Looking up a fine table is much faster than the inverse transform.
        start, step = self._table_scores
        centre, spread = (mean - start) / step + 0.5, deviation / step
        parts = []
        for rows in batches(len(mean), _CELLS_AT_ONCE):
            entries = (_NODES[:, None] * spread[rows] + centre[rows]).astype(np.intp)
            residuals = self._table.take(entries, mode="clip") - predictions.predicted[rows]
            parts.append(self._loss.of(residuals).T @ weights)
        return np.concatenate(parts)


def natural_range(observed: Array, predicted: Array) -> tuple[float, float]:
    """The bounds that the values suggest: zero, a proportion's 1 or 100, or ties at one end.

    A proportion is only a guess, which is dropped if many `predicted` values exceed its bound.
    """
    least, most = observed.min(), observed.max()
    low, high = 0 if least >= 0 else -np.inf, 0 if most <= 0 else np.inf
    for whole in (1, 100):
        if least >= 0 and whole / 2 < most <= whole and np.quantile(predicted, 0.9) <= whole:
            high = whole
    many = max(5, 0.03 * len(observed))
    return (
        least if (observed == least).sum() >= many else low,
        most if (observed == most).sum() >= many else high,
    )
