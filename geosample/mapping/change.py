"""The change between two maps of the same places."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from geosample.core.aliases import FilePath, Progress
from geosample.core.arrays import Array
from geosample.core.errors import listing
from geosample.core.result import number
from geosample.domain.base import Chunk, Domain
from geosample.domain.cells import RasterDomain
from geosample.mapping.applying import Output, compute_surface
from geosample.mapping.change_inputs import (
    Side,
    check_layers,
    common_classes,
    open_points,
    open_rasters,
)
from geosample.mapping.change_result import MapChange, change_layers
from geosample.mapping.map import Map
from geosample.mapping.surface import PointSurface, Surface
from geosample.mapping.zones.sums import sum_cells
from geosample.models.classes import positive_position
from geosample.raster.rasters import RasterLike

_SIDES = ("before", "after")
_NOTED_SHARE = 0.005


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
        band named "prediction" or only one band. An integer band with up to 20 values holds
        classes, unless the other map is a quantity. `Rasters` can declare any band as classes.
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
    for side in maps:
        check_layers(side.layers)
    on_points = any(isinstance(side._surface, PointSurface) for side in maps)
    domain, described = open_points(given) if on_points else open_rasters(given)
    classes = common_classes(
        {side.name: side.classes for side in described},
        "If a raster contains classes, declare them with gs.Rasters(..., categorical=...)",
    )
    tags = {**described[1].tags, **described[0].tags}
    positive = _positive_class(tags.get("POSITIVE_CLASS"), classes)
    has_applicability = all(side.has_applicability for side in described)
    subject, is_range = tags.get("TARGET", "prediction"), "PRESENCE_BACKGROUND" in tags
    layers, counted = change_layers(subject, classes, positive, has_applicability, is_range)
    compute = _Comparer(described, classes, positive, has_applicability)
    output = Output(out, overwrite, n_jobs, progress)
    surface = compute_surface(domain, layers, compute, output, counted=counted)
    warnings = _differences(described)
    if classes is not None and positive is not None and surface.missing.count:
        warnings += _uncompared(domain, described, classes[positive], surface, output)
    results = {name: side for name, side in given.items() if isinstance(side, Map)}
    return MapChange(surface, subject, classes, positive, is_range, warnings, results)


def _positive_class(name: str | None, classes: pd.Index | None) -> int | None:
    """The position of the class that is kept, lost or gained, if there are two classes."""
    if classes is None or len(classes) != 2:
        return None
    chosen = (label for label in classes if str(label) == name)
    return positive_position(classes, next(chosen, None))


def _uncompared(
    domain: Domain, sides: list[Side], label: Hashable, surface: Surface, output: Output
) -> list[str]:
    """Warnings about the area of a class that one map has where the other has no value."""
    cells, (_, gained, lost, kept) = domain.places, surface.statistics["change"].by_class
    assert isinstance(cells, RasterDomain)
    found = []
    for side, compared in zip(sides, (kept + lost, kept + gained), strict=True):
        assert side.classes is not None
        own = RasterDomain(cells.rasters, cells.crs, [side.name])
        areas = sum_cells(own, side.codes, None, output.n_jobs, output.progress).totals[0]
        if (area := areas[side.classes == label].sum() - compared) > _NOTED_SHARE * compared:
            found.append(
                f"{number(area, 2)} km² of the class {label} in the map {side.name} could not be "
                "compared, because the other map has no value there"
            )
    return found


def _differences(sides: list[Side]) -> list[str]:
    """Warnings about the ways in which two of our own maps were made differently."""
    if not all("TARGET" in side.tags for side in sides):
        return []
    found, (before, after) = [], (side.tags for side in sides)
    if before["TARGET"] != after["TARGET"]:
        found.append(f"The maps have different targets: {before['TARGET']} and {after['TARGET']}")
    if before.get("THRESHOLD") != after.get("THRESHOLD"):
        found.append(
            "The maps have different thresholds, which alone causes change. Make both with one "
            "MapModel"
        )
    return found


@dataclass(frozen=True)
class _Comparer:
    sides: list[Side]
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

    def _values(self, chunk: Chunk, side: Side) -> Array:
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
