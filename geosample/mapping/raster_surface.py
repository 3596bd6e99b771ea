"""Layers on a raster's grid: held in memory, or streamed to a GeoTIFF and read back from it."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype

from geosample import plotting
from geosample.core.arrays import Array
from geosample.core.errors import count, warn
from geosample.domain.cells import RasterDomain
from geosample.files import geotiff
from geosample.files.atomic import latest, writing
from geosample.files.draft_folder import stamp
from geosample.files.styles import Categories, Style
from geosample.mapping.layer_styles import shown_layer
from geosample.mapping.surface import DRAWN_SIDE, Encoder, Layer, Surface
from geosample.raster.bands import Band, by_source
from geosample.raster.class_names import tagged_classes
from geosample.raster.grids import Window
from geosample.raster.raster_objects import ArraySource
from geosample.raster.rasters import Rasters, bands_of
from geosample.raster.sources import open_dataset

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_VALUES = 500_000_000
_LARGEST_EXACT_CODE = 2**24  # In single precision.


class RasterSurface(Surface):
    noun = "cell"

    def __init__(
        self, domain: RasterDomain, layers: dict[str, Layer], out: Path | None, overwrite: bool
    ) -> None:
        super().__init__(layers, out, overwrite)
        self.grid, self._inputs = domain.grid, _Inputs.of(domain)
        codes = [np.abs(layer.codes).max() for layer in layers.values() if layer.codes is not None]
        dtype = np.float32 if max(codes, default=0) <= _LARGEST_EXACT_CODE else np.float64
        self.encoder = Encoder(layers, np.dtype(dtype), uses_codes=True)
        domain = domain.with_room_for(len(layers))
        self._tile, self._parts = domain.tile_side, domain.written(domain.parts())

    @staticmethod
    def check(domain: RasterDomain, n_layers: int, out: Path | None, overwrite: bool) -> None:
        """Raise before the work starts if the layers could not be stored."""
        if out is not None:
            _Inputs.of(domain).check(out, overwrite)
        elif n_layers * math.prod(domain.grid.shape) > MAX_VALUES:
            raise ValueError(
                f"{count(n_layers, 'layer')} of {math.prod(domain.grid.shape):,} cells exceed the "
                f"limit of {MAX_VALUES:,} values in memory. Stream them with out='map.tif'."
            )

    def parts(self) -> list[Window]:
        return self._parts

    def fill(self, parts: Iterable[tuple[Window, Array]]) -> None:
        if self._out is None:
            shape = len(self.layers), *self.grid.shape
            self._values = np.full(shape, np.nan, self.encoder.dtype)
            for window, values in parts:
                self._values[:, *window] = values
        else:
            path, names = self._out, list(self.layers)
            with writing():
                self._write(path, names, parts, self._overwrite)
                self._out = path.resolve()
                self._stamp = stamp(latest(self._out))
                self._write_style(path, names, self.style(shown_layer(names)))

    def __getitem__(self, name: str) -> Array:
        return self._read(name)

    def drawn(self, name: str, side: int = DRAWN_SIDE) -> Array:
        values = self._read(name, -(-max(self.grid.shape) // side))
        if (codes := self.layers[name].codes) is None:
            return values
        positions = pd.Index(codes).get_indexer(values.ravel()).reshape(values.shape)
        return np.where(positions < 0, np.nan, positions)

    def plot(self, name: str, title: str, ax: Axes | None, **look: Any) -> Axes:
        layer, values, (height, width) = self.layers[name], self.drawn(name), self.grid.shape
        cell = [width / values.shape[1], height / len(values), 1]
        scaled = np.multiply(self.grid.transform[:6], cell * 2)
        names = layer.class_names or None
        return plotting.rasters.raster_map(
            values,
            scaled,
            self.grid.crs,
            label=layer.label,
            title=title,
            names=names,
            ax=ax,
            **look,
        )

    def to_file(self, path: Path, names: list[str], overwrite: bool, **colors: Any) -> None:
        style = self.style(shown_layer(names), **colors)
        # Class colours are also stored in the raster, so other colours need a new raster.
        is_recolored = isinstance(style, Categories) and style != self.style(style.field)
        is_copy = self._out is not None and names == list(self.layers) and not is_recolored
        with writing([] if is_copy or self._out is None else [self._file]):
            self._inputs.check(path, overwrite)
            if not is_copy:
                self._write(path, names, self._windows(names), overwrite, style)
            elif path.resolve() != self._file:
                geotiff.copy(self._file, path, overwrite)
            is_styled = self._write_style(path, names, style)
        if not is_styled and any(value is not None for value in colors.values()):
            warn(
                f"QGIS will not show the colours that you chose, because your own style "
                f"{path.with_suffix('.qml').name} was kept. Delete that file, and save again."
            )

    def _write(
        self,
        path: Path,
        names: list[str],
        parts: Iterable[tuple[Window, Array]],
        overwrite: bool,
        shown: Style | None = None,
    ) -> None:
        styles = [self.style(name) for name in names if self.layers[name].classes is not None]
        # The names in the raster are read back as the classes, so they are not the legend's.
        classes = {
            style.field: replace(
                style, labels=replace(self.layers[style.field], legend=None).class_names
            )
            for style in [*styles, shown]
            if isinstance(style, Categories)
        }
        tags, dtype = {name: self._tags(name) for name in names}, self.encoder.dtype
        geotiff.write(
            path, self.grid, tags, parts, overwrite, tile=self._tile, dtype=dtype, classes=classes
        )

    def _write_style(self, path: Path, names: list[str], style: Style) -> bool:
        return geotiff.write_style(path, style, band=names.index(style.field) + 1)

    def as_rasters(self, names: list[str]) -> Rasters:
        if self._out is not None:
            return Rasters(cast(Any, bands_of(Rasters(self._file), names)))
        arrays = [self._values[list(self.layers).index(name)] for name in names]
        source = ArraySource(self.grid, dict(enumerate(arrays, 1)), "the map")
        source.is_map, source.files = True, self._inputs.paths
        bands = []
        for number, name in enumerate(names, 1):
            tags = self._tags(name)
            band = Band(source, number, name, self.encoder.dtype, map_tags=tags)
            bands.append(replace(band, classes=tagged_classes(tags, is_map=True)))
        return Rasters(cast(Any, bands))

    def xarray_parts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        t, (height, width) = self.grid.transform, self.grid.shape
        rows, columns = np.arange(height) + 0.5, np.arange(width) + 0.5
        coords: dict[str, Any] = {"y": t.f + t.e * rows, "x": t.c + t.a * columns}
        if t.b or t.d:  # A rotated grid has a coordinate for every cell.
            places = self.grid.place(rows.repeat(width), np.tile(columns, height))
            xc, yc = places.T.reshape(2, height, width)
            coords = {"xc": (("y", "x"), xc), "yc": (("y", "x"), yc)}
        placing = {"GeoTransform": " ".join(map(repr, t.to_gdal()))}
        coords["spatial_ref"] = (), 0, self.grid.crs.to_cf() | placing
        return {name: (("y", "x"), self[name], self._tags(name)) for name in self.layers}, coords

    def _tags(self, name: str) -> dict[str, str]:
        """Class names go where `Rasters` finds them again. True and False stay 1 and 0."""
        layer = self.layers[name]
        tags = {"LABEL": layer.label} | layer.tags
        if layer.classes is None or layer.codes is None:
            return tags
        if is_bool_dtype(layer.classes):
            return tags | {"CLASS_TYPE": "boolean"}
        names = zip(layer.codes.astype(int), layer.classes, strict=True)
        is_text = any(isinstance(label, str) for label in layer.classes)
        tags["CLASS_TYPE"] = "text" if is_text else "number"
        return tags | {f"CLASS_{code}": str(label) for code, label in names}

    @property
    def _file(self) -> Path:
        assert self._out is not None
        if stamp(file := latest(self._out)) != self._stamp:
            raise OSError(f"{self._out} holds this map's layers, but has been removed or replaced.")
        return file

    def _windows(self, names: list[str]) -> Iterator[tuple[Window, Array]]:
        bands = [list(self.layers).index(name) for name in names]
        for window in self._parts:
            if self._out is None:
                yield window, self._values[bands, *window]
            else:
                span = tuple((side.start, side.stop) for side in window)
                yield window, self._read_file([band + 1 for band in bands], window=span)

    def _read_file(self, bands: int | list[int], **options: Any) -> Array:
        """Read floats with NaN for nodata, also if the file has integer class codes."""
        with open_dataset(str(self._file)) as file:
            values = file.read(bands, out_dtype=self.encoder.dtype, **options)
            values[values == file.nodata] = np.nan
        return values

    def _read(self, name: str, step: int = 1) -> Array:
        band = list(self.layers).index(name)
        if self._out is None:
            rows, columns = (slice(min(step, n) // 2, None, step) for n in self.grid.shape)
            return self._values[band, rows, columns].copy()
        return self._read_file(band + 1, out_shape=tuple(-(-n // step) for n in self.grid.shape))


@dataclass(frozen=True)
class _Inputs:
    """The files behind a domain. `untraced` says of each array of unknown origin if it is a map."""

    paths: list[Path]
    untraced: list[bool]

    @classmethod
    def of(cls, domain: RasterDomain) -> _Inputs:
        sources = by_source(bands_of(domain.rasters))
        return cls(domain.paths, [s.is_map for s in sources if s.has_unknown_files])

    def check(self, path: Path, overwrite: bool) -> None:
        is_map = None
        if self.untraced and overwrite and path.is_file():
            with suppress(ValueError), open_dataset(str(path)) as existing:
                is_map = geotiff.is_map(existing.tags())
        if is_map is False or (is_map and any(self.untraced)):
            raise ValueError(
                f"{path} may be one of the files being read, since a computed array does not say "
                "where its values come from. Choose another name, or delete that file first."
            )
        with writing(self.paths):
            geotiff.check_path(path, overwrite)
