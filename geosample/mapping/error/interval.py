"""The 90% interval of the map's mean loss."""

from dataclasses import dataclass

import numpy as np

from geosample.core.arrays import Array

_LARGEST_VARIANCE = 2


@dataclass(frozen=True)
class ErrorInterval:
    """It reaches so many standard deviations `below` and `above` the logarithm of the loss."""

    kriging_weight: float
    below: float
    above: float

    def factors(self, sampling: Array | float, kriging: Array | float) -> Array:
        """What the loss is multiplied by at each end, given two parts of its relative variance."""
        variance = np.minimum(sampling + self.kriging_weight * kriging, _LARGEST_VARIANCE)
        return np.exp(np.multiply.outer([-self.below, self.above], np.sqrt(variance)))
