"""Saving a figure without showing it."""

from collections.abc import Callable
from typing import Any

import matplotlib.pyplot as plt


def save(draw: Callable[[], Any], target: Any, **options: Any) -> str:
    """Save the figure of the Axes that `draw` returns, and return their title."""
    with plt.ioff():
        ax = draw()
    try:
        ax.figure.savefig(target, bbox_inches="tight", **options)
    finally:
        plt.close(ax.figure)
    return str(ax.title.get_label())
