"""Candidates and class areas from rasters, which are read one window at a time."""

from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.aliases import Progress
from geosample.core.arrays import Array, batches
from geosample.core.errors import argument, listing, warn
from geosample.core.parallel import progress_bar
from geosample.domain.cells import RasterDomain
from geosample.domain.drawing import exponential_keys
from geosample.domain.sampling import cells_inside
from geosample.raster.bands import Band, table_of
from geosample.raster.gaps import describe_fills, fills_met
from geosample.raster.grids import overlap
from geosample.raster.rasters import Rasters, bands_of
from geosample.raster.reading import values_at
from geosample.survey.candidates import Candidates, Reservoir
from geosample.survey.labels import are_class_codes
from geosample.survey.map_layers import ERROR, default_layer, helper_layers

_VALUES_AT_ONCE = 2**22
_CANDIDATES_AT_ONCE = 10_000
_MAX_STRATA = 10_000


def map_band(rasters: Rasters, name: Hashable = None) -> Band | None:
    """The band that is the map, or None for a stack of predictors."""
    name = default_layer(rasters.names) if name is None else name
    bands = bands_of(rasters, None if name is None else [name], argument("mapped"))
    return bands[0] if len(bands) == 1 else None


def only_map_band(rasters: Rasters, name: str) -> Band:
    if (band := map_band(rasters)) is None:
        raise ValueError(
            f"{argument(name)} must be a raster with one band, but it has the bands "
            f"{listing(rasters.names)}."
        )
    return band


def raster_candidates(
    rasters: Rasters,
    n_points: int,
    *,
    mapped: Hashable,
    has_classes: bool | None,
    within: Any,
    seed: int,
    progress: Progress,
) -> Candidates:
    """Cells where the map has data, or where all the predictors do."""
    band = map_band(rasters, mapped)
    domain = RasterDomain(rasters, rasters.crs, [band.name] if band else [], resample=True)
    if band is None or band.classes is not None:
        has_classes = band is not None

    def scan(by_class: bool) -> Reservoir | None:
        reservoir = Reservoir(n_points)
        for cells, areas, values in _cells(domain, within, progress):
            strata = values if by_class else np.zeros(len(cells))
            if has_classes is None and by_class:
                seen = np.union1d(list(reservoir.areas), pd.unique(values))
                if not are_class_codes(seen):
                    return None
            reservoir.add(cells, areas, strata, values, exponential_keys(cells, np.uint64(seed)))
        return reservoir

    # A band of numbers usually shows that it has no class codes in its first window.
    by_class = None if has_classes is False else scan(by_class=True)
    reservoir = by_class or scan(by_class=False)
    assert reservoir is not None
    if not reservoir.areas:
        where = "" if within is None else f" inside {argument('within')}"
        raise ValueError(f"The rasters have no valid cell{where}. Check their extent and CRS.")

    if caution := describe_fills(fills_met(domain.bands)):
        warn(caution)

    kept, grid = reservoir.kept(), domain.grid
    xy = grid.centres(*domain.cells(grid.whole, kept.index.to_numpy()), grid.crs)
    strata = np.zeros(len(kept), dtype=int)
    found = Candidates(xy, grid.crs, kept["weight"].to_numpy(), kept["area"].to_numpy(), strata)
    if band and by_class:
        found.strata, found.classes = pd.factorize(class_labels(band, kept["value"].to_numpy()))
    elif band:
        found.values, found.mean_value = kept["value"].to_numpy(), reservoir.mean_value
    names = helper_layers(rasters.names, band.name) if band else rasters.names
    if names:
        table = _values_at(bands_of(rasters, names), found, progress)
        if band and ERROR in table:
            found.expected_error = table[ERROR].to_numpy(dtype=float)
        else:
            found.predictors = table
    return found


def class_labels(band: Band, codes: Array) -> pd.Index:
    """The band's class names for the codes, or else the codes themselves."""
    return pd.Index(codes.astype(np.int64) if band.classes is None else list(band.column(codes)))


def class_areas(band: Band, progress: Progress) -> pd.Series:
    """The km² that each code of a band covers."""
    rasters = Rasters(band)  # type: ignore[arg-type]
    totals: Counter[float] = Counter()
    for _, areas, values in _cells(RasterDomain(rasters, rasters.crs), None, progress):
        codes, found = pd.factorize(values)
        totals.update(dict(zip(found.tolist(), np.bincount(codes, areas), strict=True)))
        if len(totals) > _MAX_STRATA or (found % 1).any():
            raise ValueError(
                f"{argument('areas')} must be a raster of strata, but band {band.name!r} has "
                "continuous values. Classify it as it was classified to draw the sample."
            )
    return pd.Series(totals, dtype=float)


def _cells(
    domain: RasterDomain, within: Any, progress: Progress
) -> Iterator[tuple[Array, Array, Array]]:
    """The flat numbers of the valid cells, their km², and their values in the first band."""
    grid = domain.grid
    extent, is_inside = (grid.whole, None) if within is None else cells_inside(within, grid)
    windows = domain.written([part for w in domain.parts() if (part := overlap(w, extent))])
    with progress_bar(progress, unit="tile", total=len(windows)) as bar:
        for window in windows:
            areas = None
            for positions, numbers, _ in domain.numbers_in(
                window, _VALUES_AT_ONCE // len(domain.bands)
            ):
                rows, columns = domain.cells(window, positions)
                kept = slice(None) if is_inside is None else is_inside(rows, columns)
                if len(cells := (rows.astype(np.int64) * grid.shape[1] + columns)[kept]):
                    areas = grid.window_areas_km2(window).ravel() if areas is None else areas
                    yield cells, areas[positions[kept]], numbers[0][kept]
            bar.update()


def _values_at(bands: list[Band], candidates: Candidates, progress: Progress) -> pd.DataFrame:
    parts = list(batches(len(candidates), _CANDIDATES_AT_ONCE))
    numbers = np.empty((len(bands), len(candidates)))
    with progress_bar(progress, unit="part", total=len(parts)) as bar:
        for part in parts:
            numbers[:, part] = values_at(bands, candidates.xy[part], candidates.crs)[0]
            bar.update()
    return table_of(bands, numbers)
