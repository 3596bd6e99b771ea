"""A plot of the steps of a feature selection."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from geosample.plotting import style

_MAX_NAMED = 40


def search_path(
    tried: pd.DataFrame, best: pd.DataFrame, *, label: str, title: str, ax: Axes | None
) -> Axes:
    """One row per set size, in the order of `best`, labelled with the features that changed."""
    ax = style.axes(ax, (8.4, float(np.clip(1.9 + 0.32 * len(best), 3.2, 12))))
    rows, chosen = np.arange(len(best)), best["chosen"].to_numpy()
    jitter = np.random.default_rng(0).uniform(-0.15, 0.15, len(tried))
    at = best.index.get_indexer(tried["n_features"]) + jitter
    others = ~tried["score"].eq(tried["n_features"].map(best["score"]))
    (cloud,) = ax.plot(tried["score"][others], at[others], ".", color=style.GREY, alpha=0.5)
    (path,) = ax.plot(best["score"], rows, "o-", color=style.BLUE, markersize=5)
    (winner,) = ax.plot(
        best["score"][chosen], rows[chosen], "*", color=style.ORANGE, mec=style.INK, ms=15
    )
    step = -(-len(best) // _MAX_NAMED)
    changes = [change.split(", ", 2) for change in best["change"]]
    parts = [part for change in changes for part in change]
    short = dict(zip(parts, style.short_names(parts), strict=True))
    names = [
        f"{', '.join(short[part] for part in change)}  ({size})" if step == 1 else size
        for size, change in zip(best.index, changes, strict=True)
    ]
    ax.set_yticks(rows[::step], names[::step])
    ax.set_ylim(len(best) - 0.5, -0.5)
    style.legend(ax, [(winner, "Chosen"), (path, "Best of its size"), (cloud, "Other sets")])
    return style.finish(ax, title, label, "Features (number)")
