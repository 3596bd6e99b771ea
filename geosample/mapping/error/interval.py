"""The 90% interval of the map's mean loss."""

from dataclasses import dataclass

import numpy as np

from geosample.core.arrays import Array

_LARGEST_VARIANCE = 2


@dataclass(frozen=True)
class ErrorInterval:
    """An interval for the logarithm of the loss, so many standard `deviations` to each side.

    `skew` raises the upper end further: a sample more often misses the largest errors than has too
    many of them, and the more so the heavier their tail.
    """

    kriging_weight: float
    deviations: float
    skew: float

    def factors(self, sampling: Array | float, kriging: Array | float) -> Array:
        """What the loss is multiplied by at each end, given two parts of its relative variance."""
        variance = np.minimum(sampling + self.kriging_weight * kriging, _LARGEST_VARIANCE)
        reach = self.deviations * np.sqrt(variance)
        return np.exp([-reach, reach + self.skew * variance])
