"""Fold scores by model and scheme."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from geosample.core.result import number
from geosample.plotting import style

Scores = dict[tuple[Any, Any], pd.Series]


def bars(scores: Scores, label: str, title: str, ax: Axes | None) -> Axes:
    """Each of `scores` is a height, and the low and high ends of its interval or NaN."""

    def draw(ax: Axes, at: float, width: float, values: pd.Series, colour: Any) -> None:
        score, low, high = values.to_numpy(dtype=float)
        error = np.nan_to_num([[score - low], [high - score]]).clip(0)
        bar = ax.bar(at, score, width, yerr=error, color=colour, error_kw={"linewidth": 1})
        ax.bar_label(bar, [number(score, 3)], fontsize="small", padding=2)

    ax = _grouped(scores, draw, ax)
    ax.margins(y=0.1)
    return style.finish(ax, title, "", label, grid="y")


def boxes(scores: Scores, label: str, ax: Axes | None) -> Axes:
    def draw(ax: Axes, at: float, width: float, values: pd.Series, colour: Any) -> None:
        ax.boxplot(
            values,
            positions=[at],
            widths=width * 0.85,
            patch_artist=True,
            showfliers=False,
            manage_ticks=False,
            boxprops={"facecolor": (colour, 0.3), "edgecolor": colour},
            medianprops={"color": style.INK},
        )
        jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(values)) * width
        size = np.clip(1500 / len(values), 2, 20)
        ax.scatter(at + jitter, values, size, color=colour, linewidths=0, zorder=3)

    return style.finish(_grouped(scores, draw, ax), f"{label} of each fold", "", label, grid="y")


def _grouped(scores: Scores, draw: Callable[..., None], ax: Axes | None) -> Axes:
    """Models along the axis, and a colour per scheme."""
    models, schemes = (list(dict.fromkeys(key[part] for key in scores)) for part in (0, 1))
    ax = style.axes(ax, (float(np.clip(2.5 + 0.55 * len(scores), 6.8, 14)), 4.2))
    colours = [style.PALETTE[place % len(style.PALETTE)] for place in range(len(schemes))]
    step = 0.8 / len(schemes)
    for (model, scheme), values in scores.items():
        place = schemes.index(scheme)
        at = models.index(model) - 0.4 + step * (place + 0.5)
        if values.head(1).notna().any():
            draw(ax, at, step * 0.92, values, colours[place])
        else:
            ax.text(
                at, 0.05, "undefined", rotation=90, ha="center", transform=ax.get_xaxis_transform()
            )
    ax.set_xticks(range(len(models)), [style.short(model) for model in models])
    ax.set_xlim(-0.55, len(models) - 0.45)
    entries: style.Entries = [
        (Patch(color=c), style.short(s)) for c, s in zip(colours, schemes, strict=True)
    ]
    style.legend(ax, entries, "Scheme")
    return ax
