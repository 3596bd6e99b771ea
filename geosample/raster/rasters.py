"""A stack of named bands, opened lazily."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias, Union

import numpy as np
import pandas as pd
from pyproj import CRS

from geosample import plotting
from geosample.core.aliases import FilePath
from geosample.core.arguments import one_of
from geosample.core.errors import CRSError, argument, count, listing
from geosample.raster.alpha import may_be_alpha, with_alpha_as_mask
from geosample.raster.bands import Band, by_source, numbered
from geosample.raster.raster_files import combined, is_sidecar, path_bands
from geosample.raster.raster_objects import comes_from, dataset_bands
from geosample.raster.reading import read_coarsely
from geosample.raster.sources import small_gdal_cache
from geosample.raster.xarray_bands import xarray_bands
from geosample.space.coordinates import known_crs
from geosample.space.crs import crs_name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PICTURE_SIDE = 1_500


class OpenDataset(Protocol):
    """A rasterio dataset."""

    def read_masks(self) -> object: ...


class XarrayObject(Protocol):
    """A DataArray or Dataset, georeferenced through rioxarray."""

    @property
    def coords(self) -> object: ...


class RasterResult(Protocol):
    """A result that has raster layers, such as a `Map`."""

    def _as_rasters(self) -> "Rasters": ...


RasterSource: TypeAlias = Union["Rasters", FilePath, OpenDataset, XarrayObject, RasterResult]
RasterLike: TypeAlias = RasterSource | Sequence[RasterSource] | Mapping[str, RasterSource]


class Rasters:
    """A stack of named raster bands. Their values are read only when they are needed.

    Nodata is masked first, and then scale and offset are applied. NaN, infinity, ±3.4e38, and cells
    hidden by a mask or alpha band are also nodata. If a file declares no nodata value, a common
    fill value such as -9999 or -32768 is nodata when it is far from the band's other values.

    Parameters
    ----------
    sources : path, folder, rasterio dataset, xarray object, Map, or a list or dict of them
        Any format that GDAL reads, a zip archive, or a pattern such as ``"climate/*.tif"``. A band
        is named by its key in a dict, else by its description, else by the file's stem, with `_1`,
        `_2`... in a multiband file. Adjacent tiles with the same bands become one raster.
    crs : EPSG code, text or pyproj.CRS, optional
        The CRS of the rasters that have none, such as ASCII grids without a ``.prj`` file.
    names : list of str, optional
        New band names, one for each band in order.
    categorical : names, or dict of name to {code: class name}
        The categorical bands. A band whose file has class names is categorical by default.
    nodata : number, or dict of name to number, optional
        A stored value that marks nodata, in addition to the one that the file declares. Pass NaN
        to keep undeclared fill values as data.
    resample : bool
        Allow a map to use layers on different grids. The map then has the grid of the first band
        that it uses, and the other layers are read at the cell centres, as in `extract`.

    Attributes
    ----------
    names : list of str
    categorical : list of str
        The names of the categorical bands.
    crs : pyproj.CRS
    shape : (int, int)
        The number of rows and columns. Both `crs` and `shape` describe the first band.

    See Also
    --------
    extract : The bands' values at points, lines and polygons.
    sample_domain : Random cells with their values.

    Examples
    --------
    >>> stack = gs.Rasters(gs.datasets.make_landscape().rasters)
    >>> stack.names
    ['elevation', 'rainfall', 'temperature', 'slope', 'noise', 'soil']
    >>> stack.shape
    (200, 200)
    """

    def __init__(
        self,
        sources: RasterLike,
        *,
        crs: int | str | CRS | None = None,
        names: Iterable[str] | None = None,
        categorical: str | Iterable[str] | Mapping[str, Mapping[int, str]] = (),
        nodata: float | Mapping[str, float] | None = None,
        resample: bool = False,
    ) -> None:
        one_of("resample", resample, [False, True])
        self._resample: bool = resample or (isinstance(sources, Rasters) and sources._resample)
        self._bands = _bands(sources)
        if not self._bands:
            raise ValueError("sources contains no raster bands. Give at least one.")
        self._assign_crs(None if crs is None else known_crs(crs))
        named = None if names is None else [names] if isinstance(names, str) else list(names)
        if named is None or len(named) != len(self._bands):
            self._bands = with_alpha_as_mask(self._bands)
        if named is not None:
            self._rename(named)
        self._mark_classes([categorical] if isinstance(categorical, str) else categorical)
        if nodata is not None:
            self._mark_gaps(nodata)
        if repeated := [name for name, n in Counter(self.names).items() if n > 1]:
            files = dict.fromkeys(b.source.label for b in self._bands if b.name in repeated)
            in_python = "gs.Rasters(..., names=[...]) or a dict of name to file"
            option = argument("names", python=in_python)
            raise ValueError(
                f"More than one band is named {listing(repeated)} (in {', '.join(files)}). Give "
                f"each band its own name, with {option}."
            )

    def _assign_crs(self, crs: CRS | None) -> None:
        """Assign `crs` to the sources that have no CRS."""
        missing = [source for source in by_source(self._bands) if source.grid.crs is None]
        if crs and not missing and not crs.equals(self.crs, ignore_axis_order=True):
            raise CRSError(
                f"The rasters are already in {crs_name(self.crs)}, not {crs_name(crs)}. Give "
                "a CRS only for rasters that have none."
            )
        for source in missing:
            grid, problem = source.grid, f"The raster {source.label} has no CRS"
            if grid.transform.is_identity:
                raise CRSError(f"{problem} and no coordinates. Georeference it first.")
            if crs is None:
                option = argument("raster_crs", python="gs.Rasters(..., crs=...)")
                raise CRSError(f"{problem}. Give its CRS with {option}.")
            source.grid = grid = replace(grid, crs=crs)
            max_y = np.abs(grid.corners[:, 1]).max()
            if grid.turn and max_y > grid.turn / 4 + abs(grid.transform.e):
                raise CRSError(
                    f"{problem}, and cannot be in {crs_name(crs)}: its y coordinates reach "
                    f"{max_y:.7g}, which is not a valid latitude."
                )

    def _rename(self, names: list[str]) -> None:
        if len(names) != len(self._bands) or not all(isinstance(name, str) for name in names):
            raise ValueError(
                f"names must be one string for each of {count(len(self._bands), 'band')} "
                f"({listing(self.names, 30)}); got {listing(names, 30)}."
            )
        self._bands = with_alpha_as_mask(
            [
                replace(band, name=name, is_alpha=band.is_alpha and may_be_alpha(name))
                for band, name in zip(self._bands, names, strict=True)
            ]
        )

    def _mark_classes(self, categorical: Any) -> None:
        for band in bands_of(self, list(categorical), "categorical"):
            given = categorical[band.name] if isinstance(categorical, Mapping) else None
            if given is not None and not isinstance(given, Mapping):
                raise TypeError(f"categorical[{band.name!r}] must be a dict of code to class name.")
            self._change(band, classes=dict(given or band.classes or {}))

    def _mark_gaps(self, nodata: Any) -> None:
        codes = nodata if isinstance(nodata, Mapping) else dict.fromkeys(self.names, nodata)
        for band in bands_of(self, list(codes), "nodata"):
            if not isinstance(code := codes[band.name], Real):
                raise TypeError(f"nodata must be a number, or a dict of them; got {code!r}.")
            # NaN is always nodata, so passing it only turns off the detection of fill values.
            finds_fills = band.finds_fills and code == code
            self._change(band, nodata=(*band.nodata, float(code)), finds_fills=finds_fills)

    def _change(self, band: Band, **changes: Any) -> None:
        self._bands[self._bands.index(band)] = replace(band, **changes)

    @property
    def names(self) -> list[str]:
        return [band.name for band in self._bands]

    @property
    def categorical(self) -> list[str]:
        return [band.name for band in self._bands if band.classes is not None]

    @property
    def crs(self) -> CRS:
        return self._bands[0].source.grid.crs

    @property
    def shape(self) -> tuple[int, int]:
        return self._bands[0].source.grid.shape

    def __repr__(self) -> str:
        grids: dict[Any, list[str]] = {}
        for band in self._bands:
            grid = next((g for g in grids if g.matches(band.source.grid)), band.source.grid)
            note = "" if band.classes is None else " (categorical)"
            grids.setdefault(grid, []).append(band.name + note)
        lines = [f"  {grid}\n    {', '.join(names)}" for grid, names in grids.items()]
        return "\n".join([f"Rasters: {count(len(self._bands), 'band')}", *lines])

    def plot(self, band: str | None = None, *, ax: "Axes | None" = None) -> "Axes":
        """Draw a band, or all of them side by side. Large rasters are read at a lower resolution.

        Parameters
        ----------
        band : str, optional
        ax : matplotlib Axes, optional
            Where to draw a single band.

        Returns
        -------
        Axes
            The axes of the first band. Its `.figure` contains the axes of all bands.
        """
        bands = self._bands if band is None else bands_of(self, [band], "band")
        if len(bands) == 1:
            return _draw(bands[0], _PICTURE_SIDE, ax)
        if ax is not None:
            raise ValueError(f"ax can show only one band. Choose one of {listing(self.names, 30)}.")
        axes = plotting.panels.map_panels(len(bands), self.shape[0] / self.shape[1])
        for each, panel in zip(bands, axes, strict=True):
            _draw(each, _PICTURE_SIDE // 3, panel)
        return axes[0]


def _draw(band: Band, side: int, ax: "Axes | None") -> "Axes":
    grid = band.source.grid
    height, width = (max(1, round(n * min(1, side / max(grid.shape)))) for n in grid.shape)
    with small_gdal_cache():
        values, names = band.column(read_coarsely(band, (height, width))), None
    if isinstance(values, pd.Categorical):
        names = [str(name) for name in values.categories]
        values = np.where(values.codes < 0, np.nan, values.codes)
    return plotting.rasters.raster_map(
        values.reshape(height, width),
        tuple(grid.coarsened((height, width))),
        grid.crs,
        label=band.name,
        title=band.name,
        names=names,
        ax=ax,
    )


def _bands(given: Any) -> list[Band]:
    if isinstance(given, Rasters):
        return list(given._bands)
    if _is_raster_result(given):
        return _bands(given._as_rasters())
    if isinstance(given, Band):
        return [given]
    if isinstance(given, str | PathLike):
        return path_bands(given)
    if comes_from(given, "rasterio"):
        return dataset_bands(given)
    if comes_from(given, "xarray"):
        return xarray_bands(given)
    if isinstance(given, Mapping):
        named = {str(name): _bands(source) for name, source in given.items()}
        return [
            replace(band, name=numbered(name, at, sum(not other.is_alpha for other in bands)))
            for name, bands in named.items()
            for at, band in enumerate(bands)
        ]
    if isinstance(given, Iterable) and not hasattr(given, "shape") and not isinstance(given, bytes):
        sources = sorted(given, key=str) if isinstance(given, set) else given
        # A listing of a folder includes the style and the class names beside a saved map.
        rasters = [s for s in sources if not (isinstance(s, str | PathLike) and is_sidecar(s))]
        return combined([band for source in rasters for band in _bands(source)])
    raise TypeError(
        "Rasters are given as a path, a folder, an open rasterio dataset, a rioxarray object, or "
        f"a list or dict of them; got {type(given).__name__}."
    )


def _is_raster_result(given: object) -> bool:
    return hasattr(type(given), "_as_rasters")


def is_raster_like(given: object) -> bool:
    """Whether something is of a kind that `Rasters` opens."""
    if isinstance(given, Rasters | str | PathLike) or _is_raster_result(given):
        return True
    if comes_from(given, "rasterio") or comes_from(given, "xarray"):
        return True
    parts = list(given.values()) if isinstance(given, Mapping) else given
    return isinstance(parts, list | tuple | set) and bool(parts) and all(map(is_raster_like, parts))


def as_rasters(given: Any) -> Rasters:
    return given if isinstance(given, Rasters) else Rasters(given)


def files_of(rasters: Rasters) -> list[Path]:
    """All known files that the rasters read from. None of them may be overwritten."""
    sources = by_source(rasters._bands)
    return list(dict.fromkeys(path for source in sources for path in source.paths()))


def may_resample(rasters: Rasters) -> bool:
    return rasters._resample


def bands_of(
    rasters: Rasters, names: Sequence[Hashable] | None = None, parameter: str = "features"
) -> list[Band]:
    """The bands with these names, in that order; by default all."""
    if names is None:
        return list(rasters._bands)
    known: dict[Hashable, Band] = {band.name: band for band in rasters._bands}
    if missing := [name for name in names if name not in known]:
        option = argument("names", python="gs.Rasters(..., names=[...])")
        raise ValueError(
            f"{parameter}: the rasters have no band {listing(missing)}. They have "
            f"{listing(known, 30)}. To rename bands, use {option}."
        )
    if repeated := [name for name, n in Counter(names).items() if n > 1]:
        raise ValueError(f"{parameter} repeats {listing(repeated)}. Name each band once.")
    return [known[name] for name in names]
