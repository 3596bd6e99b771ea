"""Resampling whole blocks: their size, the draws, and the confidence interval.

A statistic is a function from each row's block and a table of counts, with a row per resample
and a column per block, to a table with a row per resample and a column per quantity.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import scipy

from geosample.core.arguments import inner_fraction, whole_number
from geosample.core.arrays import Array, batches, dense_codes, subsample
from geosample.space.grid import Blocks, squares
from geosample.space.sites import Sites
from geosample.space.units import Distance

Statistic: TypeAlias = Callable[[Array, Array], Array]

MAX_UNDEFINED = 0.1
# Effective numbers of blocks, each with the z score between neighbours that rejects it.
_SIZE_CANDIDATES = ((40, 0.0), (14, -0.5), (6, 1.3), (3, 0.0))
_ENOUGH_FOR_PERCENTILES = 5
_MAX_PERCENTILE_Z = 2.6  # In standard deviations; five of 999 resamples lie beyond it.
_MAX_JACKKNIFE = 300
_SIZING_ROWS = 5_000
_COUNTS_AT_ONCE = 2_000_000


@dataclass(frozen=True)
class Resamples:
    """`values` has a row per resample and a column per quantity.

    `edge_share` is, by quantity, the covariance across block edges as a share of the variance.
    """

    values: Array
    edge_share: Array
    cellsize: float
    block_sizes: Array
    level: float

    @property
    def undefined(self) -> Array:
        """By quantity, the share of resamples in which it is undefined."""
        return 1 - np.isfinite(self.values).mean(axis=0)

    def spread(self) -> Array:
        """By quantity: the standard error, and the low and high ends of the interval."""
        n_blocks, tail = _effective_count(self.block_sizes), (1 - self.level) / 2
        degrees_of_freedom = max(n_blocks - 1, 1)
        table = np.full((self.values.shape[1], 3), np.nan)
        for column in (self.undefined <= MAX_UNDEFINED).nonzero()[0]:
            known = self.values[np.isfinite(self.values[:, column]), column]
            # Resampling k blocks understates their variance by (k - 1) / k.
            inflation = np.sqrt((1 + 1 / degrees_of_freedom) * (1 + self.edge_share[column]))
            half_width = -inflation * scipy.special.stdtrit(degrees_of_freedom, tail)
            # Percentiles keep skew and the natural range, but few blocks give too short a tail.
            has_enough = n_blocks >= _ENOUGH_FOR_PERCENTILES
            z = min(half_width, _MAX_PERCENTILE_Z if has_enough else -scipy.special.ndtri(tail))
            ends, middle = np.quantile(known, scipy.special.ndtr([-z, z])), np.median(known)
            table[column] = inflation * known.std(), *(middle + (ends - middle) * half_width / z)
        return table


def resample(
    sites: Sites,
    rows: Array,
    statistic: Statistic,
    *,
    cellsize: Distance | None,
    n_resamples: int,
    level: float,
    seed: int,
    sized_by: Statistic | None = None,
) -> Resamples:
    """The statistic on draws, with replacement, of the blocks that contain `rows`.

    Without `cellsize`, the block size is chosen for the statistic `sized_by`, if given.
    """
    n_resamples = whole_number("n_resamples", n_resamples, 2)
    inner_fraction("level", level)
    sites.check_crs()
    xy = sites.xy[rows]
    if np.ptp(xy, axis=0).max() <= sites.neighbours.rounding:
        raise ValueError("All rows lie at one place, so there are no blocks to resample.")
    if cellsize is None:
        size = _choose_size(xy, sized_by or statistic)
    else:
        size = sites.unit.parse("cellsize", cellsize, positive=True)
    if len(_grid(xy, size)) < 2:
        raise ValueError(
            f"Cells of {sites.unit.show(size)} put all rows in one block, in data whose extent is "
            f"{sites.extent()}. Use a smaller cellsize, or leave it out."
        )
    found = _of_blocks(xy, size, statistic, n_resamples, level, seed)
    return replace(found, cellsize=sites.unit.measured(size))


def resample_runs(
    steps: Array,
    statistic: Statistic,
    *,
    n_resamples: int,
    level: float,
    seed: int,
    sized_by: Statistic,
) -> Resamples:
    """As `resample`, for runs of consecutive `steps`, of which there are at least two."""
    line = np.column_stack([dense_codes(steps)[1], np.zeros(len(steps))])
    return _of_blocks(line, _choose_size(line, sized_by), statistic, n_resamples, level, seed)


def _of_blocks(
    xy: Array, size: float, statistic: Statistic, n_resamples: int, level: float, seed: int
) -> Resamples:
    blocks = _grid(xy, size)
    draws = _draws(len(blocks), n_resamples, np.random.default_rng(seed))
    values = np.concatenate([statistic(blocks.of_row, counts) for counts in draws])
    quarters, edge_share = _grid(xy, size, parts=2), np.zeros(values.shape[1])
    if len(quarters) <= _MAX_JACKKNIFE:
        edge_share = _edge_share(quarters, _influence(quarters, statistic))
    block_sizes = np.bincount(blocks.of_row)
    return Resamples(values, edge_share, size, block_sizes, level)


def repeated(block_of: Array, counts: Array) -> Iterator[Array]:
    """For each resample, the positions of its rows, repeated as often as their block was drawn."""
    positions = np.arange(len(block_of))
    return (positions.repeat(times[block_of]) for times in counts)


def _draws(n_blocks: int, n_resamples: int, rng: np.random.Generator) -> Iterator[Array]:
    for batch in batches(n_resamples, _COUNTS_AT_ONCE // n_blocks):
        drawn = rng.integers(n_blocks, size=(batch.stop - batch.start, n_blocks))
        drawn += n_blocks * np.arange(len(drawn))[:, None]
        yield np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)


def _grid(xy: Array, size: float, parts: int = 1) -> Blocks:
    """Squares centred on the rows' extent, each cut into `parts` by `parts`."""
    low, extent = xy.min(axis=0), np.ptp(xy, axis=0)
    across = np.ceil(extent / size - 1e-9).clip(1, 1e18)
    cover = parts * int(across[0]), parts * int(across[1])
    return squares(xy, low - (across * size - extent) / 2, np.full(2, size / parts), cover=cover)


def _effective_count(block_sizes: Array) -> float:
    """The effective sample size: the equivalent number of blocks of equal size."""
    return float(block_sizes.sum() ** 2 / (block_sizes**2).sum())


def _choose_size(xy: Array, statistic: Statistic) -> float:
    """The smallest candidate size at which neighbouring blocks have uncorrelated influences."""
    for size, (_, limit) in zip(_candidate_sizes(xy), _SIZE_CANDIDATES, strict=True):
        blocks = _grid(xy, size)
        products = _products(_influence(blocks, statistic), _touching(blocks))
        if (products.sum(axis=0) <= limit * np.linalg.norm(products, axis=0)).all():
            break
    return size


def _candidate_sizes(xy: Array) -> list[float]:
    """For each candidate, the largest cell size that gives that many blocks, if possible."""
    longest = np.ptp(xy, axis=0).max()
    sample = xy[subsample(len(xy), _SIZING_ROWS, np.random.default_rng(0))]
    sample = np.concatenate([sample, [xy.min(axis=0), xy.max(axis=0)]])  # Keeps the same grid.
    sizes, n_effective = [], []
    for across in np.unique(np.geomspace(2, 1e6, 80).round()):
        block_sizes = np.bincount(_grid(sample, longest / across).of_row[:-2])
        if np.count_nonzero(block_sizes) > _MAX_JACKKNIFE:
            break
        sizes.append(longest / across)
        n_effective.append(_effective_count(block_sizes))
        if n_effective[-1] >= _SIZE_CANDIDATES[0][0]:
            break
    reached = np.maximum.accumulate(n_effective)
    return [sizes[reached.searchsorted(min(wanted, reached[-1]))] for wanted, _ in _SIZE_CANDIDATES]


def _influence(blocks: Blocks, statistic: Statistic) -> Array:
    """The jackknife influence of each block on each quantity; zero where it is undefined."""
    left_out = statistic(blocks.of_row, 1 - np.eye(len(blocks), dtype=np.intp))
    left_out = np.where(np.isfinite(left_out).all(axis=0), left_out, 0)
    rest = 1 - np.bincount(blocks.of_row)[:, None] / len(blocks.of_row)
    influence = rest * ((rest * left_out).sum(axis=0) / rest.sum() - left_out)
    return np.where(np.abs(influence) > 1e-12 * np.abs(left_out), influence, 0)


def _touching(blocks: Blocks) -> Array:
    cells = np.column_stack([blocks.grid_column, blocks.grid_row])
    return scipy.spatial.KDTree(cells).query_pairs(1.5, output_type="ndarray")


def _products(influence: Array, pairs: Array) -> Array:
    """Each pair's product, corrected for the bias caused by influences summing to zero."""
    return influence[pairs].prod(axis=1) + (influence**2).mean(axis=0) / (len(influence) - 1)


def _edge_share(quarters: Blocks, influence: Array) -> Array:
    """The covariance of touching quarters of different blocks, which resampling ignores."""
    cells = np.column_stack([quarters.grid_column, quarters.grid_row]) // 2
    block_of, pairs = np.unique(cells, axis=0, return_inverse=True)[1].ravel(), _touching(quarters)
    across = pairs[block_of[pairs[:, 0]] != block_of[pairs[:, 1]]]
    variance = np.array([(np.bincount(block_of, column) ** 2).sum() for column in influence.T])
    covariance = 2 * _products(influence, across).sum(axis=0)
    return (covariance / np.where(variance > 0, variance, np.inf)).clip(0, 1)
