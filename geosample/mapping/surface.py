"""Layers of values over a domain, with their statistics."""

from __future__ import annotations

import math
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from geosample import plotting
from geosample.core.arrays import Array
from geosample.domain.base import MissingData
from geosample.domain.points import PointDomain
from geosample.files import geopackage, index_fields
from geosample.files.layers import layer as as_layer
from geosample.files.styles import Categories, Style
from geosample.mapping import layer_styles
from geosample.plotting import palettes
from geosample.plotting.palettes import ClassColors, ColormapLike
from geosample.raster.rasters import Rasters
from geosample.space.sites import Sites

if TYPE_CHECKING:
    from matplotlib.axes import Axes

DRAWN_SIDE, _SAMPLED_SIDE = 1_200, 500
_WHOLE_NUMBER = r"(0|-?[1-9]\d{0,14})(\.0)?"  # Of few enough digits to be exact as a float.


@dataclass(frozen=True)
class Layer:
    """With `classes`, values are computed as positions in it. `look` has options for drawing."""

    label: str
    classes: pd.Index | None = None
    look: dict[str, Any] = field(default_factory=dict)
    keeps_codes: bool = True
    legend: Sequence[str] | None = None
    tags: dict[str, str] = field(default_factory=dict)  # Further metadata for a file.

    @property
    def class_names(self) -> list[str]:
        """What a legend calls the classes."""
        return list(self.legend or map(str, [] if self.classes is None else self.classes))

    @cached_property
    def codes(self) -> Array | None:
        """What a raster holds for each class: the class itself, if all are whole numbers."""
        if self.classes is None:
            return None
        texts = [str(int(c) if isinstance(c, bool | np.bool_) else c) for c in self.classes]
        codes = [float(text) for text in texts if re.fullmatch(_WHOLE_NUMBER, text)]
        is_coded = self.keeps_codes and len(set(codes)) == len(texts)
        return np.array(codes) if is_coded else np.arange(len(texts), dtype=float)

    def with_colors(self, colors: ClassColors | None, cmap: ColormapLike | None) -> Layer:
        """This layer in the user's colours, which are checked here before any work is done."""
        if self.classes is not None:
            current = self.look.get("palette")
            palette = palettes.class_colors(
                self.classes.tolist(), colors, cmap, defaults=current, subject=self.label
            )
            return replace(self, look={"palette": palette})
        if colors is not None:
            raise ValueError(
                f"colors needs a layer of classes, but {self.label!r} is a quantity. Use cmap."
            )
        chosen = {} if cmap is None else {"colours": palettes.colormap(cmap)}
        return replace(self, look=self.look | chosen)


def with_colors(
    layers: dict[str, Layer], colors: ClassColors | None, cmap: ColormapLike | None
) -> dict[str, Layer]:
    """Apply the user's colours to the layer that a GIS shows, and to those that share its scale."""
    if colors is None and cmap is None:
        return layers
    names = layer_styles.sharing_scale(layer_styles.shown_layer(layers), layers)
    return layers | {name: layers[name].with_colors(colors, cmap) for name in names}


@dataclass
class LayerStatistics:
    """The running statistics of one layer, by ground area."""

    count: int = 0
    area: float = 0.0
    total: float = 0.0
    low: float = np.nan
    high: float = np.nan
    by_class: Any = 0.0
    negative_area: float = 0.0

    @classmethod
    def of(cls, values: Array, areas: Array | None, n_codes: int | None) -> LayerStatistics:
        if not (known := ~np.isnan(values)).all():
            values, areas = values[known], None if areas is None else areas[known]
        if not len(values):
            return cls()
        area = len(values) if areas is None else areas.sum()
        total = values.sum(dtype=float) if areas is None else (values * areas).sum()
        shares = 0.0 if n_codes is None else np.bincount(values.astype(int), areas, n_codes)
        low, negative = float(values.min()), 0.0
        if low < 0:
            negative = float((values < 0).sum() if areas is None else areas[values < 0].sum())
        return cls(len(values), area, total, low, float(values.max()), shares, negative)

    def __add__(self, other: LayerStatistics) -> LayerStatistics:
        return LayerStatistics(
            self.count + other.count,
            self.area + other.area,
            self.total + other.total,
            np.fmin(self.low, other.low),
            np.fmax(self.high, other.high),
            self.by_class + other.by_class,
            self.negative_area + other.negative_area,
        )

    @property
    def mean(self) -> float:
        return float(self.total / self.area) if self.area else np.nan


@dataclass(frozen=True)
class Encoder:
    """Lays out the layers of a window, or of a slice of points, as they are stored."""

    layers: dict[str, Layer]
    dtype: np.dtype
    uses_codes: bool

    def n_bytes(self, part: Any) -> int:
        return math.prod(self._shape(part)) * self.dtype.itemsize

    def blank(self, part: Any) -> Array:
        return np.full(self._shape(part), np.nan, self.dtype)

    def put(self, stored: Array, positions: Array, values: dict[str, Array]) -> None:
        is_run = positions[-1] - positions[0] == len(positions) - 1
        into = slice(positions[0], positions[-1] + 1) if is_run else positions
        for row, (name, layer) in zip(stored, self.layers.items(), strict=True):
            column = values[name]
            if self.uses_codes and layer.codes is not None:
                column = np.append(layer.codes, np.nan)[np.nan_to_num(column, nan=-1).astype(int)]
            row.reshape(-1)[into] = column

    def _shape(self, part: Any) -> tuple[int, ...]:
        sides = part if isinstance(part, tuple) else [part]
        return len(self.layers), *(side.stop - side.start for side in sides)


class Surface(ABC):
    """Named layers with their statistics. Other values have statistics only."""

    noun: str
    encoder: Encoder

    def __init__(self, layers: dict[str, Layer], out: Path | None, overwrite: bool) -> None:
        self.layers, self._out, self._overwrite = layers, out, overwrite
        self.statistics: dict[str, LayerStatistics] = {}
        self.n_empty, self.missing = 0, MissingData()

    @abstractmethod
    def parts(self) -> Sequence[Any]:
        """The parts of the domain that may have data."""

    @abstractmethod
    def fill(self, parts: Iterable[tuple[Any, Array]]) -> None:
        """Take each part that has data, with its layers from the `encoder`."""

    @abstractmethod
    def __getitem__(self, name: str) -> Any: ...

    @abstractmethod
    def drawn(self, name: str, side: int = DRAWN_SIDE) -> Array:
        """The values that a picture of a layer shows; of a raster, at most `side` by `side`."""

    def style(
        self, name: str, colors: ClassColors | None = None, cmap: ColormapLike | None = None
    ) -> Style:
        """The colours of a layer, in a plot and in a file."""
        layer = self.layers[name].with_colors(colors, cmap)
        if layer.classes is not None:
            stored = layer.classes.tolist()
            if self.encoder.uses_codes and layer.codes is not None:
                stored = layer.codes.astype(int).tolist()
            return Categories(name, stored, layer.class_names, layer.look["palette"])
        shared = layer_styles.sharing_scale(name, self.layers)
        samples = {other: self._sample(other) for other in shared}
        return layer_styles.value_style(name, samples, layer.look)

    def _sample(self, name: str) -> Array:
        """Finite values that are typical of a layer, with its extremes."""
        statistics = self.statistics[name]
        values = np.append(self.drawn(name, _SAMPLED_SIDE), [statistics.low, statistics.high])
        return values[np.isfinite(values)]

    @abstractmethod
    def plot(self, name: str, title: str, ax: Axes | None, **look: Any) -> Axes: ...

    @abstractmethod
    def to_file(self, path: Path, names: list[str], overwrite: bool, **colors: Any) -> None:
        """`colors` are the options of `style`, for the layer that a GIS shows."""

    @abstractmethod
    def as_rasters(self, names: list[str]) -> Rasters: ...

    @abstractmethod
    def xarray_parts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        """The variables and the coordinates of a Dataset."""


class PointSurface(Surface):
    noun = "point"

    def __init__(
        self, domain: PointDomain, layers: dict[str, Layer], out: Path | None, overwrite: bool
    ) -> None:
        super().__init__(layers, out, overwrite)
        self._domain, self.n_empty = domain, int((~domain.has_data).sum())
        self.encoder = Encoder(layers, np.dtype(float), uses_codes=False)
        self._values = {name: np.full(len(domain.index), np.nan) for name in layers}

    @property
    def sites(self) -> Sites:
        return self._domain.own_sites

    def as_rasters(self, names: list[str]) -> Rasters:
        raise TypeError("This map was made on points, so it cannot be used as rasters.")

    @staticmethod
    def check(out: Path, overwrite: bool) -> None:
        geopackage.check_writable(out, "map", ["map"], overwrite)

    def parts(self) -> Sequence[Any]:
        return self._domain.parts()

    def fill(self, parts: Iterable[tuple[Any, Array]]) -> None:
        for part, values in parts:
            for name, column in zip(self.layers, values, strict=True):
                self._values[name][part] = column
        if self._out is not None:
            self.to_file(self._out, list(self.layers), self._overwrite)

    def to_file(self, path: Path, names: list[str], overwrite: bool, **colors: Any) -> None:
        styles = {"map": self.style(layer_styles.shown_layer(names), **colors)}
        rows = self.sites
        fields = {"position": np.arange(len(rows))} | {name: self[name].array for name in names}
        table = pd.DataFrame(fields | index_fields.to_fields(rows.index, list(fields))[0])
        layers = {"map": as_layer(table, rows.shapes, rows.crs)}
        geopackage.write(path, "map", layers, {"layers": names}, overwrite, styles)

    def xarray_parts(self) -> tuple[dict[str, Any], dict[str, Any]]:
        rows = self.sites
        coords: dict[str, Any] = {
            axis: ("point", at) for axis, at in zip("xy", rows.xy.T, strict=True)
        }
        coords["spatial_ref"] = (), 0, {} if rows.crs is None else rows.crs.to_cf()
        coords["point"] = rows.index.to_numpy()
        return {name: ("point", self[name].to_numpy()) for name in self.layers}, coords

    def __getitem__(self, name: str) -> pd.Series:
        values: Any = self._values[name].copy()
        if (classes := self.layers[name].classes) is not None:
            codes = np.nan_to_num(values, nan=-1).astype(int)
            # Only nullable dtypes keep whole numbers and booleans as they are beside a gap.
            values = (
                classes[codes]
                if codes.min() >= 0
                else pd.array(classes.tolist()).take(codes, allow_fill=True)
            )
        return pd.Series(values, self._domain.index.copy(), name=name)

    def drawn(self, name: str, side: int = DRAWN_SIDE) -> Array:
        return self._values[name]

    def plot(self, name: str, title: str, ax: Axes | None, **look: Any) -> Axes:
        rows, values, layer = self.sites, self.drawn(name), self.layers[name]
        if layer.classes is None:
            return plotting.maps.value_map(
                rows, values, label=layer.label, title=title, ax=ax, **look
            )
        codes, names = np.nan_to_num(values, nan=-1).astype(int), layer.class_names
        return plotting.maps.class_map(
            rows, codes, names, layer.label, title=title, spare="No value", ax=ax, **look
        )
