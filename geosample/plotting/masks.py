"""Marking a part of a map that is already drawn."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array

from geosample.core.arrays import Array
from geosample.plotting import style

_PIXELS = 900
_STRIPES = 70
# Dark stripes on a pale veil are visible on every colour.
_COLORS = to_rgba_array([(0, 0, 0, 0), (1, 1, 1, 0.5), style.INK])


def hatch_cells(ax: Axes, is_marked: Array) -> None:
    """Hatch some cells of the raster that `ax` shows. `is_marked` has that raster's shape."""
    image, limits = ax.images[0], ax.axis()
    zoom = -(-_PIXELS // max(is_marked.shape))
    fine = is_marked.repeat(zoom, axis=0).repeat(zoom, axis=1)
    period = max(fine.shape) / _STRIPES
    is_stripe = np.add.outer(*map(np.arange, fine.shape)) % period < period / 4
    ax.imshow(
        (255 * _COLORS).astype(np.uint8)[fine * (1 + is_stripe)],
        extent=image.get_extent(),
        origin=image.origin,
        transform=image.get_transform(),
        aspect=ax.get_aspect(),
    )
    ax.axis(limits)


def cross_points(ax: Axes, xy: Array) -> None:
    size = np.clip(6_000 / max(len(xy), 1), 2, 20)
    ax.scatter(xy[:, 0], xy[:, 1], s=size, marker="x", color=style.INK, linewidths=0.6, zorder=5)
