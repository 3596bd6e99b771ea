"""Design-based estimates of means and ratios, with their variances."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from geosample.core.arrays import Array

# With fewer points, a fitted slope would make the variance look smaller than it is.
_MIN_POINTS_FOR_A_SLOPE = 20
_DIFFERENCES_TO_TRUST = 10


@dataclass(frozen=True)
class Linearized:
    """An estimate, whose sampling error is about the weighted mean of `influence`."""

    value: float
    influence: Array


@dataclass(frozen=True)
class Estimator:
    """The design of the labelled points. `weights` are shares of the area, and add up to 1.

    The other fields come from `design_sample`: the position of each point's nearest neighbour or
    -1, its inclusion probability, the share of its stratum that has labels, and for a map of
    numbers its value and the mean of the whole map.
    """

    weights: Array
    strata: Array
    neighbors: Array | None = None
    inclusion: Array | float = 0.0
    response: Array | float = 1.0
    map_values: Array | None = None
    map_mean: float = np.nan

    @cached_property
    def stratum_sizes(self) -> Array:
        return np.bincount(self.strata)

    @cached_property
    def unsampled_weights(self) -> Array:
        """The share of the area that each point represents, without its own cell."""
        return self.weights * (1 - self.inclusion * self.response)

    @property
    def uses_map_values(self) -> bool:
        return self.map_values is not None and len(self.weights) >= _MIN_POINTS_FOR_A_SLOPE

    def mean(self, values: Array, among: Array) -> Linearized:
        """The mean over the part of the area that the points marked in `among` represent."""
        share = self.weights @ among
        value = self.weights @ np.where(among, values, 0) / share
        return Linearized(value, np.where(among, values - value, 0) / share)

    def regression_mean(self, values: Array, among: Array) -> Linearized:
        """As `mean`, corrected by how far the sample's mapped values are from the map's mean."""
        plain, x = self.mean(values, among), self.map_values
        if not self.uses_map_values or x is None or self.neighbors is None:
            return plain
        paired = self.weights**2 * (self.neighbors >= 0)
        x_steps, y_steps = (v - v[self.neighbors] for v in (x, plain.influence))
        spread = paired @ x_steps**2
        slope = paired @ (x_steps * y_steps) / spread if spread else 0.0
        excess = self.weights @ x - self.map_mean
        return Linearized(plain.value - slope * excess, plain.influence - slope * x)

    def deviations(self, influence: Array) -> Array:
        """Weighted differences from the stratum's mean, or from the overall mean if alone."""
        weighted = self.weights * influence
        means = np.bincount(self.strata, weighted) / np.bincount(self.strata, self.weights)
        means[self.stratum_sizes == 1] = weighted.sum()
        return weighted - self.weights * means[self.strata]

    def variance_terms(self, influence: Array) -> Array:
        """Each point's part of an estimate's variance.

        In a stratified random sample, a point is compared with its stratum's mean. In a spread
        sample it is compared with its nearest neighbour, which shows how much its group varies.
        Missing labels undo part of the spreading.
        """
        sizes = self.stratum_sizes[self.strata]
        stratified = self.deviations(influence) ** 2 * sizes / np.maximum(sizes - 1, 1)
        if self.neighbors is None:
            return stratified
        steps = self.weights * (influence - influence[self.neighbors])
        # A few pairs of neighbours can all agree by chance, so they are trusted only in part.
        trust = min(np.count_nonzero(steps[self.neighbors >= 0]) / _DIFFERENCES_TO_TRUST, 1)
        local = stratified + trust * np.where(self.neighbors < 0, 0, steps**2 / 2 - stratified)
        return self.response * (1 - self.inclusion) * local + (1 - self.response) * stratified
