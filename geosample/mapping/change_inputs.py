"""Opening two maps as one domain, to compare them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.columns import MAX_CLASS_CODES
from geosample.core.errors import argument, listing
from geosample.domain.base import Chunk, Domain
from geosample.domain.cells import RasterDomain
from geosample.domain.points import PointDomain
from geosample.mapping.map import Map
from geosample.mapping.surface import PointSurface
from geosample.raster.bands import Band
from geosample.raster.grids import Grid
from geosample.raster.rasters import Rasters, as_rasters, bands_of
from geosample.raster.reading import user_column

_SAMPLED_CELLS = 2_000


@dataclass(frozen=True)
class Side:
    """One of the two maps. Its `classes` are stored as `codes`. Only our own maps have `tags`."""

    name: str
    classes: pd.Index | None
    codes: Array | None
    has_applicability: bool
    tags: Mapping[str, str]


class _CellsByArea(Domain):
    """Raster cells whose `areas` are ground areas in km²."""

    def __init__(self, cells: RasterDomain) -> None:
        self._cells = cells

    @property
    def places(self) -> Domain:
        return self._cells

    def parts(self) -> Sequence[Any]:
        return self._cells.parts()

    def read(self, part: Any) -> Chunk:
        return self._with_areas(part, self._cells.read(part))

    def pieces(self, part: Any, size: int) -> Iterator[Chunk]:
        return (self._with_areas(part, chunk) for chunk in self._cells.pieces(part, size))

    def sample(self, n: int, rng: np.random.Generator) -> Chunk:
        return self._cells.sample(n, rng)

    def _with_areas(self, part: Any, chunk: Chunk) -> Chunk:
        areas = self._cells.grid.window_areas_km2(part).ravel()
        return replace(chunk, areas=areas[chunk.positions])


def check_layers(layers: Collection[str]) -> None:
    if "prediction" not in layers:
        raise ValueError(
            f"A comparison of maps needs the layer 'prediction'. Add it to {argument('layers')}."
        )


def compared_band(rasters: Rasters, name: str) -> Band:
    """The only band, or else the one named "prediction"."""
    return bands_of(rasters, ["prediction"] if len(rasters.names) > 1 else None, name)[0]


def check_grids(grids: Mapping[str, Grid]) -> None:
    """`grids` has the grids of the two maps, by name."""
    (first, ours), (second, theirs) = grids.items()
    if not ours.matches(theirs):
        raise ValueError(
            f"The maps are on different grids: {first} has {ours}, and {second} has {theirs}. "
            "Make both maps on one grid."
        )


def common_classes(classes: Mapping[str, pd.Index | None], fix: str) -> pd.Index | None:
    """The classes of two maps together. `classes` has each map's own by name, or None.

    `fix` is the advice if only one of them has classes.
    """
    (first, ours), (second, theirs) = classes.items()
    if ours is None and theirs is None:
        return None
    if ours is None or theirs is None:
        with_classes, without = (second, first) if ours is None else (first, second)
        raise ValueError(
            f"The maps cannot be compared: {with_classes} has classes, but {without} has numbers. "
            f"{fix}."
        )
    if not ours.isin(theirs).any():
        raise ValueError(
            f"The maps have no class in common: {first} has {listing(ours)}, and {second} has "
            f"{listing(theirs)}."
        )
    return ours.append(theirs).unique()


def open_rasters(given: dict[str, Any]) -> tuple[Domain, list[Side]]:
    bands, sides, grids = [], [], {}
    for name, side in given.items():
        rasters = as_rasters(side)
        band = compared_band(rasters, name)
        bands.append(replace(band, name=name, classes=None))
        grids[name] = band.source.grid
        if has_applicability := "applicable" in rasters.names:
            (applicable,) = bands_of(rasters, ["applicable"])
            bands.append(replace(applicable, name=f"applicable {name}", classes=None))
        layer = side._surface.layers["prediction"] if isinstance(side, Map) else None
        if layer is None:
            sides.append(Side(name, *classes_of(band), has_applicability, band.map_tags))
        else:
            sides.append(Side(name, layer.classes, layer.codes, has_applicability, layer.tags))
    check_grids(grids)
    if not any(side.classes is None and side.tags for side in sides):  # Unless one is a quantity.
        for at, band in enumerate(band for band in bands if band.name in given):
            if sides[at].classes is None and _has_class_codes(band):
                classes, codes = classes_of(replace(band, classes={}))
                sides[at] = replace(sides[at], classes=classes, codes=codes)
    rasters = Rasters(cast(Any, bands))
    return _CellsByArea(RasterDomain(rasters, rasters.crs)), sides


def _has_class_codes(band: Band) -> bool:
    """Whether a band has a few whole numbers, whose differences would mean nothing."""
    if band.dtype.kind not in "iu" or (band.scale, band.offset) != (1, 0):
        return False
    return bool(sampled_values(band).nunique() <= MAX_CLASS_CODES)


def sampled_values(band: Band) -> pd.Series:
    cells = RasterDomain(Rasters(cast(Any, band)), band.source.grid.crs)
    return cells.sample(_SAMPLED_CELLS, np.random.default_rng(0)).table[band.name]


def classes_of(band: Band) -> tuple[pd.Index | None, Array | None]:
    """A band's classes, and the codes that it stores them as."""
    if band.is_boolean:
        return pd.Index([False, True]), np.arange(2)
    if band.classes is None:
        return None, None
    # Bare codes have no list of classes, so the raster is scanned for them.
    found = () if band.classes else pd.Categorical(user_column(band, np.empty(0))).categories
    named = band.classes or {code: code for code in found}
    return pd.Index(list(named.values())), np.array(list(named))


def open_points(given: dict[str, Any]) -> tuple[Domain, list[Side]]:
    surfaces = [getattr(side, "_surface", None) for side in given.values()]
    first, second = surfaces
    if not (isinstance(first, PointSurface) and isinstance(second, PointSurface)):
        raise ValueError(
            "One map is on points and the other on rasters. Predict both on one domain."
        )
    ours, theirs = first.sites, second.sites
    if ours.crs != theirs.crs or not np.array_equal(ours.xy, theirs.xy):
        raise ValueError(
            "The maps are on different points. Predict both on the same rows, in order."
        )
    columns, sides = {}, []
    for name, surface in zip(given, (first, second), strict=True):
        columns[name] = surface.drawn("prediction")
        if has_applicability := "applicable" in surface.layers:
            columns[f"applicable {name}"] = surface.drawn("applicable")
        layer = surface.layers["prediction"]
        codes = None if layer.classes is None else np.arange(len(layer.classes))
        sides.append(Side(name, layer.classes, codes, has_applicability, layer.tags))
    table = ours.frame(columns)
    table.loc[table[list(given)].isna().to_numpy().any(axis=1), list(columns)] = np.nan
    return PointDomain(table, None, list(columns), "the maps"), sides
