"""One pass over a map, which sums its prediction by zone and draws a sample of each zone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
import shapely

from geosample.core.aliases import Progress
from geosample.core.arrays import Array
from geosample.core.parallel import run_jobs
from geosample.domain.cells import RasterDomain
from geosample.mapping.zones.checks import footprints_on
from geosample.raster.coverage import Footprints
from geosample.raster.grids import Window
from geosample.raster.reading import read_window
from geosample.space.sites import Sites

_SAMPLED_PLACES, _FEWEST_PER_ZONE = 200_000, 64
_COMBINED_PLACES = 10_000


class Members(NamedTuple):
    """Places in zones: a cell's flat number or a point's position, and the area in the zone.

    Taking the rows whose `key` is below some value gives a random sample.
    """

    zone: Array
    place: Array
    area: Array
    key: Array

    def where(self, rows: Array | slice) -> Self:
        return type(self)(*(values[rows] for values in self))


@dataclass(frozen=True)
class ZoneSums:
    """By zone: the number of mapped places, their area and squared areas, and the `totals`.

    These are the area times the prediction, or the area of each class. `mapped_share` is how much
    of a zone has a prediction. `sample` has every place of a small zone.
    """

    counts: Array
    areas: Array
    squared_areas: Array
    totals: Array
    mapped_share: Array
    sample: Members

    def combined(self) -> Self:
        """The sums of all zones as one zone, whose places are all sampled at the same rate."""
        rate = min(_COMBINED_PLACES / self.counts.sum(), _sampling_rates(self.counts).min())
        sample = self.sample.where(self.sample.key <= rate)
        return type(self)(
            self.counts.sum(keepdims=True),
            self.areas.sum(keepdims=True),
            self.squared_areas.sum(keepdims=True),
            self.totals.sum(axis=0, keepdims=True),
            self.mapped_share.min(keepdims=True),
            sample._replace(zone=np.zeros_like(sample.zone)),
        )


class _Batch(NamedTuple):
    """The `sums` for some `zones`: counts, covered cells, areas, squared areas and totals."""

    zones: Array
    sums: Array
    sample: Members = Members(*np.empty((4, 0), dtype=int))


def sum_cells(
    cells: RasterDomain,
    codes: Array | None,
    zones: Sites | None,
    n_jobs: int | None,
    progress: Progress,
    *,
    with_sample: bool = False,
) -> ZoneSums:
    """`cells` has the prediction as its only band, with classes as `codes`."""
    footprints = None if zones is None else footprints_on(cells.grid, zones)
    n_zones = 1 if zones is None else len(zones)
    tiles = run_jobs(
        _sum_tile,
        (cells, codes, footprints, n_zones, with_sample),
        cells.written(cells.parts()),
        n_jobs=n_jobs,
        progress=progress,
        unit="tile",
        prefer_threads=True,
        result_bytes=32 * _SAMPLED_PLACES,
    )
    batches = (batch for tile in tiles for batch in tile)
    sizes = None if footprints is None else footprints.sizes
    return _combine(batches, n_zones, 1 if codes is None else len(codes), sizes)


def sum_points(
    points: Sites, values: Array, n_classes: int | None, zones: Sites | None
) -> ZoneSums:
    """`values` are predictions or class positions. Zones share the points on their border."""
    places = np.flatnonzero(~np.isnan(values))
    zone, shares = np.zeros(len(places), dtype=int), np.ones(len(places))
    if zones is not None:
        shapes, centres = shapely.make_valid(zones.shapes), shapely.points(points.xy[places])
        zone, found = shapely.STRtree(centres).query(shapes, "intersects")
        shapely.prepare(shapes)
        on_border = ~shapely.contains_properly(shapes[zone], centres[found])
        n_borders = np.bincount(found[on_border], minlength=len(places))[found]
        places, shares = places[found], np.where(on_border, 1 / n_borders.clip(1), 1)
    n_zones = 1 if zones is None else len(zones)
    batch = _sum(zone, shares, shares, values[places], n_classes)
    batch = batch._replace(sample=_sample(zone, places, shares, n_zones))
    return _combine([batch], n_zones, n_classes or 1, None)


def _sum_tile(
    shared: tuple[RasterDomain, Array | None, Footprints | None, int, bool], window: Window
) -> list[_Batch]:
    cells, codes, footprints, n_zones, with_sample = shared
    (top, left), width = (side.start for side in window), window[1].stop - window[1].start
    batches, tile = [], None
    for zone, rows, columns, shares in _cells_by_zone(footprints, window):
        if tile is None:  # A tile outside all zones is never read.
            tile = read_window(cells.bands, window)[0][0], cells.grid.window_areas_km2(window)
        within = (rows - top) * width + (columns - left)
        if not (is_mapped := ~np.isnan(values := tile[0][within])).all():
            zone, rows, columns, shares, within, values = (
                column[is_mapped] for column in (zone, rows, columns, shares, within, values)
            )
        if codes is not None:
            values = pd.Index(codes).get_indexer(values.astype(float))
        areas = shares * tile[1].ravel()[within]
        batch = _sum(zone, shares, areas, values, None if codes is None else len(codes))
        if with_sample:
            places = rows * cells.grid.shape[1] + columns
            batch = batch._replace(sample=_sample(zone, places, areas, n_zones))
        batches.append(batch)
    return batches


def _cells_by_zone(
    footprints: Footprints | None, window: Window
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """The zone, row, column and covered share of the cells in a window."""
    if footprints is None:
        rows, columns = np.mgrid[window].reshape(2, -1)
        yield np.zeros(len(rows), dtype=int), rows, columns, np.ones(len(rows))
        return
    for parts, rows, columns, shares in footprints.covered([window]):
        yield footprints.owners[parts], rows, columns, shares


def _sum(zone: Array, shares: Array, areas: Array, values: Array, n_classes: int | None) -> _Batch:
    # A zone's places come in long runs, and summing a run is much faster than binning each place.
    starts = np.flatnonzero(np.diff(zone, prepend=-1))
    lengths = np.diff(starts, append=len(zone))
    present, local = np.unique(zone[starts], return_inverse=True)

    def by_zone(column: Array) -> Array:
        return np.bincount(local, np.add.reduceat(column, starts, dtype=float))

    if n_classes is None:
        totals = by_zone(areas * values)
    else:
        pairs = (local * n_classes).repeat(lengths) + values.astype(int)
        totals = np.bincount(pairs, areas, len(present) * n_classes).reshape(-1, n_classes)
    sums = np.bincount(local, lengths), by_zone(shares), by_zone(areas), by_zone(areas * areas)
    return _Batch(present, np.column_stack([*sums, totals]))


def _sample(zone: Array, places: Array, areas: Array, n_zones: int) -> Members:
    # A key depends on the place alone, so the sample is the same for any tiles and workers.
    keys = pd.util.hash_array(places.astype(np.int64)) / 2.0**64
    return _thinned(Members(zone, places, areas, keys), np.bincount(zone, minlength=n_zones))


def _sampling_rates(counts: Array) -> Array:
    """The rates that give about equally many places from each zone."""
    return max(_SAMPLED_PLACES / len(counts), _FEWEST_PER_ZONE) / counts.clip(1)


def _thinned(members: Members, counts: Array) -> Members:
    """The members in the sample, given the `counts` that are known so far."""
    return members.where(np.flatnonzero(members.key <= _sampling_rates(counts)[members.zone]))


def _combine(
    batches: Iterable[_Batch], n_zones: int, n_totals: int, sizes: Array | None
) -> ZoneSums:
    sums, samples = np.zeros((n_zones, 4 + n_totals)), []
    for batch in batches:
        sums[batch.zones] += batch.sums
        samples.append(_thinned(batch.sample, sums[:, 0]))
    counts, covered, areas, squared_areas = sums[:, :4].T
    if not counts.any():
        raise ValueError("The zones do not overlap the mapped area. Check the CRS of the zones.")
    sample = _thinned(Members(*map(np.concatenate, zip(*samples, strict=True))), counts)
    mapped_share = np.sign(counts) if sizes is None else covered / sizes
    return ZoneSums(counts, areas, squared_areas, sums[:, 4:], mapped_share, sample)
