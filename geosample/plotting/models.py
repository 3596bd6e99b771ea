"""Plots of a confusion matrix, and of a model's response to a feature."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from geosample.core.arrays import Array
from geosample.core.result import number
from geosample.plotting import fonts, style

_MAX_WRITTEN, _MAX_NAMED = 15, 60


def confusion(matrix: pd.DataFrame, report: pd.DataFrame, *, title: str, ax: Axes | None) -> Axes:
    """Counts, shaded by their share of the observed class so that rare classes are visible."""
    counts, size = matrix.to_numpy(), len(matrix)
    side = float(np.clip(3.6 + 0.4 * size, 4.6, 11))
    ax = style.axes(ax, (side + 1.6, side))
    totals = counts.sum(axis=1, keepdims=True)
    shares = counts / np.where(totals, totals, np.nan)
    image = ax.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    label = "Share of the observed class"
    ax.figure.colorbar(image, ax=ax, label=label, format=PercentFormatter(1), shrink=0.8)
    if size <= _MAX_WRITTEN:
        for row, column in zip(*counts.nonzero(), strict=True):
            count = counts[row, column]
            text = f"{count:,.0f}" if count == round(count) else number(count, 1)
            colour = "white" if shares[row, column] > 0.55 else style.INK
            ax.text(column, row, text, ha="center", va="center", color=colour, fontsize="small")
    unlearned = report["unlearned_folds"] > 0
    names = [
        name + "*" * lacking
        for name, lacking in zip(style.short_names(report.index), unlearned, strict=True)
    ]
    shown = slice(None, None, -(-size // _MAX_NAMED))

    def ticks(accuracy: str) -> list[str]:
        rates = [f" ({rate:.0%})" if rate >= 0 else "" for rate in report[accuracy]]
        return [name + rate for name, rate in zip(names, rates, strict=True)][shown]

    ax.set_xticks(
        range(size)[shown],
        ticks("users_accuracy"),
        size="small",
        rotation=40,
        ha="right",
        rotation_mode="anchor",
    )
    ax.set_yticks(range(size)[shown], ticks("producers_accuracy"), fontsize="small")
    footnote = "\n* At least one fold had no training row of this class" * bool(unlearned.any())
    ax.set_xlabel(f"Predicted (user's accuracy){footnote}")
    ax.set_ylabel("Observed (producer's accuracy)")
    style.set_title(ax, title)
    fonts.add_fallbacks(ax)
    return ax


def response(
    table: pd.DataFrame, deciles: Array | None, *, what: str, each: str, title: str, ax: Axes | None
) -> Axes:
    """A curve per column of `table` or, for a feature without `deciles`, a dot per category."""
    ax = style.axes(ax, (7.4, 4.4))
    entries: style.Entries
    if deciles is None:
        x = np.arange(len(table))
        folds = ax.plot(x, table.to_numpy(), "o", color=style.BLUE, alpha=0.5, markersize=4)
        (mean,) = ax.plot(x, table.mean(axis=1).to_numpy(), "_", color=style.INK, ms=22, mew=2)
        ax.set_xticks(x, style.short_names(table.index), rotation=30, ha="right")
        ax.set_xlim(-0.5, len(table) - 0.5)
        entries = []
    else:
        x = table.index.to_numpy()
        folds = ax.plot(x, table.to_numpy(), color=style.BLUE, alpha=0.5, linewidth=0.9)
        # Only where every fold has a curve, since the mean would jump where a curve ends.
        means = table.mean(axis=1, skipna=False).to_numpy()
        (mean,) = ax.plot(x, means, color=style.INK, linewidth=2)
        foot = ax.get_xaxis_transform()
        (rug,) = ax.plot(deciles, np.full(len(deciles), 0.02), "|", c=style.GREY, transform=foot)
        entries = [(rug, "Deciles of the data")]
    style.legend(ax, [(folds[0], each), (mean, "Mean"), *entries])
    return style.finish(ax, title, str(table.index.name), what)
