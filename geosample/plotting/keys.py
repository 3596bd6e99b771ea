"""Colours for classes and quantities, with the legends and colour bars that explain them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Colormap, ListedColormap, Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, FuncFormatter, MaxNLocator
from matplotlib.transforms import Bbox

from geosample.core.arrays import Array
from geosample.plotting import fonts, palettes, style
from geosample.plotting.palettes import N_SHADES, NO_SKILL
from geosample.plotting.style import Entries

_MAX_LEGEND = 20
_SEPARATED_FROM = 10_000  # Matplotlib would show larger numbers with an offset such as 1e8.
_ARROWS = ("neither", "min", "max", "both")
Colours: TypeAlias = str | Colormap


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
    if ordered and palette is not None and len(names) > len(style.PALETTE):
        note = f"Colours repeat: each {label.lower()} is named"
        footnote(ax, [(Patch(visible=False), note), *extra_entries])
        return to_rgba_array(palette)
    is_long = len(names) > (len(style.PALETTE) if ordered else _MAX_LEGEND)
    if palette is None and ordered:
        palette = palettes.ordered_colors(len(names))
    elif palette is None:
        palette = palettes.class_colors(names, subject=label)
    colours = to_rgba_array(palette[: len(names)])
    if is_long:
        step = np.diff(MaxNLocator(_MAX_LEGEND, steps=[1, 2, 5]).tick_values(0, len(names) - 1))[0]
        ticks = np.arange(0, len(names), round(step))
        named = FixedFormatter(style.short_names(names[at] for at in ticks))
        norm = Normalize(-0.5, len(names) - 0.5)
        colour_bar(ax, norm, ListedColormap(colours), label, ticks=ticks, format=named)
        footnote(ax, extra_entries)
    else:
        entries = zip(map(dot, colours), style.short_names(names), strict=True)
        style.legend(ax, [*entries, *extra_entries], style.plain(label))
    return colours


def value_key(
    ax: Axes,
    values: Array,
    label: str,
    extra_entries: Entries,
    *,
    centred: bool = False,
    colours: Colours | None = None,
    limits: tuple[float, float] | None = None,
    ceiling: tuple[float, str] | None = None,
) -> tuple[Array, Array]:
    """A table of colours, and each value's position among them; -1 for NaN.

    The scale is `centred` on zero, spans `limits`, or has a named colour above a `ceiling`.
    """
    known = np.isfinite(values)
    shown = values[known] if known.any() else np.zeros(1)
    if ceiling:
        shown, limits = shown.clip(max=ceiling[0]), (0, ceiling[0])
    colours = colours or ("coolwarm" if centred else "viridis")
    scale = value_bar(ax, np.append(shown, -shown) if centred else shown, colours, label, limits)
    shade = np.asarray(scale.norm(np.nan_to_num(values))).clip(0, 1)
    codes = np.where(known, (shade * (N_SHADES - 1)).round().astype(int), -1)
    if ceiling:
        codes[values > ceiling[0]] = N_SHADES
        extra_entries = [*extra_entries, (dot(style.RED), ceiling[1])]
    footnote(ax, extra_entries)
    return np.vstack([scale.cmap(np.linspace(0, 1, N_SHADES)), to_rgba_array(style.RED)]), codes


def dot(colour: Any) -> Artist:
    return Line2D([], [], marker="o", linestyle="", color=colour)


class _Tag(Text):
    """A label that is not drawn if it would cover one of the labels `before` it."""

    before: Sequence["_Tag"] = ()
    drawn_box: Bbox | None = None

    def draw(self, renderer: Any) -> None:
        box = self.get_window_extent(renderer)
        is_free = not any(tag.drawn_box and box.overlaps(tag.drawn_box) for tag in self.before)
        self.drawn_box = box if is_free else None
        if is_free:
            super().draw(renderer)


def tag(ax: Axes, centres: Array, texts: Sequence[str]) -> None:
    """Label some places. Where labels would overlap, the first is shown."""
    plate = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.92, "linewidth": 0}
    tags: list[_Tag] = []
    for (x, y), text in zip(centres, style.short_names(texts), strict=True):
        mark = _Tag(x, y, text, ha="center", va="center", color=style.INK, zorder=5)
        mark.set(fontsize="x-small", bbox=plate, in_layout=False, clip_on=False)
        mark.before, tags = tags, [*tags, mark]
        ax.add_artist(mark)
        fonts.add_fallbacks(mark)


def value_bar(
    ax: Axes, values: Array, colours: Colours, label: str, limits: Any = None
) -> ScalarMappable:
    """A colour bar with arrows for values beyond `limits`, which by default leave out outliers."""
    low, high = limits or palettes.value_limits(values)
    beyond = int(low > values.min()) + 2 * int(high < values.max())
    return colour_bar(ax, Normalize(low, high), colours, label, extend=_ARROWS[beyond])


def auc_bar(ax: Axes, values: Array, label: str) -> ScalarMappable:
    colours, (start, _) = palettes.auc_scale(values)
    named = FuncFormatter(lambda at, _: f"{at:.1f}\nno skill" if at == NO_SKILL else f"{at:.1f}")
    ticks = np.arange(round(10 * start), 11) / 10
    return colour_bar(ax, Normalize(start, 1), colours, label, ticks=ticks, format=named)


def colour_bar(
    ax: Axes, norm: Normalize, colours: Colours, label: str, **options: Any
) -> ScalarMappable:
    scale = ScalarMappable(norm, colours)
    is_narrow = np.ptp(ax.get_ylim()) > 2 * np.ptp(ax.get_xlim())
    options.setdefault("ticks", MaxNLocator(8, steps=[1, 2, 5, 10]))
    if np.abs(norm.inverse([0, 1])).max() >= _SEPARATED_FROM:
        options.setdefault("format", "{x:,.12g}")
    bar = ax.figure.colorbar(scale, ax=ax, fraction=0.2 if is_narrow else 0.05, pad=0.03, **options)
    bar.set_label(style.plain(label))
    bar.ax.tick_params(labelsize="small")
    bar.ax.get_yticklabels()  # Fills in the tick labels before they are drawn.
    fonts.add_fallbacks(bar.ax)
    return scale


def footnote(ax: Axes, entries: Entries) -> None:
    """A legend under the map, for a colour that the colour bar does not explain."""
    if entries:
        place: Any = {"loc": "upper center", "bbox_to_anchor": (0.5, 0), "borderaxespad": 4}
        style.legend(ax, entries, ncols=len(entries), **place)
