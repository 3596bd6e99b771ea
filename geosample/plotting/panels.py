"""A figure of small maps."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes

_MAP_INCHES = 3.2
_MARGIN_INCHES = 2.0, 0.9


def map_panels(n_panels: int, aspect: float) -> list[Axes]:
    """Axes for maps that are `aspect` times as tall as wide, in a figure wider than tall."""
    aspect = float(np.clip(aspect, 0.4, 3))
    width = _MAP_INCHES / np.sqrt(aspect) + _MARGIN_INCHES[0]
    height = _MAP_INCHES * np.sqrt(aspect) + _MARGIN_INCHES[1]
    n_rows = int(np.clip(round(np.sqrt(n_panels * width / height / 1.6)), 1, n_panels))
    n_columns = -(-n_panels // n_rows)
    n_rows = -(-n_panels // n_columns)
    figure = plt.figure(figsize=(n_columns * width, n_rows * height), layout="constrained")
    cells = figure.add_gridspec(n_rows, n_columns, wspace=0.05)
    # In a grid of its own, a map keeps its colour bar close when the one below has a legend.
    return [figure.add_subplot(cells[at].subgridspec(1, 1)[0]) for at in range(n_panels)]
