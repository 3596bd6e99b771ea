"""The change between two maps of the same places."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
import pandas as pd

from geosample.core.aliases import FilePath, Progress
from geosample.core.arrays import Array
from geosample.core.errors import listing
from geosample.domain.base import Chunk, Domain
from geosample.domain.cells import RasterDomain
from geosample.domain.points import PointDomain
from geosample.mapping.applying import Output, apply
from geosample.mapping.change_result import MapChange, change_layers
from geosample.mapping.map import Map
from geosample.mapping.surface import PointSurface
from geosample.models.classes import positive_position
from geosample.raster.bands import Band
from geosample.raster.rasters import RasterLike, Rasters, as_rasters, bands_of
from geosample.raster.reading import user_column

_SIDES = ("before", "after")


def map_change(
    before: Map | RasterLike,
    after: Map | RasterLike,
    *,
    out: FilePath | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
    progress: Progress = "auto",
) -> MapChange:
    """Compare the predictions of two maps, such as those of one model for two years.

    Only places that have a value in both maps are compared. The areas are mapped areas: an error
    in either map can appear as change. Make both maps with one `MapModel`, so that the model and
    its threshold are the same.

    Parameters
    ----------
    before, after : Map or rasters
        Two maps on the same grid or the same points. A raster, such as a saved map, must have a
        band named "prediction" or only one band. `Rasters` can declare that it holds classes.
    out, overwrite, n_jobs, progress
        As in `MapModel.predict`.

    Returns
    -------
    MapChange

    See Also
    --------
    MapModel.predict : Maps another year with the same model.
    assess_map : Estimates the true area of change from a probability sample.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> land = gs.datasets.make_landscape(resolution=30)
    >>> study = {"target": "forest", "features": ["rainfall"], "layers": "prediction"}
    >>> fitted = gs.fit_map(GaussianNB(), land.sample(100), land.grid, **study)
    >>> drier = land.grid.assign(rainfall=land.grid["rainfall"] - 200)
    >>> change = gs.map_change(fitted.predict(land.grid), fitted.predict(drier))
    >>> change.summary()["change"].tolist()
    ['absent', 'gained', 'lost', 'kept']
    """
    given = dict(zip(_SIDES, (before, after), strict=True))
    maps = [side for side in given.values() if isinstance(side, Map)]
    if any("prediction" not in side.layers for side in maps):
        raise ValueError("map_change needs the layer 'prediction' in both maps.")
    on_points = any(isinstance(side._surface, PointSurface) for side in maps)
    domain, described = _open_points(given) if on_points else _open_rasters(given)
    classes = _common_classes(*described)
    positive = _positive_class(maps, classes)
    has_applicability = all(side.has_applicability for side in described)
    subject = str(maps[0]._state.learner.target) if maps else "prediction"
    is_range = any(side._state.has_background for side in maps)
    layers, counted = change_layers(subject, classes, positive, has_applicability, is_range)
    compute = _Comparer(described, classes, positive, has_applicability)
    output = Output(out, overwrite, n_jobs, progress)
    surface = apply(domain, layers, compute, output, counted=counted)
    thresholds = {side.threshold for side in maps}
    results = {name: side for name, side in given.items() if isinstance(side, Map)}
    return MapChange(surface, subject, classes, positive, is_range, len(thresholds) > 1, results)


@dataclass(frozen=True)
class _Side:
    """One of the two maps. Its `classes` are stored as `codes`."""

    name: str
    classes: pd.Index | None
    codes: Array | None
    has_applicability: bool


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


def _open_rasters(given: dict[str, Any]) -> tuple[Domain, list[_Side]]:
    bands, sides, grids = [], [], []
    for name, side in given.items():
        rasters = as_rasters(side)
        if "prediction" not in rasters.names and len(rasters.names) > 1:
            raise ValueError(
                f"{name} must have one band, or a band named 'prediction'. It has "
                f"{listing(rasters.names)}."
            )
        (band,) = bands_of(rasters, ["prediction"] if len(rasters.names) > 1 else None)
        bands.append(replace(band, name=name, classes=None))
        grids.append(band.source.grid)
        if has_applicability := "applicable" in rasters.names:
            (applicable,) = bands_of(rasters, ["applicable"])
            bands.append(replace(applicable, name=f"applicable {name}", classes=None))
        classes, codes = _classes_of(name, side, band)
        sides.append(_Side(name, classes, codes, has_applicability))
    if not grids[0].matches(grids[1]):
        raise ValueError(
            f"The maps are on different grids: before has {grids[0]}, and after has {grids[1]}. "
            "Predict both on one grid."
        )
    rasters = Rasters(cast(Any, bands))
    return _CellsByArea(RasterDomain(rasters, rasters.crs)), sides


def _classes_of(name: str, side: Any, band: Band) -> tuple[pd.Index | None, Array | None]:
    """A map's classes, and the codes that its raster stores them as."""
    if isinstance(side, Map):
        layer = side._surface.layers["prediction"]
        return layer.classes, layer.codes
    if band.is_boolean:
        return pd.Index([False, True]), np.arange(2)
    if band.classes is None:
        return None, None
    # Bare codes have no list of classes, so the raster is scanned for them.
    found = () if band.classes else pd.Categorical(user_column(band, np.empty(0))).categories
    named = band.classes or {code: code for code in found}
    return pd.Index(list(named.values())), np.array(list(named))


def _open_points(given: dict[str, Any]) -> tuple[Domain, list[_Side]]:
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
        classes = surface.layers["prediction"].classes
        codes = None if classes is None else np.arange(len(classes))
        sides.append(_Side(name, classes, codes, has_applicability))
    table = ours.frame(columns)
    table.loc[table[list(given)].isna().to_numpy().any(axis=1), list(columns)] = np.nan
    return PointDomain(table, None, list(columns), "the maps"), sides


def _common_classes(before: _Side, after: _Side) -> pd.Index | None:
    if before.classes is None and after.classes is None:
        return None
    if before.classes is None or after.classes is None:
        raise ValueError(
            "One map has classes and the other has numbers. If a raster holds classes, declare "
            "them with gs.Rasters(..., categorical=...)."
        )
    if not before.classes.isin(after.classes).any():
        raise ValueError(
            f"The maps have no class in common: before has {listing(before.classes)}, and after "
            f"has {listing(after.classes)}."
        )
    return before.classes.append(after.classes).unique()


def _positive_class(maps: list[Map], classes: pd.Index | None) -> int | None:
    """The position of the class whose range is kept, lost or gained, if there are two."""
    if classes is None or len(classes) != 2:
        return None
    fitted = [side._state.fitted for side in maps]
    chosen = [
        f.classes[f.positive] for f in fitted if f.classes is not None and f.positive is not None
    ]
    return positive_position(classes, chosen[0] if chosen else None)


@dataclass(frozen=True)
class _Comparer:
    sides: list[_Side]
    classes: pd.Index | None
    positive: int | None
    has_applicability: bool

    def __call__(self, chunk: Chunk) -> dict[str, Array]:
        before, after = (self._values(chunk, side) for side in self.sides)
        inside = np.ones(len(chunk), dtype=bool)
        if self.has_applicability:
            inside = (chunk.table[[f"applicable {name}" for name in _SIDES]].to_numpy() == 1).all(
                axis=1
            )
        values = {"applicable": inside.astype(np.float32)}
        if self.classes is None:
            size = np.abs(after - before)
            values |= {"change": after - before, "before": before, "after": after}
            return values | {"size": size, "size outside": size * ~inside}
        pairs = before * len(self.classes) + after
        change = np.where(before == after, 0, after + 1)
        if self.positive is not None:
            change = 2 * (before == self.positive) + (after == self.positive)
        return values | {"change": change, "transition": pairs, "pair": 2 * pairs + ~inside}

    def _values(self, chunk: Chunk, side: _Side) -> Array:
        """Numbers, or positions in the common classes."""
        stored = chunk.table[side.name].to_numpy(dtype=float)
        if self.classes is None or side.classes is None or side.codes is None:
            return stored
        own = pd.Index(side.codes.astype(float)).get_indexer(stored)
        if (own < 0).any():
            raise ValueError(
                f"{side.name} has the values {listing(np.unique(stored[own < 0]))}, which are not "
                f"among its classes {listing(side.classes)}."
            )
        return self.classes.get_indexer(side.classes)[own]
