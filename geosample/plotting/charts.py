"""Charts of the diagnostics and of importances."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from geosample.core.arrays import Array, subsample
from geosample.plotting import style
from geosample.space.units import Unit

_MAX_BARS = 30
_MAX_RANKS = 20
_MAX_NAMED = 10
_MAX_POINTS = 10_000
_CURVE_STEPS = 2_000
# For each kind of profile: the axis label, and what the column `n` counts.
_PROFILES = {
    "distance": ("Distance to the nearest training row", "rows"),
    "cellsize": ("Cell size", "cells"),
}


def ranking(
    values: pd.Series, spread: pd.Series, *, label: str, title: str, ax: Axes | None
) -> Axes:
    """Horizontal bars, the largest on top."""
    order = np.argsort(-values.to_numpy(), kind="stable")[:_MAX_BARS]
    if len(values) > _MAX_BARS:
        title += f" (the top {_MAX_BARS} of {len(values):,})"
    values, places = values.iloc[order], np.arange(len(order))
    ax = style.axes(ax, (6.8, 1.4 + 0.26 * len(order)))
    errors = spread.iloc[order].fillna(0)
    ax.barh(places, values.fillna(0), xerr=errors, color=style.BLUE, error_kw={"linewidth": 0.9})
    for place in places[values.isna()]:
        ax.text(0, place, " undefined", va="center", color=style.GREY, fontsize="small")
    ax.axvline(0, color=style.INK, linewidth=0.8)
    ax.set_yticks(places, style.short_names(values.index))
    ax.set_ylim(len(order) - 0.4, -0.6)
    return style.finish(ax, title, label, "", grid="x")


def importance_scatter(x: pd.Series, y: pd.Series, label: str, ax: Axes | None) -> Axes:
    """Importance against Moran's I. The highest are named beside the chart, so none overlap."""
    ax = style.axes(ax, (7.4, 4.8))
    ax.scatter(x, y, color=style.BLUE, zorder=3)
    named = np.argsort(-y.to_numpy(), kind="stable")[:_MAX_NAMED]
    low, high = ax.get_ylim()
    heights, step = (y.to_numpy()[named] - low) / (high - low), 0.048
    for place in range(len(named) - 1, -1, -1):
        heights[place] = max(
            heights[place], heights[place + 1] + step if place + 1 < len(named) else 0
        )
    heights = np.minimum(heights, 1 - step * np.arange(len(named)))
    leader_line = {"arrowstyle": "-", "color": "#bbbbbb", "linewidth": 0.6, "relpos": (0, 0.5)}
    for row, name, height in zip(named, style.short_names(y.index[named]), heights, strict=True):
        ax.annotate(
            name,
            (x.iloc[row], y.iloc[row]),
            (1.03, height),
            textcoords="axes fraction",
            va="center",
            fontsize="small",
            arrowprops=leader_line,
        )
    title = "Importance against autocorrelation\nUpper right: possible proxies for location"
    return style.finish(ax, title, "Moran's I", label)


def slope_chart(ranks: pd.DataFrame, ax: Axes | None) -> Axes:
    """One line per feature through its rank in each column."""
    ranks = ranks.loc[ranks.mean(axis=1).sort_values(kind="stable").index[:_MAX_RANKS]]
    last, deepest = ranks.shape[1] - 1, int(ranks.max().max())
    ax = style.axes(ax, (max(6.8, 3.6 + 1.1 * last), 1.3 + 0.25 * min(deepest, 40)))
    names = style.short_names(ranks.index)
    for number, (_, line) in enumerate(ranks.iterrows()):
        colour = style.PALETTE[number] if number < len(style.PALETTE) else style.PALE
        ax.plot(line.to_numpy(), marker="o", color=colour, zorder=100 - number, clip_on=False)
        for end, side, align in ((0, -9, "right"), (last, 9, "left")):
            if np.isfinite(rank := line.iloc[end]):
                name = names[number]
                text = f"{name}  {rank:.0f}" if side < 0 else f"{rank:.0f}  {name}"
                at: Any = {"textcoords": "offset points", "ha": align, "va": "center"}
                ax.annotate(text, (end, rank), (side, 0), fontsize="small", **at)
    ax.set_xticks(range(last + 1), style.short_names(ranks.columns))
    ax.set(yticks=[], ylim=(deepest + 0.6, 0.4), xlim=(-0.02, last + 0.02))
    style.finish(ax, "Importance rank (1 is the most important)", "", "", grid="x")
    ax.spines[:].set_visible(False)
    return ax


def moran_scatter(scores: Array, lags: Array, slope: float, *, name: str, ax: Axes | None) -> Axes:
    ax = style.axes(ax, (6.4, 4.6))
    shown = subsample(len(scores), _MAX_POINTS, np.random.default_rng(0))
    alpha = float(np.clip(25 / np.sqrt(len(shown)), 0.2, 0.9))
    ax.scatter(scores[shown], lags[shown], s=10, color=style.BLUE, alpha=alpha, linewidths=0)
    ends = np.array([scores.min(), scores.max()])
    (line,) = ax.plot(ends, lags.mean() + slope * ends, color=style.RED)
    style.legend(ax, [(line, f"Slope I = {slope:.3f}")])
    labels = f"{name}, standardised", "Mean of the neighbours"
    return style.finish(ax, f"Moran scatterplot of {name}", *labels)


def lag_chart(
    table: pd.DataFrame,
    column: str,
    unit: Unit,
    *,
    label: str,
    title: str,
    fit: tuple[Array, Array, float] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """A statistic by distance, with marks sized by their pairs; and a curve with its range."""
    ax = style.axes(ax)
    factor, name = style.readable(unit, table["distance"].max())
    sizes = 12 + 45 * table["pairs"] / table["pairs"].max()
    points = ax.scatter(
        table["distance"] * factor, table[column], sizes, color=style.BLUE, zorder=3
    )
    entries: style.Entries = [(points, "Bins, sized\nby pairs")]
    if fit is not None:
        (curve,) = ax.plot(fit[0] * factor, fit[1], color=style.RED)
        reach = ax.axvline(fit[2] * factor, color=style.GREY, linestyle="--")
        entries += [(curve, "Fit"), (reach, "Range")]
    ax.axhline(0, color=style.INK, linewidth=0.8)
    ax.update_datalim([(0, 0)])
    ax.autoscale_view()
    ax.set_xlim(left=0)
    style.legend(ax, entries)
    return style.finish(ax, title, f"Distance ({name})", label)


def distance_curves(
    samples: dict[str, Array], unit: Unit, *, what: str, title: str, ax: Axes | None
) -> Axes:
    """The cumulative distribution of each sample of distances."""
    ax = style.axes(ax, (7.4, 4.2))
    factor, name = style.readable(unit, max(sample.max() for sample in samples.values()))
    entries: style.Entries = []
    for colour, (label, sample) in zip(style.PALETTE, samples.items(), strict=False):
        ranks = np.unique(np.linspace(0, len(sample) - 1, _CURVE_STEPS).round().astype(int))
        x = np.append(0, np.sort(sample)[ranks] * factor)
        y = np.append(0, (ranks + 1) / len(sample))
        entries.append((ax.step(x, y, where="post", color=colour, linewidth=2)[0], label))
    ax.set(xlim=(0, None), ylim=(0, 1.02))
    style.legend(ax, entries)
    return style.finish(ax, title, f"{what} ({name})", "Share within that distance")


def resample_histogram(
    values: Array, estimate: float, interval: tuple[float, float], *, title: str, ax: Axes | None
) -> Axes:
    ax = style.axes(ax, (7.4, 4.2))
    known = values[np.isfinite(values)]
    # A constant statistic still varies in its last digits, which is too little to form bins.
    is_flat = np.allclose(known, estimate, rtol=1e-12, atol=0)
    span = (estimate - 0.5, estimate + 0.5) if is_flat else None
    ax.hist(known, 31, range=span, color=style.BLUE)
    entries: style.Entries = [(ax.axvline(estimate, color=style.INK), "Estimate")]
    if np.isfinite(interval).all():
        entries.append(
            (ax.axvspan(*interval, color=style.ORANGE, alpha=0.25, zorder=0.9), "Interval")
        )
    style.legend(ax, entries)
    return style.finish(ax, title, "Statistic", "Resamples", grid="y")


def score_profile(
    table: pd.DataFrame, metric: str, unit: Unit, *, label: str, title: str, ax: Axes | None
) -> Axes:
    """A score against the table's first column, labelled with the column `n` if there is room."""
    ax, along = style.axes(ax, (7.4, 4.4)), table.columns[0]
    distances, y, counts = (table.sort_values(along)[c].to_numpy() for c in (along, metric, "n"))
    factor, name = style.readable(unit, distances.max())
    x, (x_label, counted) = distances * factor, _PROFILES[along]
    (line,) = ax.plot(x, y, marker="o", color=style.BLUE)
    if len(x) <= _MAX_NAMED:
        at: Any = {"textcoords": "offset points", "ha": "center", "fontsize": "small"}
        at["bbox"] = {"facecolor": "white", "linewidth": 0, "pad": 1}
        for point in np.isfinite(y).nonzero()[0]:
            ax.annotate(f"{counts[point]:,}", (x[point], y[point]), (0, 8), **at)
        style.legend(ax, [(line, f"Score, with the\nnumber of {counted}")])
    ax.margins(0.06, 0.12)
    ax.set_xlim(left=0)
    return style.finish(ax, title, f"{x_label} ({name})", label)
