"""Confidence intervals that keep their level for rare classes and skewed errors."""

from typing import NamedTuple

import numpy as np
import scipy

from geosample.core.arrays import Array
from geosample.survey.estimator import Estimator, Linearized


class Estimate(NamedTuple):
    estimate: float = np.nan
    std_err: float = np.nan
    low: float = np.nan
    high: float = np.nan

    def times(self, factor: float) -> "Estimate":
        return Estimate(*(factor * value for value in self))


def proportion(
    design: Estimator,
    hits: Array,
    among: Array,
    level: float,
    could_change: tuple[Array, Array],
    *,
    is_area: bool = False,
) -> Estimate:
    """The share of the area of `among` that `hits` represent.

    The Clopper-Pearson limits are quantiles of beta distributions with one more miss, and with
    one more hit. Here the added point's weight is typical of the points that `could_change` the
    share in that direction. So the interval allows for a class that may be present in a large
    stratum where no point found it. If the share `is_area`, the added point takes its weight from
    its own stratum, whose area is known, so that a small stratum with only hits may have misses.
    """
    if not among.any():
        return Estimate()
    share, total = design.mean(hits, among), design.weights @ among
    variance = design.variance_terms(share.influence).sum()
    variance = 0.0 if variance < 1e-24 else variance  # Rounding errors.
    extents, rates = np.full(len(hits), total), np.full(len(hits), share.value)
    if is_area:
        extents = np.bincount(design.strata, design.weights)[design.strata]
        rates = np.bincount(design.strata, design.weights * hits)[design.strata] / extents

    def limit(added: int, probability: float) -> float:
        eligible = design.weights * (could_change[added] | ~could_change[added].any())
        weights = design.unsampled_weights
        steps = weights * (added - rates) / (1 + weights / extents) / total
        weight, step = np.average([weights, steps], axis=1, weights=eligible)
        mean = share.value + step
        spread = (variance + step**2) * (total / (total + weight)) ** 2
        if spread < 1e-24 or not 1e-12 < mean < 1 - 1e-12:
            return share.value
        size = mean * (1 - mean) / spread
        return scipy.special.betaincinv(mean * size, (1 - mean) * size, probability)

    low, high = limit(0, (1 - level) / 2), limit(1, (1 + level) / 2)
    return Estimate(share.value, np.sqrt(variance), min(low, share.value), max(high, share.value))


def signed_mean(design: Estimator, mean: Linearized, level: float) -> Estimate:
    """Student's interval, extended on the side towards which the values are skewed."""
    std_err, below, above = _margins(design, mean.influence, level)
    return Estimate(mean.value, std_err, mean.value - below, mean.value + above)


def positive_mean(design: Estimator, mean: Linearized, level: float, tail: float = 0) -> Estimate:
    """As `signed_mean` on the log scale, for a mean of losses or a ratio of such means.

    `tail` is added to the upper margin, for large losses that the sample may have missed.
    """
    if mean.value <= 0:
        return Estimate(0.0, 0.0, 0.0, 0.0)
    std_err, below, above = _margins(design, mean.influence, level)
    low, high = mean.value * np.exp(np.clip(np.array([-below, above + tail]) / mean.value, -50, 50))
    return Estimate(mean.value, std_err, low, high)


def _margins(design: Estimator, influence: Array, level: float) -> tuple[float, float, float]:
    """The standard error, and the distances from the estimate to the lower and upper limits."""
    terms = design.variance_terms(influence)
    if (variance := terms.sum()) <= 0:
        return 0.0, 0.0, 0.0
    # Satterthwaite's degrees of freedom fall when a few points give most of the variance.
    most = max(np.count_nonzero(terms) - 1, 1)
    freedom = min(2 / ((terms / variance) ** 2).sum(), most)
    t = scipy.special.stdtrit(freedom, (1 + level) / 2)
    # The first term of the Cornish-Fisher expansion of a Studentized mean.
    deviations = design.deviations(influence)
    skewness = ((deviations / (np.linalg.norm(deviations) or 1)) ** 3).sum()
    shift = skewness * (2 * scipy.special.ndtri((1 + level) / 2) ** 2 + 1) / 6
    std_err = np.sqrt(variance)
    return std_err, std_err * (t - min(shift, 0)), std_err * (t + max(shift, 0))
