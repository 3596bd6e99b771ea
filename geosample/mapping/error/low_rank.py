"""The posterior of a Gaussian process in a form cheap enough for millions of cells."""

from collections.abc import Callable

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from geosample.core.arrays import Array, batches, subsample
from geosample.mapping.error.kriging import GaussianProcess, Posterior

_KNOTS = 256
_GRID_NODES = 40_000
_RIDGE = 1e-4
# Batches that stay in the processor's cache.
_CELLS_AT_ONCE = 256
_PAIRS_AT_ONCE = 50_000


class LowRankPosterior:
    """A regression of the exact posterior, at a sample of the domain, on a few hundred terms.

    The spatial fields depend on location alone, so they are kriged once onto a grid and
    interpolated. Radial basis functions stand for the part in the features. What the regression
    misses of the mean is added to the variance.

    `features`, `xy` and `exact` describe the sample. `locate` turns `xy` into the process's
    locations.
    """

    def __init__(
        self,
        process: GaussianProcess,
        features: Array,
        xy: Array,
        exact: Posterior,
        locate: Callable[[Array], Array],
        rng: np.random.Generator,
    ) -> None:
        from scipy.interpolate import RegularGridInterpolator

        axes = _grid_axes(xy)
        nodes = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1)
        fields = _spatial_terms(process, nodes.reshape(-1, 2), locate)
        self._grid = RegularGridInterpolator(axes, fields.reshape(*nodes.shape[:2], -1))
        self._corners = nodes[0, 0], nodes[-1, -1]
        self._relevance = process.kernel.relevance
        knots = features[subsample(len(features), _KNOTS, rng)] * self._relevance
        self._knots = np.vstack([-2 * knots.T, np.ones(len(knots)), 1 + (knots**2).sum(axis=1)])

        plain = self._plain_terms(features, xy)
        terms = np.hstack([plain, self._radial_terms(self._lifted(features))])
        wanted = np.column_stack([exact.mean, np.log(exact.variance)])
        gram = terms.T @ terms + _RIDGE * np.eye(terms.shape[1])
        weights = np.linalg.solve(gram, terms.T @ wanted)
        self._plain_weights, self._radial_weights = np.split(weights, [plain.shape[1]])
        self._missed = float(((terms @ weights - wanted)[:, :-1] ** 2).mean())
        self._log_variance_range = wanted[:, -1].min(), wanted[:, -1].max()

    def posterior(self, features: Array, xy: Array) -> Posterior:
        values = self._plain_terms(features, xy) @ self._plain_weights
        lifted = self._lifted(features)
        for rows in batches(len(lifted), _CELLS_AT_ONCE):
            values[rows] += self._radial_terms(lifted[rows]) @ self._radial_weights
        variance = np.exp(values[:, -1].clip(*self._log_variance_range))
        return Posterior(values[:, :-1], variance + self._missed)

    def _plain_terms(self, features: Array, xy: Array) -> Array:
        return np.column_stack([np.ones(len(xy)), features, self._grid(xy.clip(*self._corners))])

    def _lifted(self, features: Array) -> Array:
        """Rows whose product with the knots is one plus their squared distance."""
        scaled = features * self._relevance
        return np.column_stack([scaled, (scaled**2).sum(axis=1), np.ones(len(scaled))])

    def _radial_terms(self, lifted: Array) -> Array:
        terms = lifted @ self._knots
        return np.reciprocal(terms, out=terms)


def _grid_axes(xy: Array) -> list[Array]:
    """Square cells over the sample's bounds, and one cell beyond."""
    sides = np.ptp(xy, axis=0)
    step = max(np.sqrt(sides.prod() / _GRID_NODES), 10 * sides.max() / _GRID_NODES) or 1.0
    return [
        low + step * np.arange(-1, side // step + 3)
        for low, side in zip(xy.min(axis=0), sides, strict=True)
    ]


def _spatial_terms(process: GaussianProcess, xy: Array, locate: Callable[[Array], Array]) -> Array:
    """The fields' part of the mean; and for the variance, how near the data is, and how dense."""
    locations = locate(xy)
    # The corners of a world map's grid are nowhere on Earth.
    if not (is_real := np.isfinite(locations).all(axis=1)).all():
        locations = locations[is_real][KDTree(xy[is_real]).query(xy)[1]]
    parts = []
    for rows in batches(len(xy), _PAIRS_AT_ONCE // len(process.points)):
        long, short = process.kernel.in_space(cdist(locations[rows], process.points.location))
        nearest = np.column_stack([long.max(axis=1), short.max(axis=1)]) / process.kernel.sills
        density = np.column_stack([long.sum(axis=1), short.sum(axis=1)]) / process.kernel.sills
        mean = (long + short) @ process.dual_weights
        parts.append(np.hstack([mean, nearest, nearest**4, np.log1p(density)]))
    return np.vstack(parts)
