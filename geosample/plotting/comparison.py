"""Plots of scores by model and scheme: one row per model, and one colour per scheme."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.transforms import ScaledTranslation

from geosample.core.result import number
from geosample.plotting import style

ScoresByRun = dict[tuple[Any, Any], pd.Series]

_MARKERS = "osD^v"


def dots(scores: ScoresByRun, label: str, title: str, ax: Axes | None) -> Axes:
    """Each of `scores` has a score and the ends of its interval. The first model is at the top."""
    ax = _axes(scores, 0.24, ax)
    for row, _, values, look in _rows(scores):
        score, low, high = values.to_numpy(dtype=float)
        if not np.isnan(score):
            ax.hlines(row, low, high, color=look["color"], linewidth=1.5)
            ax.scatter(score, row, 30, zorder=3, **look)
        # The values form a column beside the plot, where they cannot collide.
        text = "undefined" if np.isnan(score) else number(score, 3)
        ax.text(1.02, row, text, va="center", size="small", transform=ax.get_yaxis_transform())
    return _finish(ax, scores, title, label, legend_gap=0.55)


def boxes(scores: ScoresByRun, label: str, ax: Axes | None) -> Axes:
    ax = _axes(scores, 0.32, ax)
    for row, height, values, look in _rows(scores):
        if values.empty:
            ax.text(0.02, row, "undefined", va="center", transform=ax.get_yaxis_transform())
            continue
        ax.boxplot(
            values,
            positions=[row],
            widths=height * 0.8,
            orientation="horizontal",
            patch_artist=True,
            showfliers=False,
            manage_ticks=False,
            boxprops={"facecolor": (look["color"], 0.3), "edgecolor": look["color"]},
            medianprops={"color": style.INK},
        )
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(values)) * height
        size = np.clip(1500 / len(values), 2, 20)
        ax.scatter(values, row + jitter, size, linewidths=0, zorder=3, **look)
    return _finish(ax, scores, f"{label} of each fold", label, legend_gap=0)


def _names(scores: ScoresByRun) -> list[list[Any]]:
    """The models and the schemes, in order."""
    return [list(dict.fromkeys(names)) for names in zip(*scores, strict=True)]


def _look(scheme: int) -> dict[str, Any]:
    colour = style.PALETTE[scheme % len(style.PALETTE)]
    return {"color": colour, "marker": _MARKERS[scheme % len(_MARKERS)]}


def _axes(scores: ScoresByRun, inches_per_run: float, ax: Axes | None) -> Axes:
    return style.axes(ax, (8, max(1.3 + inches_per_run * len(scores), 2.4)))


def _rows(scores: ScoresByRun) -> Iterator[tuple[float, float, pd.Series, Any]]:
    """The vertical position, height, values and marker style of each run."""
    models, schemes = _names(scores)
    height = 0.8 / len(schemes)
    for (model, scheme), values in scores.items():
        place = schemes.index(scheme)
        yield models.index(model) - 0.4 + height * (place + 0.5), height, values, _look(place)


def _finish(ax: Axes, scores: ScoresByRun, title: str, label: str, legend_gap: float) -> Axes:
    """`legend_gap` is in inches."""
    models, schemes = _names(scores)
    ax.set_yticks(range(len(models)), style.short_names(models))
    ax.set_ylim(len(models) - 0.5, -0.5)
    ax.set_yticks(np.arange(len(models) - 1) + 0.5, minor=True)
    ax.tick_params(axis="y", which="both", length=0)
    ax.grid(axis="y", which="minor", color="#ececec")
    markers = [Line2D([], [], linestyle="", **_look(place)) for place in range(len(schemes))]
    entries: style.Entries = list(zip(markers, style.short_names(schemes), strict=True))
    beside = ax.transAxes + ScaledTranslation(legend_gap, 0, ax.figure.dpi_scale_trans)
    style.legend(ax, entries, "Scheme", bbox_transform=beside)
    return style.finish(ax, title, label, "", grid="x")
