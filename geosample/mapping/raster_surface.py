"""Layers on a raster's grid: held in memory, or streamed to a GeoTIFF and read back from it."""

from __future__ import annotations

import math
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from geosample import plotting
from geosample.core.arrays import Array, batches
from geosample.core.errors import count
from geosample.domain.bands import window_shape
from geosample.domain.cells import RasterDomain
from geosample.domain.grids import Window
from geosample.files import geotiff
from geosample.mapping.surface import Layer, Surface

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_VALUES = 500_000_000
_DRAWN_CELLS = 1_200


class RasterSurface(Surface):
    noun = "cell"

    def __init__(
        self, domain: RasterDomain, layers: dict[str, Layer], out: Path | None, overwrite: bool
    ) -> None:
        super().__init__(layers, out, overwrite)
        self.grid, self._inputs = domain.grid, domain.paths
        self.categorical = domain.rasters.categorical

    @staticmethod
    def check(domain: RasterDomain, n_layers: int, out: Path | None, overwrite: bool) -> None:
        """Refuse at once what could not be stored at the end."""
        if out is not None:
            geotiff.check_path(out, domain.paths, overwrite)
        elif n_layers * math.prod(domain.grid.shape) > MAX_VALUES:
            raise ValueError(
                f"{count(n_layers, 'layer')} of {math.prod(domain.grid.shape):,} cells are past "
                f"the {MAX_VALUES:,} values held in memory. Stream them with out='map.tif'."
            )

    def fill(self, parts: Iterable[tuple[Any, Array, dict[str, Array]]]) -> None:
        windows = (
            (window, _as_window(window, at, found)) for window, at, found in parts if len(at)
        )
        if self._out is None:
            self._values = np.full((len(self.layers), *self.grid.shape), np.nan, dtype=np.float32)
            for window, values in windows:
                self._values[:, *window] = values
        else:
            geotiff.write(self._out, self.grid, self._tags, windows, self._overwrite)
            self._out = self._out.resolve()
            self._stamp = _stamp(self._out)

    def __getitem__(self, name: str) -> Array:
        return self._read(name)

    def drawn(self, name: str) -> Array:
        return self._read(name, -(-max(self.grid.shape) // _DRAWN_CELLS))

    def plot(self, name: str, title: str, ax: Axes | None, **look: Any) -> Axes:
        layer, values, (height, width) = self.layers[name], self.drawn(name), self.grid.shape
        cell = [width / values.shape[1], height / len(values), 1]
        scaled = np.multiply(self.grid.transform[:6], cell * 2)
        names = None if layer.classes is None else list(map(str, layer.classes))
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

    def to_file(self, path: Path, names: list[str], overwrite: bool) -> None:
        is_copy = self._out is not None and names == list(self.layers)
        own = [] if is_copy or self._out is None else [self._file]
        geotiff.check_path(path, [*self._inputs, *own], overwrite)
        if not is_copy:
            tags = {name: self._tags[name] for name in names}
            geotiff.write(path, self.grid, tags, self._strips(names), overwrite)
        elif path.resolve() != self._file:
            with geotiff.replacing_raster(path, overwrite) as draft:
                for ending in ("", ".aux.xml"):
                    if Path(f"{self._file}{ending}").exists():
                        shutil.copyfile(f"{self._file}{ending}", f"{draft}{ending}")

    def xarray_parts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        t, (height, width) = self.grid.transform, self.grid.shape
        rows, columns = np.arange(height) + 0.5, np.arange(width) + 0.5
        coords: dict[str, Any] = {"y": t.f + t.e * rows, "x": t.c + t.a * columns}
        if t.b or t.d:  # A turned grid has a coordinate for every cell.
            places = self.grid.place(rows.repeat(width), np.tile(columns, height))
            xc, yc = places.T.reshape(2, height, width)
            coords = {"xc": (("y", "x"), xc), "yc": (("y", "x"), yc)}
        placing = {"GeoTransform": " ".join(map(repr, t.to_gdal()))}
        coords["spatial_ref"] = (), 0, self.grid.crs.to_cf() | placing
        return {name: (("y", "x"), self[name], tags) for name, tags in self._tags.items()}, coords

    @property
    def _tags(self) -> dict[str, dict[str, str]]:
        """Class names go where `Rasters` finds them again. True and False stay 1 and 0."""
        return {
            name: {"LABEL": layer.label}
            | {
                f"CLASS_{at}": str(label)
                for at, label in enumerate(() if layer.classes is None else layer.classes)
                if not isinstance(label, bool | np.bool_)
            }
            for name, layer in self.layers.items()
        }

    @property
    def _file(self) -> Path:
        assert self._out is not None
        if not self._out.exists() or _stamp(self._out) != self._stamp:
            raise OSError(f"{self._out} holds this map's layers, but has been removed or replaced.")
        return self._out

    def _strips(self, names: list[str]) -> Iterator[tuple[Window, Array]]:
        bands = [list(self.layers).index(name) for name in names]
        for rows in batches(self.grid.shape[0], geotiff.TILE):
            window = rows, self.grid.whole[1]
            if self._out is None:
                yield window, self._values[bands, rows]
            else:
                with self._opened() as file:
                    span = (rows.start, rows.stop), (0, file.width)
                    yield window, file.read([band + 1 for band in bands], window=span)

    def _opened(self) -> Any:
        import rasterio

        return rasterio.open(self._file)

    def _read(self, name: str, step: int = 1) -> Array:
        band = list(self.layers).index(name)
        if self._out is None:
            rows, columns = (slice(min(step, n) // 2, None, step) for n in self.grid.shape)
            return self._values[band, rows, columns].copy()
        with self._opened() as file:
            return file.read(band + 1, out_shape=tuple(-(-n // step) for n in self.grid.shape))


def _as_window(window: Window, positions: Array, found: dict[str, Array]) -> Array:
    shape = window_shape(window)
    values = np.full((len(found), math.prod(shape)), np.nan, dtype=np.float32)
    for layer, column in zip(values, found.values(), strict=True):
        layer[positions if len(positions) < len(layer) else slice(None)] = column
    return values.reshape(-1, *shape)


def _stamp(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns
