"""Curves of each fold, drawn faintly under the pooled curve."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes

from geosample.core.arrays import Array
from geosample.plotting import style

Curve = tuple[Array, Array]
_DASHES = ["-", "--", ":", "-."]
_RATES = {"sensitivity": "Sensitivity", "specificity": "Specificity", "tss": "TSS"}


def roc(pooled: dict[Any, Curve], by_fold: list[Curve], *, title: str, ax: Axes | None) -> Axes:
    """Keys that are (model, scheme) get a colour per model and a line style per scheme."""
    ax = style.axes(ax, (7.4, 4.8))
    entries = _faint(ax, by_fold, style.BLUE)
    keys = [key if isinstance(key, tuple) else (key,) for key in pooled]
    models, schemes = (list(dict.fromkeys(key[end] for key in keys)) for end in (0, -1))
    names = zip(*map(style.short_names, zip(*keys, strict=True)), strict=True)
    for key, name, (false, true) in zip(keys, names, pooled.values(), strict=True):
        hue = schemes.index(key[-1]) if len(models) == 1 else models.index(key[0])
        colour = style.INK if by_fold else style.PALETTE[hue % len(style.PALETTE)]
        dash = _DASHES[schemes.index(key[-1]) % len(_DASHES)]
        (line,) = ax.plot(false, true, color=colour, linestyle=dash, linewidth=1.8)
        area = f"{np.trapezoid(true, false):.3f}" if len(true) else "undefined"
        entries.append((line, f"{', '.join(name)} (AUC {area})"))
    entries.append((_diagonal(ax, 0, 1), "No skill"))
    style.legend(ax, entries)
    return style.finish(ax, title, "False positive rate (1 - specificity)", "Sensitivity")


def calibration(
    pooled: Curve, by_fold: list[Curve], *, what: str, title: str, ax: Axes | None
) -> Axes:
    ax = style.axes(ax, (6.8, 4.8))
    entries = _faint(ax, by_fold, style.BLUE)
    entries.append((ax.plot(*pooled, color=style.INK, marker="o", linewidth=1.8)[0], "Pooled"))
    values = np.concatenate([axis for curve in (pooled, *by_fold) for axis in curve])
    entries.append((_diagonal(ax, values.min(), values.max()), "Perfect calibration"))
    style.legend(ax, entries)
    return style.finish(ax, title, f"Predicted {what}", f"Observed {what}")


def thresholds(
    pooled: pd.DataFrame, by_fold: list[pd.DataFrame], *, title: str, ax: Axes | None
) -> Axes:
    ax = style.axes(ax, (7.6, 4.4))
    entries: style.Entries = []
    for colour, (rate, name) in zip(style.PALETTE, _RATES.items(), strict=False):
        _faint(ax, [(table["threshold"], table[rate]) for table in by_fold], colour)
        (line,) = ax.plot(pooled["threshold"], pooled[rate], color=colour, linewidth=2.2, zorder=3)
        entries.append((line, f"{name}, pooled"))
    best = [table.loc[table["tss"].idxmax()] for table in by_fold if table["tss"].notna().any()]
    if best:
        peaks = pd.DataFrame(best)
        entries.append((ax.plot([], [], color=style.GREY, linewidth=0.8)[0], "Each fold"))
        marks = ax.scatter(peaks["threshold"], peaks["tss"], s=22, color=style.INK, zorder=4)
        entries.append((marks, "Best TSS of a fold"))
    ax.set_xlim(0, 1)
    style.legend(ax, entries)
    return style.finish(ax, title, "Threshold on the predicted probability", "Rate")


def _faint(ax: Axes, curves: list[Curve], colour: Any) -> style.Entries:
    lines = [ax.plot(x, y, color=colour, alpha=0.4, linewidth=0.8)[0] for x, y in curves if len(x)]
    return [(line, "Each fold") for line in lines[:1]]


def _diagonal(ax: Axes, low: float, high: float) -> Artist:
    ax.set_aspect("equal")
    return ax.plot([low, high], [low, high], color="#555555", linewidth=1, dashes=(1, 3))[0]
