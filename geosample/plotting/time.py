"""Charts with time on the x axis."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from geosample.core.arrays import Array
from geosample.core.errors import count
from geosample.plotting import style
from geosample.plotting.maps import ROLES

_TIME_BINS, _PLACE_BINS, _PIXELS = 250, 300, 1_500
_MAX_NAMES = 8


def role_chart(
    places: Array,
    steps: Array,
    times: pd.Index,
    roles: Iterable[Array],
    names: Sequence[str],
    *,
    title: str,
    ax: Axes | None,
) -> Axes:
    """A band per fold, of places by time. Rows that share a cell mix their roles' colours."""
    ax = style.axes(ax, (8.2, float(np.clip(1.6 + 0.6 * len(names), 4.2, 8.5))))
    n_places = int(places.max()) + 1
    height = min(n_places, max(_PLACE_BINS // len(names), 20))
    column, at_pixel, extent = _columns(_time_axis(ax, times))
    width = column.max() + 2  # The last column stays empty, for times without rows.
    cells = (places * height // n_places) * width + column[steps]
    colours, totals = to_rgba_array(list(ROLES.values())), np.zeros(3, dtype=np.int64)
    for band, role in enumerate(roles):
        counts = np.bincount(cells * 3 + role, minlength=height * width * 3).reshape(height, -1, 3)
        totals += counts.sum(axis=(0, 1))
        mixed = (counts @ colours / counts.sum(axis=2, keepdims=True).clip(1)).clip(0, 1)
        edges = (n_places + 0.5, 0.5) if len(names) == 1 else (band + 0.44, band - 0.44)
        image = (mixed * 255).round().astype(np.uint8)[:, at_pixel]
        ax.imshow(image, extent=(*extent, *edges), aspect="auto", interpolation="nearest")
    if len(names) == 1:
        ax.yaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    else:
        ax.set_yticks(range(len(names)), names, fontsize="small")
        ax.set_ylim(len(names) - 0.5, -0.5)
    counted = [f"{r} ({n:,})" if len(names) == 1 else r for r, n in zip(ROLES, totals, strict=True)]
    style.legend(ax, [(Patch(color=colours[n]), counted[n]) for n in (2, 1, 0)])
    y = "Place" if len(names) == 1 else f"Fold (each band shows {count(n_places, 'place')})"
    style.finish(ax, title, "Time", y).grid(False)
    return ax


def score_chart(
    times: pd.Index, spans: Array, scores: Array, *, title: str, label: str, ax: Axes | None
) -> Axes:
    """Each fold's score, as a line from its first test step to its last."""
    ax = style.axes(ax)
    starts, ends = _time_axis(ax, times)[spans].T
    ax.hlines(scores, starts, ends, color=style.BLUE, alpha=0.6)
    ax.plot((starts + ends) / 2, scores, "o", color=style.BLUE)
    if n_missing := int(np.isnan(scores).sum()):
        title += f" ({n_missing:,} with no value)"
    return style.finish(ax, title, "Time tested", label)


def _time_axis(ax: Axes, times: pd.Index) -> Array:
    """Set the ticks, and return where each time lies."""
    if isinstance(times, pd.DatetimeIndex):
        locator = dates.AutoDateLocator(minticks=3, maxticks=8)
        ax.xaxis.set_major_locator(locator)
        ax.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
        return np.asarray(dates.date2num(times.to_numpy()))
    if times.dtype.kind == "f":
        ax.xaxis.set_major_locator(MaxNLocator(8, integer=not (times % 1).any()))
        ax.ticklabel_format(axis="x", useOffset=False)
        return times.to_numpy()
    ticks = range(0, len(times), -(-len(times) // _MAX_NAMES))
    ax.set_xticks(ticks, style.short_names(times[n] for n in ticks), rotation=30, ha="right")
    return np.arange(len(times), dtype=float)


def _columns(x: Array) -> tuple[Array, Array, tuple[float, float]]:
    """The column of each time, the column under each pixel or -1, and the pixels' extent."""
    finest = np.ptp(x) / _TIME_BINS or 1.0
    bins, column = np.unique((x - x.min()) // finest, return_inverse=True)
    middles = np.bincount(column, x) / np.bincount(column)
    half = max(np.median(np.diff(middles)) if len(bins) > 1 else 1.0, finest) / 2
    extent = (middles[0] - half, middles[-1] + half)
    pixels = np.linspace(*extent, _PIXELS)
    nearest = np.searchsorted((middles[1:] + middles[:-1]) / 2, pixels)
    return column, np.where(np.abs(pixels - middles[nearest]) <= 1.6 * half, nearest, -1), extent
