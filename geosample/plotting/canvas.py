"""Map Axes with a readable scale, and fast drawing of rows and areas on them."""

from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.path import Path
from matplotlib.ticker import FuncFormatter, MaxNLocator

from geosample.core.arrays import Array, members
from geosample.plotting import style

# Past this many rows, marks are smaller than pixels, so they are drawn as one image.
MAX_MARKS = 40_000
_PIXELS = 520


class Rows(Protocol):
    crs: Any
    xy: Array
    all_points: bool

    @property
    def shapes(self) -> Array: ...
    @property
    def bounds(self) -> Array: ...


class _ScaledTicks(MaxNLocator):
    """Ticks that are round numbers after scaling, as kilometres on a map in feet."""

    def __init__(self, factor: float) -> None:
        super().__init__(6, steps=[1, 2, 5, 10], min_n_ticks=1)
        self._factor = factor

    def tick_values(self, vmin: float, vmax: float) -> Any:
        return (
            np.asarray(super().tick_values(vmin * self._factor, vmax * self._factor)) / self._factor
        )


def aspect(rows: Rows) -> float:
    """Height over width of the rows' map, within what a page can hold."""
    width, height = rows.bounds[2:] - rows.bounds[:2]
    return float(np.clip(height * _stretch(rows) / width if width else 2, 0.25, 1.2))


def map_axes(rows: Rows, areas: Array, title: str, ax: Axes | None) -> Axes:
    """Axes that show all of the rows and areas, with equal aspect."""
    ax = style.axes(ax, (7.4, min(5.2 * aspect(rows) + 1.3, 6.2)))
    boxes = np.vstack([rows.bounds, shapely.bounds(areas)])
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
        info = rows.crs.axis_info[0]
        name = {"metre": "m"}.get(
            info.unit_name, "ft" if "foot" in info.unit_name else info.unit_name
        )
        unit: Any = SimpleNamespace(name=name, metres=info.unit_conversion_factor)
        factor, name = style.readable(unit, span)
        labels = (f"Easting ({name})", f"Northing ({name})")
    for axis, label in zip((ax.xaxis, ax.yaxis), labels, strict=True):
        axis.set_major_locator(_ScaledTicks(factor))
        axis.set_major_formatter(FuncFormatter(lambda at, _: f"{round(at * factor, 8) + 0:,.10g}"))
        axis.set_label_text(label, fontsize="small")
    ax.tick_params(labelsize="small")
    style.set_title(ax, title)
    return ax


def draw_rows(
    ax: Axes, rows: Rows, colours: Array, codes: Array, order: Array | None = None
) -> None:
    """Draw each row in ``colours[code]``; with `order`, only those rows, the last on top."""
    chosen = slice(None) if order is None else order
    xy, codes = rows.xy[chosen], codes[chosen]
    if len(rows.xy) > MAX_MARKS:
        _draw_pixels(ax, rows, xy, colours, codes)
        return
    if not rows.all_points:
        parts, owner = _parts(rows.shapes[chosen])
        dimensions, shades = shapely.get_dimensions(parts), colours[codes[owner]]
        edge = 0.2 if len(parts) < 3_000 else 0
        areas, lines, points = dimensions == 2, dimensions == 1, dimensions == 0
        draw_areas(ax, parts[areas], facecolors=shades[areas], edgecolors="white", linewidths=edge)
        paths = [shapely.get_coordinates(line) for line in parts[lines]]
        ax.add_collection(LineCollection(paths, colors=shades[lines], zorder=2), autolim=False)
        xy, codes = shapely.get_coordinates(parts[points]), codes[owner[points]]
    inches = np.array(ax.bbox.size) / ax.figure.dpi
    size = np.clip(72**2 * inches.prod() * _ink(rows) / len(rows.xy), 1.5, 7 * inches.max())
    ax.scatter(xy[:, 0], xy[:, 1], c=colours[codes], s=size, linewidths=0, zorder=2)


def draw_areas(ax: Axes, areas: Array, **look: Any) -> PathCollection:
    """One path per area, holes included."""
    parts, owner = _parts(areas)
    rings, part = shapely.get_rings(shapely.orient_polygons(parts), return_index=True)
    vertices, ring = shapely.get_coordinates(rings, return_index=True)
    steps = np.full(len(ring), Path.LINETO)
    steps[np.diff(ring, append=-1) != 0] = Path.CLOSEPOLY
    steps[np.diff(ring, prepend=-1) != 0] = Path.MOVETO
    paths = [Path(vertices[at], steps[at]) for at in members(owner[part[ring]], len(areas))]
    collection = PathCollection(paths, **look)
    ax.add_collection(collection, autolim=False)
    return collection


def _stretch(rows: Rows) -> float:
    """How much longer a unit of y is than one of x: 1, except in lon/lat."""
    if rows.crs is None or not rows.crs.is_geographic:
        return 1.0
    return float(1 / np.cos(np.radians(np.clip(rows.bounds[1::2].mean(), -80, 80))))


def _ink(rows: Rows) -> float:
    """The share of the map to cover with marks: all of it for a lattice, which is a raster."""
    is_lattice = len(rows.xy) > 500 and len(np.unique(rows.xy[:, 0])) < 3 * np.sqrt(len(rows.xy))
    return 1.3 if is_lattice else 0.33


def _parts(shapes: Array) -> tuple[Array, Array]:
    """Single points, lines and polygons, also from inside collections, and the row of each."""
    outer, row = shapely.get_parts(shapes, return_index=True)
    inner, part = shapely.get_parts(outer, return_index=True)
    return inner, row[part]


def _draw_pixels(ax: Axes, rows: Rows, xy: Array, colours: Array, codes: Array) -> None:
    low, spans = rows.bounds[:2], rows.bounds[2:] - rows.bounds[:2]
    # Pixels no finer than the rows' mean spacing, or a raster would come out full of holes.
    spacing = 1.05 * np.sqrt(spans.prod() / len(rows.xy))
    pixel = max(spans.max() / _PIXELS, spacing) or 1.0
    width, height = (spans / pixel).astype(int) + 1
    image = np.full((height, width), len(colours))
    column, row = (((xy[:, axis] - low[axis]) / pixel).astype(np.intp) for axis in (0, 1))
    image[row, column] = codes % len(colours)
    (x0, y0), (x1, y1) = low, low + pixel * np.array([width, height])
    shades = (np.vstack([colours, np.zeros(4)]) * 255).astype(np.uint8)
    ax.imshow(
        shades[image],
        extent=(x0, x1, y0, y1),
        origin="lower",
        interpolation="nearest",
        aspect=ax.get_aspect(),
        zorder=2,
    )
