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

# Quadrature over a standard normal variable. Even nodes suit an integrand with kinks.
_NODES = np.linspace(-3.6, 3.6, 21)
_NODE_WEIGHTS = np.exp(-(_NODES**2) / 2) / np.exp(-(_NODES**2) / 2).sum()
_CELLS_AT_ONCE = 1_500
_TABLE_ENTRIES, _TABLE_MARGIN = 2**17, 30
# Ridge penalties on the weight of the model's answer, on a shift and on a stretch of the mean.
_STACKING_PENALTIES = (50, 10, 10)
# The prior of the ratio fades out as the model's error falls through these shares of the process's.
_OUTCLASSED = (0.9, 0.95)
# The kernel's variances are themselves estimates, which gives the errors heavier tails.
_DEGREES_OF_FREEDOM = 15


class QuantityDistribution:
    """The posterior of the target's scores, stacked with the model and transformed back."""

    # These constants were fitted on real landscapes; the benchmarks refit them with each left out.
    # The scales of two priors: for the log ratio of real to expected error, and for `Spread`.
    ratio_prior, spread_prior = 0.06, 0.07
    # With this many rows, the conformal width and the nominal one count equally.
    conformal_prior_rows = 300
    # A sample more often misses the largest errors than it has too many of them.
    error_interval = ErrorInterval(kriging_weight=1.2, below=1.8, above=3.0)

    def __init__(
        self, loss: QuantityLoss, anamorphosis: Anamorphosis, observed: Array, held: CalibrationRows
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
        # Both widths err for want of rows, so the allowance for that fades as rows are added.
        freedom = _DEGREES_OF_FREEDOM * max(1, held.n_rows / 1_000)
        return float(np.exp(trust * high) * scipy.special.stdtrit(freedom, 0.5 + level / 2))

    def _stack(self, held: CalibrationRows) -> None:
        """Correct the posterior's mean, and then its variance, on the hold-outs.

        The model may know what the process does not, and the process ignores sampling weights.
        """
        posterior, observed = held.posterior, self._anamorphosis.transform(held.outcomes.observed)
        mean, deviation = posterior.mean[:, 0], np.sqrt(posterior.variance)
        gap = self._anamorphosis.transform(held.outcomes.predicted) - mean
        terms = np.array([gap, np.ones(len(gap)), mean]) / deviation
        before, weighted = (observed - mean) / deviation, held.counts * terms
        gram = weighted @ terms.T + np.diag(_STACKING_PENALTIES)
        self._stacking = np.linalg.solve(gram, weighted @ before)
        self._stacking[0] = self._stacking[0].clip(0, 1)
        after = before - self._stacking @ terms
        self._variance_factor = held.mean(after**2) / held.mean(before**2) if before.any() else 1.0
        mean = self._mean(posterior, held.outcomes)
        self._spread = Spread(posterior.features, mean, after, held.counts, self.spread_prior)

    def _shrunk_ratio(self, held: CalibrationRows, actual: Array) -> float:
        """The ratio of real to expected loss, shrunk towards 1 by at most three standard errors."""
        expected = self._projections(held.posterior, held.outcomes, _NODE_WEIGHTS)
        real, foreseen = held.mean(actual), held.mean(expected)
        if not real or not foreseen:
            return float(real > 0)
        variance = held.variance_of_mean(actual / real - expected / foreseen)
        log_ratio, most = np.log(real / foreseen), 3 * np.sqrt(variance)
        shrinkage = variance / (variance + (self.ratio_prior * self._loss.power) ** 2)
        # On a probability sample the ratio is right on average, whatever the process gets wrong.
        shrinkage *= held.unevenness
        # The process's expectations mean little if the model is clearly the better predictor.
        kriged = self._values(held.posterior.mean[:, 0])
        own = held.mean(self._loss.of(held.outcomes.observed - kriged))
        share = (real / (own or real)) ** (1 / self._loss.power)
        shrinkage *= float(np.interp(share, _OUTCLASSED, [0, 1]))
        return float(np.exp(log_ratio - np.clip(shrinkage * log_ratio, -most, most)))

    def _mean(self, posterior: Posterior, predictions: Predictions) -> Array:
        mean, (model_weight, shift, stretch) = posterior.mean[:, 0], self._stacking
        gap = self._anamorphosis.transform(predictions.predicted) - mean
        return (1 + stretch) * mean + model_weight * gap + shift

    def _stacked(self, posterior: Posterior, predictions: Predictions) -> tuple[Array, Array]:
        mean = self._mean(posterior, predictions)
        deviation = np.sqrt(self._variance_factor * posterior.variance)
        return mean, deviation * self._spread.factor(posterior.features, mean)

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
