"""Colours for classes and quantities, with the legends and colour bars that explain them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import (
    Colormap,
    LinearSegmentedColormap,
    ListedColormap,
    Normalize,
    to_rgba_array,
)
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import FixedFormatter, FuncFormatter, MaxNLocator

from geosample.core.arrays import Array
from geosample.plotting import fonts, style
from geosample.plotting.style import Entries

_SHADES = 256
_NO_SKILL = 0.5
_MAX_LEGEND = 20
_ARROWS = ("neither", "min", "max", "both")
Colours: TypeAlias = str | Colormap
_RED_THEN_BLUE = LinearSegmentedColormap.from_list(
    "parted", [(0, "#67000d"), (0.5, "#fb8a6a"), (0.5, "#e3eef9"), (1, "#08306b")]
)


def class_key(
    ax: Axes,
    names: list[str],
    label: str,
    extra_entries: Entries,
    *,
    ordered: bool = False,
    palette: Any = None,
) -> Array:
    """A colour for each class: in a legend or, if there are many classes, on a colour bar."""
    if palette is not None and len(names) > len(style.PALETTE):
        footnote(
            ax,
            [
                (Patch(visible=False), f"Colours repeat: each {label.lower()} is named"),
                *extra_entries,
            ],
        )
        return to_rgba_array(palette)
    if len(names) > (len(style.PALETTE) if ordered else _MAX_LEGEND):
        step = np.diff(MaxNLocator(_MAX_LEGEND, steps=[1, 2, 5]).tick_values(0, len(names) - 1))[0]
        ticks = np.arange(0, len(names), round(step))
        named = FixedFormatter(style.short_names(names[at] for at in ticks))
        norm = Normalize(0, len(names) - 1)
        scale = colour_bar(ax, norm, "viridis", label, ticks=ticks, format=named)
        footnote(ax, extra_entries)
        return scale.to_rgba(np.arange(len(names)))
    if palette is None:
        few = len(names) <= len(style.PALETTE)
        palette = style.PALETTE if few else colormaps["tab20"](range(20))
    colours = to_rgba_array(palette[: len(names)])
    entries = list(zip(map(dot, colours), style.short_names(names), strict=True))
    style.legend(ax, entries + extra_entries, label)
    return colours


def value_key(
    ax: Axes,
    values: Array,
    label: str,
    extra_entries: Entries,
    *,
    centred: bool = False,
    colours: Colours | None = None,
    parted: bool = False,
    limits: tuple[float, float] | None = None,
    ceiling: tuple[float, str] | None = None,
    scale_of: Array | None = None,
) -> tuple[Array, Array]:
    """A table of colours, and each value's position among them; -1 for NaN.

    The scale is `centred` on zero, spans `limits`, or has a named colour above a `ceiling`.
    If `parted`, it jumps from red to blue at its middle. Maps share it by giving all their values
    as `scale_of`.
    """
    known, shown = np.isfinite(values), values if scale_of is None else scale_of
    shown = shown[np.isfinite(shown)] if known.any() else np.zeros(1)
    colours = _RED_THEN_BLUE if parted else colours or ("coolwarm" if centred else "viridis")
    if limits := (0, ceiling[0]) if ceiling else limits:
        beyond = int(shown.min() < limits[0]) + 2 * int(shown.max() > limits[1] and not ceiling)
        scale = colour_bar(ax, Normalize(*limits), colours, label, extend=_ARROWS[beyond])
    else:
        scale = value_bar(ax, np.append(shown, -shown) if centred else shown, colours, label)
    shade = np.asarray(scale.norm(np.nan_to_num(values))).clip(0, 1)
    codes = np.where(known, (shade * (_SHADES - 1)).round().astype(int), -1)
    if ceiling:
        codes[values > ceiling[0]] = _SHADES
        extra_entries = [*extra_entries, (dot(style.RED), ceiling[1])]
    footnote(ax, extra_entries)
    return np.vstack([scale.cmap(np.linspace(0, 1, _SHADES)), to_rgba_array(style.RED)]), codes


def dot(colour: Any) -> Artist:
    return Line2D([], [], marker="o", linestyle="", color=colour)


def tag(ax: Axes, centres: Array, texts: Sequence[str]) -> None:
    plate = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.92, "linewidth": 0}
    for (x, y), text in zip(centres, style.short_names(texts), strict=True):
        mark = ax.text(x, y, text, ha="center", va="center", color=style.INK, zorder=5)
        mark.set(fontsize="x-small", bbox=plate, in_layout=False)
        fonts.add_fallbacks(mark)


def value_bar(ax: Axes, values: Array, colours: Colours, label: str) -> ScalarMappable:
    """A colour bar whose range leaves out extreme outliers, and marks them with an arrow."""
    tail = max(0.05, min(1 / len(values), 0.25))
    low, high = np.quantile(values, [tail, 1 - tail], method="nearest")
    # The middle of a few values is often narrow by chance.
    reach = (3 + 50 / len(values)) * (high - low) or np.inf
    usual = values[(values >= low - reach) & (values <= high + reach)]
    beyond = int(usual.min() > values.min()) + 2 * int(usual.max() < values.max())
    return colour_bar(
        ax, Normalize(usual.min(), usual.max()), colours, label, extend=_ARROWS[beyond]
    )


def auc_bar(ax: Axes, values: Array, label: str) -> ScalarMappable:
    """Red below 0.5, and from there pale yellow to dark blue at 1.

    Most of the blue shades lie above the lowest score, so that good scores can be told apart.
    """
    lowest = float(np.clip(values.min(), 0.65, 0.9))
    start = min(np.floor(10 * values.min()) / 10, _NO_SKILL)
    aucs = np.linspace(start, 1, round(500 * (1 - start)), endpoint=False)
    above = colormaps["YlGnBu"](np.interp(aucs, [_NO_SKILL, lowest, 1], [0.04, 0.27, 1]))
    below = _RED_THEN_BLUE(aucs)
    colours = ListedColormap(np.where(aucs[:, None] < _NO_SKILL - 1e-9, below, above))
    named = FuncFormatter(lambda at, _: f"{at:.1f}\nno skill" if at == _NO_SKILL else f"{at:.1f}")
    ticks = np.arange(round(10 * start), 11) / 10
    return colour_bar(ax, Normalize(start, 1), colours, label, ticks=ticks, format=named)


def colour_bar(
    ax: Axes, norm: Normalize, colours: Colours, label: str, **options: Any
) -> ScalarMappable:
    scale = ScalarMappable(norm, colours)
    is_narrow = np.ptp(ax.get_ylim()) > 2 * np.ptp(ax.get_xlim())
    options.setdefault("ticks", MaxNLocator(8, steps=[1, 2, 5, 10]))
    bar = ax.figure.colorbar(scale, ax=ax, fraction=0.2 if is_narrow else 0.05, pad=0.03, **options)
    bar.set_label(style.plain(label))
    bar.ax.tick_params(labelsize="small")
    bar.ax.get_yticklabels()  # Fills in the tick labels before they are drawn.
    fonts.add_fallbacks(bar.ax)
    return scale


def footnote(ax: Axes, entries: Entries) -> None:
    """A legend under the map, for a colour that the colour bar does not explain."""
    if not entries:
        return
    handles, labels = zip(*entries, strict=True)
    legend = ax.legend(
        handles,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4,
        ncols=len(entries),
        frameon=False,
        fontsize="small",
    )
    fonts.add_fallbacks(legend)
