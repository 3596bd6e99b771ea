"""Cells drawn as an image, which has neither the gaps nor the moiré of many small marks."""

from collections.abc import Sequence

import numpy as np
import scipy
from matplotlib.axes import Axes
from matplotlib.transforms import Affine2D

from geosample.core.arrays import Array, subsample

_PIXELS = 520
_MIN_LATTICE = 400
_MAX_CELLS = 20_000_000
_PROBES = 200


def draw_image(
    ax: Axes, colours: Array, codes: Array, transform: Sequence[float], *, zorder: int = 2
) -> None:
    """`codes` is 2-D, and -1 where transparent. `transform` maps a column and row to x and y."""
    shades = (np.vstack([colours, (1, 1, 1, 0)]) * 255).round().astype(np.uint8)
    a, b, c, d, e, f = transform[:6]
    limits, (height, width) = ax.axis(), codes.shape
    ax.imshow(
        shades[codes],
        extent=(0, width, 0, height),
        origin="lower",
        transform=Affine2D.from_values(a, d, b, e, c, f) + ax.transData,
        interpolation="antialiased",
        aspect=ax.get_aspect(),
        zorder=zorder,
    )
    ax.axis(limits)


def draw_binned(ax: Axes, xy: Array, colours: Array, codes: Array) -> None:
    spans = np.ptp(xy, axis=0)
    # Pixels no finer than the rows' mean spacing, or the map would have holes.
    pixel = max(spans.max() / _PIXELS, 1.05 * np.sqrt(spans.prod() / len(xy))) or 1.0
    _draw_cells(ax, xy, np.full(2, pixel), colours, codes)


def draw_lattice(ax: Axes, xy: Array, colours: Array, codes: Array) -> bool:
    """Draw the points as cells if they are the centres of a raster's, in its CRS or another."""
    if len(xy) < _MIN_LATTICE or (found := _lattice_steps(xy)) is None:
        return False
    if (np.abs(found).min(axis=2) < 1e-4 * np.abs(found).max(axis=2)).all():
        size = np.median(np.abs(found).max(axis=1), axis=0)
        steps = (xy - xy[0]) / size
        if np.abs(steps - steps.round()).max() < 0.2 and np.ptp(steps, axis=0).prod() < _MAX_CELLS:
            _draw_cells(ax, xy, size, colours, codes)
            return True
    # A rotated or warped lattice: each pixel takes the nearest point, if that is within a cell.
    reach = 0.55 * np.quantile(np.linalg.norm(found, axis=(1, 2)), 0.9)
    low, spans = xy.min(axis=0) - reach, np.ptp(xy, axis=0) + 2 * reach
    pixel = spans.max() / (1.5 * _PIXELS)
    centres = np.meshgrid(*(np.arange(pixel / 2, span, pixel) for span in spans))
    nearest = scipy.spatial.KDTree(xy, balanced_tree=False).query(
        np.dstack(centres) + low, distance_upper_bound=reach
    )[1]
    draw_image(ax, colours, np.append(codes, -1)[nearest], (pixel, 0, low[0], 0, pixel, low[1]))
    return True


def _lattice_steps(xy: Array) -> Array | None:
    """At some points, the two steps to their neighbours; None unless they form a regular grid."""
    probes = xy[subsample(len(xy), _PROBES, np.random.default_rng(0))]
    tree = scipy.spatial.KDTree(xy, balanced_tree=False, compact_nodes=False)
    steps = xy[tree.query(probes, range(2, 22))[1]] - probes[:, None]
    lengths, first = np.linalg.norm(steps, axis=2), steps[:, :1]
    is_across = np.abs((steps * first).sum(axis=2)) < 0.6 * lengths * lengths[:, :1]
    pairs = np.stack([first[:, 0], steps[np.arange(len(steps)), is_across.argmax(axis=1)]], axis=1)
    misses = tree.query(probes[:, None] - pairs)[0].max(axis=1)
    is_regular = is_across.any(axis=1) & (misses < 0.1 * lengths[:, 0])
    return pairs[is_regular] if is_regular.mean() > 0.6 else None


def _draw_cells(ax: Axes, xy: Array, size: Array, colours: Array, codes: Array) -> None:
    low = xy.min(axis=0) - size / 2
    column, row = (((xy[:, axis] - low[axis]) / size[axis]).astype(np.intp) for axis in (0, 1))
    image = np.full((row.max() + 1, column.max() + 1), -1, dtype=np.int32)
    image[row, column] = codes
    draw_image(ax, colours, image, (size[0], 0, low[0], 0, size[1], low[1]))
