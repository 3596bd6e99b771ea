"""The posterior of a Gaussian process in a form cheap enough for millions of cells."""

from collections.abc import Callable

import numpy as np
import scipy

from geosample.core.arrays import Array, batches, subsample
from geosample.core.parallel import in_threads
from geosample.mapping.error.kriging import GaussianProcess, Posterior
from geosample.space.products import squares_of

_KNOTS = 256
_GRID_NODES = 40_000
_RIDGE = 1e-4
# Batches that stay in the processor's cache.
_CELLS_PER_PRODUCT = 512
_CELLS_AT_ONCE = 16_384
_PAIRS_PER_JOB = 200_000


class LowRankPosterior:
    """A regression of the exact posterior, at a sample of the domain, on a few hundred terms.

    The spatial fields depend on location alone, so they are kriged once onto a grid and
    interpolated. Radial basis functions approximate the part in the features. The regression's
    error in the mean is added to the variance.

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
        n_threads: int | None = None,
    ) -> None:
        self._axes = _grid_axes(xy)
        nodes = np.stack(np.meshgrid(*self._axes, indexing="ij"), axis=-1).reshape(-1, 2)
        fields = _spatial_terms(process, nodes, locate, n_threads)
        self._relevance = process.kernel.relevance
        knots = features[subsample(len(features), _KNOTS, rng)] * self._relevance
        lifted = [-2 * knots.T, np.ones(len(knots)), 1 + (knots**2).sum(axis=1)]
        self._knots = np.vstack(lifted).astype(np.float32)

        parts = [np.ones((len(xy), 1)), features, self._interpolated(fields.T, xy).T]
        terms = np.hstack([*parts, _radial_terms(self._lifted(features)[: len(xy)], self._knots)])
        wanted = np.column_stack([exact.mean, np.log(exact.variance)])
        gram = terms.T @ terms + _RIDGE * np.eye(terms.shape[1])
        weights = np.linalg.solve(gram, terms.T @ wanted)
        constant, self._slopes, of_fields, radial = np.split(
            weights, np.cumsum([part.shape[1] for part in parts])
        )
        self._grid = np.ascontiguousarray((constant + fields @ of_fields).T)
        self._radial_weights = np.asfortranarray(radial, np.float32)
        self._missed = float(((terms @ weights - wanted)[:, :-1] ** 2).mean())
        self._log_variance_range = wanted[:, -1].min(), wanted[:, -1].max()

    def posterior(self, features: Array, xy: Array) -> Posterior:
        values = np.empty((len(self._grid), len(xy)))
        for rows in batches(len(xy), _CELLS_AT_ONCE):
            own = features[rows]
            lifted = self._lifted(own).reshape(-1, _CELLS_PER_PRODUCT, len(self._knots))
            radial = np.vstack(
                [_radial_terms(cells, self._knots) @ self._radial_weights for cells in lifted]
            )
            values[:, rows] = self._interpolated(self._grid, xy[rows])
            values[:, rows] += (own @ self._slopes + radial[: len(own)]).T
        variance = np.exp(values[-1].clip(*self._log_variance_range))
        return Posterior(values[:-1].T, variance + self._missed, features)

    def _interpolated(self, fields: Array, xy: Array) -> Array:
        """Bilinear, for a row of `fields` over the nodes. SciPy's takes several times as long."""
        x, y = (
            ((values - axis[0]) / (axis[1] - axis[0])).clip(0, len(axis) - 1 - 1e-9)
            for values, axis in zip(xy.T, self._axes, strict=True)
        )
        column, row, n_rows = x.astype(np.intp), y.astype(np.intp), len(self._axes[1])
        node, x, y = column * n_rows + row, x - column, y - row
        a, b, c, d = (fields.take(node + step, axis=1) for step in (0, 1, n_rows, n_rows + 1))
        west, east = a + y * (b - a), c + y * (d - c)
        return west + x * (east - west)

    def _lifted(self, features: Array) -> Array:
        """Rows whose product with the knots is one plus their squared distance.

        They are padded to whole products, so that a cell is rounded alike wherever it comes.
        """
        scaled, n_padding = features * self._relevance, -len(features) % _CELLS_PER_PRODUCT
        lifted = np.zeros((len(scaled) + n_padding, len(self._knots)), np.float32)
        lifted[: len(scaled), :-2], lifted[: len(scaled), -2] = scaled, squares_of(scaled)
        lifted[:, -1] = 1
        return lifted


def _radial_terms(lifted: Array, knots: Array) -> Array:
    terms = lifted @ knots
    return np.divide(1, terms, out=terms)


def _grid_axes(xy: Array) -> list[Array]:
    """Square cells over the sample's bounds, and one cell beyond."""
    sides = np.ptp(xy, axis=0)
    step = max(np.sqrt(sides.prod() / _GRID_NODES), 10 * sides.max() / _GRID_NODES) or 1.0
    return [
        low + step * np.arange(-1, side // step + 3)
        for low, side in zip(xy.min(axis=0), sides, strict=True)
    ]


def _spatial_terms(
    process: GaussianProcess, xy: Array, locate: Callable[[Array], Array], n_threads: int | None
) -> Array:
    """The fields' part of the mean; and for the variance, how near the data is, and how dense."""
    locations = locate(xy)
    # The corners of a world map's grid are nowhere on Earth.
    if not (is_real := np.isfinite(locations).all(axis=1)).all():
        locations = locations[is_real][scipy.spatial.KDTree(xy[is_real]).query(xy)[1]]
    weights = process.dual_weights.astype(np.float32)

    def terms_of(rows: slice) -> Array:
        lags = scipy.spatial.distance.cdist(locations[rows], process.points.location).astype(
            np.float32
        )
        long, short = process.kernel.in_space(lags)
        nearest = np.column_stack(process.kernel.in_space(lags.min(axis=1))) / process.kernel.sills
        density = np.column_stack([long.sum(axis=1), short.sum(axis=1)]) / process.kernel.sills
        mean = (long + short) @ weights
        return np.hstack([mean, nearest, nearest**4, np.log1p(density)])

    parts = list(batches(len(xy), _PAIRS_PER_JOB // len(process.points)))
    return np.vstack(list(in_threads(terms_of, parts, n_threads)))
