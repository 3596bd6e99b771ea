"""Design-based estimates with their intervals, and the samples behind them."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from geosample.core.arrays import Array
from geosample.core.result import level_text
from geosample.plotting import canvas, style

_MAX_WRITTEN_CLASSES = 14
_LARGE_UNITS = {1e12: ", in trillions", 1e9: ", in billions", 1e6: ", in millions"}


def intervals(
    table: pd.DataFrame, mapped: Array | None, label: str, level: float, title: str, ax: Axes | None
) -> Axes:
    """A row for each estimate, largest first, with a cross at the map's own value."""
    order = np.argsort(table["estimate"].fillna(-np.inf).to_numpy(), kind="stable")
    table, rows = table.iloc[order], np.arange(len(table))
    ax = style.axes(ax, (7.6, float(np.clip(1.6 + 0.35 * len(table), 2.6, 14))))
    lines = ax.hlines(rows, table["low"], table["high"], color=style.BLUE, linewidth=2)
    dots = ax.scatter(table["estimate"], rows, 36, color=style.BLUE, zorder=3)
    entries: style.Entries = [(dots, "Estimate"), (lines, f"{level_text(level)} interval")]
    if mapped is not None:
        crosses = ax.scatter(mapped[order], rows, 40, color=style.INK, marker="x", zorder=4)
        entries.append((crosses, "As mapped"))
    ax.set_yticks(rows, style.short_names(table.index))
    ax.set_ylim(-0.6, len(table) - 0.4)
    # Long tick labels would leave room for too few ticks.
    largest = table[["estimate", "high"]].abs().max(axis=None)
    factor, words = next((item for item in _LARGE_UNITS.items() if largest >= item[0]), (1, ""))
    canvas.set_ticks(ax.xaxis, 1 / factor)
    style.legend(ax, entries)
    return style.finish(ax, title, label + words, "", grid="x")


def agreement(
    mapped: Array, observed: Array, weights: Array, name: str, title: str, ax: Axes | None
) -> Axes:
    """Observed against mapped values. A dot's size shows the area that its point represents."""
    ax = style.axes(ax, (7.2, 5.2))
    sizes = np.clip(4_000 / len(weights), 3, 30) * weights / weights.mean()
    dots = ax.scatter(mapped, observed, sizes, color=style.BLUE, alpha=0.6, linewidths=0)
    low, high = np.nanmin([mapped, observed]), np.nanmax([mapped, observed])
    (line,) = ax.plot([low, high], [low, high], color=style.INK, linewidth=1)
    ax.set_aspect("equal")
    style.legend(ax, [(dots, "Point, sized by the\narea it represents"), (line, "No error")])
    return style.finish(ax, title, "Mapped", f"Observed ({name})")


def distribution(
    observed: Array, weights: Array, mean: pd.Series, name: str, title: str, ax: Axes | None
) -> Axes:
    """The estimated share of the area at each value, with the mean and its interval."""
    ax = style.axes(ax)
    ax.hist(observed, min(max(len(observed) // 10, 5), 30), weights=weights, color=style.PALE)
    band = ax.axvspan(mean["low"], mean["high"], color=style.BLUE, alpha=0.3, linewidth=0)
    line = ax.axvline(mean["estimate"], color=style.BLUE)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    style.legend(ax, [(line, "Mean"), (band, "Its interval")])
    return style.finish(ax, title, name, "Share of the area", grid="y")


def error_matrix(shares: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Shares of the area, shaded within each mapped class so that rare classes are visible."""
    size, values = len(shares), shares.to_numpy()
    side = float(np.clip(3.4 + 0.4 * size, 4.4, 11))
    ax = style.axes(ax, (side + 1.6, side))
    within_rows = shares.div(shares.sum(axis=1), axis=0).to_numpy()
    image = ax.imshow(within_rows, cmap="Blues", vmin=0, vmax=1)
    label = "Share of the mapped class"
    ax.figure.colorbar(image, ax=ax, label=label, format=PercentFormatter(1), shrink=0.8)
    for row, column in np.argwhere((values > 0) & (size <= _MAX_WRITTEN_CLASSES)):
        colour = "white" if within_rows[row, column] > 0.55 else style.INK
        text = f"{values[row, column]:.1%}" if values[row, column] >= 0.0005 else "<0.1%"
        ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
    names = style.short_names(shares.index)
    ax.set_xticks(range(size), names, rotation=40, ha="right", rotation_mode="anchor")
    ax.set_yticks(range(size), names)
    ax.set(xlabel="Observed", ylabel="Mapped")
    style.set_title(ax, "Error matrix, in percent of the area")
    return ax
