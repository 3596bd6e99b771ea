"""Maps of rasters."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from geosample.core.arrays import Array
from geosample.plotting import canvas, images, keys


def raster_map(
    values: Array,
    transform: Any,
    crs: Any,
    *,
    label: str,
    title: str,
    names: list[str] | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Map a 2-D array of values or, with `names`, of class codes. NaN is transparent."""
    known = np.isfinite(values)
    # The map frames the cells that have data, which may be a corner of the grid.
    rows, columns = (
        np.flatnonzero(known.any(axis=a) | ~known.any())[[0, -1]] + [0, 1] for a in (1, 0)
    )
    corners = np.reshape(transform[:6], (2, 3)) @ [np.tile(columns, 2), rows.repeat(2), np.ones(4)]
    extent: Any = SimpleNamespace(crs=crs, bounds=np.append(corners.min(1), corners.max(1)))
    ax = canvas.map_axes(extent, np.empty(0, dtype=object), title, ax)
    if names is None:
        colours, codes = keys.value_key(ax, values, label, [], **options)
    else:
        colours = keys.class_key(ax, names, label, [], **options)
        codes = np.where(known, values, -1).astype(int)
    images.draw_image(ax, colours, codes, transform, zorder=0)  # Below any layers of the user.
    return ax
