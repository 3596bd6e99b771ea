"""Map Axes with a readable scale."""

from typing import Any, Protocol

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import FuncFormatter, MaxNLocator

from geosample.core.arrays import Array
from geosample.plotting import style
from geosample.space.distance import unit_of


class Extent(Protocol):
    crs: Any

    @property
    def bounds(self) -> Array: ...


class _ScaledTicks(MaxNLocator):
    """Ticks that are round numbers after scaling, and far enough apart for their labels."""

    def __init__(self, factor: float) -> None:
        super().__init__(6, steps=[1, 2, 5, 10], min_n_ticks=1)
        self._factor = factor

    def tick_values(self, vmin: float, vmax: float) -> Any:
        ticks = np.asarray(super().tick_values(vmin * self._factor, vmax * self._factor))
        axis: Any = self.axis
        if axis.axis_name == "x":
            # On a narrow map, such as one of Chile, labels are wider than the space between ticks.
            font = FontProperties(size="small").get_size_in_points()
            needed = font * (0.65 * max(len(_tick_label(tick)) for tick in ticks) + 1)
            width = axis.axes.bbox.width * 72 / axis.figure.dpi
            step = ticks[1] - ticks[0]
            every = np.ceil(needed * abs(vmax - vmin) * self._factor / (width * step))
            inside = ticks[(ticks >= vmin * self._factor) & (ticks <= vmax * self._factor)]
            kept = inside[np.round(inside / step) % every == 0]
            ticks = kept if len(kept) else inside[len(inside) // 2 :][:1]
        return ticks / self._factor


def set_ticks(axis: Axis, factor: float = 1.0) -> None:
    """Label an axis with its values times `factor`, such as kilometres on a map in feet."""
    axis.set_major_locator(_ScaledTicks(factor))
    axis.set_major_formatter(FuncFormatter(lambda at, _: _tick_label(at * factor)))
    axis.set_tick_params(labelsize="small")


def _tick_label(value: float) -> str:
    return f"{round(value, 8) + 0:,.10g}"


def aspect(rows: Extent) -> float:
    """The map's height divided by its width, limited to what fits on a page."""
    bounds = rows.bounds if (wrapped := _across_antimeridian(rows)) is None else wrapped
    width, height = bounds[2:] - bounds[:2]
    return float(np.clip(height * _stretch(rows) / width if width else 2, 0.25, 2))


def map_axes(rows: Extent, areas: Array, title: str, ax: Axes | None) -> Axes:
    """Axes that show all of the rows and areas, with equal aspect."""
    is_tall = aspect(rows) > 1.6
    ax = style.axes(ax, (6.4, 7.6) if is_tall else (7.4, min(5.2 * aspect(rows) + 1.3, 6.2)))
    boxes = np.vstack([rows.bounds, shapely.bounds(areas)])
    if (wrapped := _across_antimeridian(rows)) is not None:
        ax.set_xscale("function", functions=(_eastward, lambda x: x))
        corners = shapely.get_coordinates(areas)
        corners[:, 0] = _eastward(corners[:, 0])
        boxes = np.vstack([wrapped, np.tile(corners, 2)])
    low, high = np.nanmin(boxes[:, :2], axis=0), np.nanmax(boxes[:, 2:], axis=0)
    span = float((high - low).max()) or 1.0
    margin = np.maximum(0.025 * span, (0.2 * span - (high - low)) / 2)
    (x0, y0), (x1, y1) = low - margin, high + margin
    ax.set(xlim=(x0, x1), ylim=(y0, y1), aspect=_stretch(rows))
    if rows.crs is None:
        factor, labels = 1.0, ("x", "y")
    elif rows.crs.is_geographic:
        factor, labels = 1.0, ("Longitude (°)", "Latitude (°)")
    else:
        factor, name = style.readable(unit_of(rows.crs), span)
        labels = (f"Easting ({name})", f"Northing ({name})")
    for axis, label in zip((ax.xaxis, ax.yaxis), labels, strict=True):
        set_ticks(axis, factor)
        axis.set_label_text(label, fontsize="small")
    if wrapped is not None:
        ax.xaxis.set_major_formatter(lambda at, _: _tick_label(at - 360 * (at > 180)))
    style.set_title(ax, title)
    return ax


def _across_antimeridian(rows: Any) -> Array | None:
    """The bounds on longitudes from 0 to 360, for lon/lat rows on both sides of 180°."""
    west, south, east, north = rows.bounds
    is_lon_lat = rows.crs is not None and rows.crs.is_geographic
    if not is_lon_lat or east - west <= 180 or not hasattr(rows, "xy"):
        return None
    x = _eastward((rows.xy if rows.all_points else shapely.get_coordinates(rows.shapes))[:, 0])
    return np.array([x.min(), south, x.max(), north]) if np.ptp(x) < 180 else None


def _eastward(lon: Any) -> Array:
    return np.where(lon < 0, lon + 360, lon)


def _stretch(rows: Extent) -> float:
    """How much longer a unit of y is than one of x: 1, except in lon/lat."""
    if rows.crs is None or not rows.crs.is_geographic:
        return 1.0
    return float(1 / np.cos(np.radians(np.clip(rows.bounds[1::2].mean(), -80, 80))))
