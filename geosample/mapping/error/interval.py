"""The 90% interval of the map's mean loss."""

from dataclasses import dataclass

import numpy as np

from geosample.core.arrays import Array

_LARGEST_VARIANCE = 2


@dataclass(frozen=True)
class Uncertainty:
    """What makes the estimate of a mean loss uncertain.

    `sampling` and `kriging` are relative variances. `unevenness` is that of `CalibrationRows`, and
    `tail` is the result of `unsampled_tail`.
    """

    sampling: Array | float
    kriging: Array | float
    unevenness: Array | float
    tail: Array | float


@dataclass(frozen=True)
class ErrorInterval:
    """An interval of so many standard `deviations` around the logarithm of the mean loss.

    An uneven sample adds the weighted kriging variance. A sample cannot show the large errors that
    it has missed, so the upper end is raised by `uneven_deviations` for an uneven sample, and by
    the weighted tail.
    """

    deviations: float
    kriging_weight: float
    uneven_deviations: float = 0.0
    tail_weight: float = 0.0

    def factors(self, parts: Uncertainty) -> Array:
        """The ends of the interval as multiples of the mean loss."""
        # On a probability sample, the sampling variance already includes the errors of the process.
        variance = parts.sampling + parts.unevenness * self.kriging_weight * parts.kriging
        deviation = np.sqrt(np.minimum(variance, _LARGEST_VARIANCE))
        above = (self.deviations + self.uneven_deviations * parts.unevenness) * deviation
        return np.exp([-self.deviations * deviation, above + self.tail_weight * parts.tail])


def unsampled_tail(observed: Array, weights: Array) -> float:
    """A measure of how much the extreme values that the sample missed add to the squared error.

    The variance of the losses is smallest exactly when the sample has missed them. L-skewness shows
    a long tail even then. It is scaled by the sampling weight of the extreme rows, which is small
    if the sample is large or has a stratum for them.
    """
    # Tied values count once, because a large share of zeros does not make the tail longer.
    values, first = np.unique(observed, return_index=True)
    if len(values) < 3:
        return 0.0
    shares = weights[first] / weights[first].sum()
    ranks, centred = shares.cumsum() - shares / 2, shares * (values - shares @ values)
    skewness = abs(centred @ (6 * ranks**2 - 6 * ranks) / (centred @ (2 * ranks)))
    weights = weights / weights.sum()
    losses = weights * (observed - weights @ observed) ** 2
    return float(skewness * np.sqrt(np.average(weights, weights=losses)))
