"""Maps of folds, roles, scores and values."""

from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import shapely
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator

from geosample.core.arrays import Array, members, subsample
from geosample.core.result import number
from geosample.plotting import canvas, style
from geosample.plotting.canvas import Rows

_NO_AREAS = np.empty(0, dtype=object)
_ROLES = {"Training": "#b9bec6", "Excluded": style.ORANGE, "Test": "#1f4fa3"}
_MAX_OUTLINES = 3_000
_MAX_TAGS = 130
_MAX_NAMED = 60
_MAX_LINKS = 5_000
_MAX_DOTS = 12_000
_SHADES = 256


def fold_map(
    rows: Rows,
    labels: Array,
    names: list[str],
    blocks: Array,
    block_labels: Array,
    *,
    title: str,
    ax: Axes | None,
) -> Axes:
    """Rows coloured by fold, inside the outlines of their blocks."""
    blocks = blocks[: 0 if len(blocks) > _MAX_OUTLINES else None]
    ax = class_map(
        rows, labels, names, "Fold", title=title, areas=blocks, spare="In no fold", ax=ax
    )
    canvas.draw_areas(ax, blocks, facecolors="none", edgecolors=style.INK, linewidths=0.5, zorder=3)
    if 0 < len(blocks) <= _MAX_TAGS and len(names) > 2:
        centres = shapely.get_coordinates(shapely.point_on_surface(blocks))
        _tag(ax, centres, [names[label] if label >= 0 else "" for label in block_labels])
    elif not len(blocks) and len(style.PALETTE) < len(names) <= _MAX_NAMED:
        groups = [rows.xy[at] for at in members(labels, len(names))]
        # A name in the middle says nothing of a fold that is scattered over the map.
        if np.median([xy.var(axis=0).sum() for xy in groups]) < rows.xy.var(axis=0).sum() / 8:
            _tag(ax, np.array([np.median(xy, axis=0) for xy in groups]), names)
    return ax


def class_map(
    rows: Rows,
    codes: Array,
    names: list[str],
    label: str,
    *,
    title: str,
    areas: Array = _NO_AREAS,
    spare: str = "Not tested",
    ax: Axes | None = None,
) -> Axes:
    """Rows coloured by class, with a legend for a few and a colour bar for many. -1 is grey."""
    ax = canvas.map_axes(rows, areas, title, ax)
    entries: list[tuple[Artist, str]] = []
    if len(names) <= len(style.PALETTE):
        colours = to_rgba_array(style.PALETTE[: len(names)])
        entries = [(_dot(c), style.short(name)) for c, name in zip(colours, names, strict=True)]
    else:
        scale = _colour_bar(
            ax, Normalize(0, len(names) - 1), "viridis", f"{label} number", whole=True
        )
        colours = scale.to_rgba(np.arange(len(names)))
    order = None
    if codes.min() < 0:
        order = np.argsort(codes >= 0, kind="stable")
        if entries:
            entries.append((_dot(style.PALE), spare))
        else:
            _footnote(ax, [(_dot(style.PALE), spare)])
    canvas.draw_rows(ax, rows, np.vstack([colours, to_rgba_array(style.PALE)]), codes, order)
    if entries:
        style.legend(ax, entries, label)
    return ax


def role_map(
    rows: Rows, roles: Array, blocks: Array, *, title: str, legend: bool, ax: Axes | None
) -> Axes:
    """Training (0), excluded (1) and test (2) rows."""
    blocks = blocks[: 0 if len(blocks) > _MAX_OUTLINES else None]
    ax = canvas.map_axes(rows, blocks, title, ax)
    colours = to_rgba_array(list(_ROLES.values()))
    canvas.draw_rows(ax, rows, colours, roles, np.argsort(roles.astype(np.int8), kind="stable"))
    canvas.draw_areas(ax, blocks, facecolors="none", edgecolors=style.INK, linewidths=0.5, zorder=3)
    counts = np.bincount(roles, minlength=3)
    if counts[2] * 200 < len(roles) and counts[2] <= 5:
        # A lone test row among thousands would be lost from sight.
        x, y = rows.xy[roles == 2].T
        ax.scatter(x, y, s=45, color=colours[2], edgecolors="white", zorder=4)
    if legend:
        entries = zip(_ROLES.items(), counts, strict=True)
        style.legend(ax, [(_dot(colour), f"{role} ({n:,})") for (role, colour), n in entries][::-1])
    return ax


def role_panels(rows: Rows, panels: Sequence[Callable[..., Axes]], *, title: str, ax: Any) -> Array:
    """Small multiples of `role_map`, with one legend."""
    if ax is not None:
        grid = np.ravel(ax)
        if len(grid) < len(panels):
            raise ValueError(f"ax must hold {len(panels)} Axes, one per fold; got {len(grid)}.")
        return np.array(
            [
                draw(axes, legend=draw is panels[-1])
                for draw, axes in zip(panels, grid, strict=False)
            ]
        )
    n_columns = min(len(panels), 3 if len(panels) in (5, 6, 9) else 4 if len(panels) <= 16 else 6)
    n_rows = -(-len(panels) // n_columns)
    width = max(9.5 / max(n_columns, 2), 1.8)
    size = (width * n_columns, (width * canvas.aspect(rows) * 0.9 + 0.3) * n_rows + 1.2)
    figure, grid = plt.subplots(
        n_rows, n_columns, figsize=size, layout="constrained", squeeze=False
    )
    grid = grid.ravel()
    for spare in grid[len(panels) :]:
        spare.remove()
    for place, (draw, axes) in enumerate(zip(panels, grid, strict=False)):
        draw(axes, legend=False)
        if place % n_columns:
            axes.set(ylabel="", yticklabels=[])
        if place + n_columns < len(panels):
            axes.set(xlabel="", xticklabels=[])
        axes.tick_params(labelsize="x-small")
    # Blocks stick out by different amounts; one frame makes the panels comparable.
    grid = grid[: len(panels)]
    limits = np.array([axes.axis() for axes in grid])
    for axes in grid:
        axes.axis(np.where([1, 0, 1, 0], limits.min(axis=0), limits.max(axis=0)))
    figure.suptitle(style.plain(title))
    handles = [_dot(colour) for colour in _ROLES.values()]
    figure.legend(
        handles[::-1], [*_ROLES][::-1], loc="outside lower center", ncols=3, frameon=False
    )
    return grid


def score_map(
    rows: Rows, areas: Array, values: Array, *, label: str, title: str, ax: Axes | None
) -> Axes:
    """Areas coloured by a score, and hatched where it is undefined."""
    ax = canvas.map_axes(rows, areas, title, ax)
    # Folds that test one place in different periods share a region: show their mean.
    same = pd.Series(np.where(np.isfinite(values), values, np.nan)).groupby(
        pd.factorize(shapely.to_wkb(areas))[0]
    )
    areas, values = areas[same.head(1).index], same.mean().to_numpy()
    known = np.isfinite(values)
    edge = 0.6 if shapely.get_num_geometries(areas).sum() < 500 else 0.0
    if known.any():
        scale = _value_bar(ax, values[known], "viridis", label)
        fills = scale.to_rgba(values[known])
        canvas.draw_areas(ax, areas[known], facecolors=fills, edgecolors="white", linewidths=edge)
    if not known.all():
        hatched: dict[str, Any] = {"facecolor": "white", "edgecolor": style.GREY, "hatch": "////"}
        canvas.draw_areas(ax, areas[~known], **hatched, linewidths=edge)
        _footnote(ax, [(Patch(**hatched), f"Undefined ({(~known).sum():,})")])
    if len(rows.xy) <= _MAX_DOTS:
        # The rows show how much stands behind each score.
        size = np.clip(2_000 / len(rows.xy), 0.5, 5)
        ax.scatter(rows.xy[:, 0], rows.xy[:, 1], size, color="black", alpha=0.3, linewidths=0)
    parts, owner = shapely.get_parts(areas[known], return_index=True)
    roomy = shapely.area(parts) > np.prod(rows.bounds[2:] - rows.bounds[:2]) / 180
    texts = [number(value, 2) for value in values[known][owner[roomy]]]
    _tag(ax, shapely.get_coordinates(shapely.point_on_surface(parts[roomy])), texts)
    return ax


def value_map(
    rows: Rows,
    values: Array,
    *,
    label: str,
    title: str,
    centred: bool = False,
    ceiling: tuple[float, str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Rows coloured by a quantity; `centred` on zero, or with a named colour above a `ceiling`."""
    ax = canvas.map_axes(rows, _NO_AREAS, title, ax)
    known = np.isfinite(values)
    shown = values[known] if known.any() else np.zeros(1)
    if ceiling:
        scale = _colour_bar(ax, Normalize(0, ceiling[0]), "viridis", label)
    elif centred:
        scale = _value_bar(ax, np.append(shown, -shown), "coolwarm", label)
    else:
        scale = _value_bar(ax, shown, "viridis", label)
    colours = np.vstack(
        [scale.cmap(np.linspace(0, 1, _SHADES)), to_rgba_array([style.RED, style.GREY])]
    )
    shade = np.asarray(scale.norm(np.nan_to_num(values))).clip(0, 1)
    codes = np.where(known, (shade * (_SHADES - 1)).round().astype(int), -1)
    notes = [] if known.all() else [(_dot(style.GREY), "No value")]
    if ceiling:
        codes[values > ceiling[0]] = _SHADES
        notes.append((_dot(style.RED), ceiling[1]))
    # The largest residuals go on top, where they can be seen.
    order = np.argsort(np.abs(np.nan_to_num(values))) if centred else None
    canvas.draw_rows(ax, rows, colours, codes, order)
    if notes:
        _footnote(ax, notes)
    return ax


def link_map(
    rows: Rows,
    starts: Array,
    ends: Array,
    distances: Array,
    unit: style.Length,
    *,
    title: str,
    ax: Axes | None,
) -> Axes:
    """Lines between pairs of rows, coloured by their length."""
    if len(starts) > _MAX_LINKS:
        title += f" (a sample of {_MAX_LINKS:,})"
    ax = canvas.map_axes(rows, _NO_AREAS, title, ax)
    canvas.draw_rows(ax, rows, to_rgba_array(style.PALE), np.zeros(len(rows.xy), dtype=int))
    factor, name = style.readable(unit, distances.max())
    scale = _colour_bar(ax, Normalize(0, distances.max() * factor), "viridis", f"Distance ({name})")
    shown = subsample(len(starts), _MAX_LINKS, np.random.default_rng(0))
    lines: Any = np.stack([rows.xy[starts[shown]], rows.xy[ends[shown]]], axis=1)
    colours = scale.to_rgba(distances[shown] * factor)
    few = len(shown) < 1_000
    ax.add_collection(
        LineCollection(lines, colors=colours, linewidths=0.8 if few else 0.4, zorder=3)
    )
    ax.scatter(lines[:, 0, 0], lines[:, 0, 1], c=colours, s=9 if few else 2, linewidths=0, zorder=4)
    return ax


def _dot(colour: Any) -> Artist:
    return Line2D([], [], marker="o", linestyle="", color=colour)


def _tag(ax: Axes, centres: Array, texts: Sequence[str]) -> None:
    plate = {"boxstyle": "round,pad=0.12", "facecolor": "white", "alpha": 0.92, "linewidth": 0}
    for (x, y), text in zip(centres, texts, strict=True):
        tag = ax.text(x, y, style.short(text), ha="center", va="center", color=style.INK, zorder=5)
        tag.set(fontsize="x-small", bbox=plate, in_layout=False)


def _value_bar(ax: Axes, values: Array, colours: str, label: str) -> ScalarMappable:
    """A colour bar that ends in an arrow short of wild values, which would flatten all others."""
    tail = max(0.05, min(1 / len(values), 0.25))
    low, high = np.quantile(values, [tail, 1 - tail], method="nearest")
    reach = 3 * (high - low) or np.inf
    usual = values[(values >= low - reach) & (values <= high + reach)]
    beyond = int(usual.min() > values.min()) + 2 * int(usual.max() < values.max())
    extend = ("neither", "min", "max", "both")[beyond]
    return _colour_bar(ax, Normalize(usual.min(), usual.max()), colours, label, extend=extend)


def _colour_bar(
    ax: Axes, norm: Normalize, colours: str, label: str, *, whole: bool = False, **options: Any
) -> ScalarMappable:
    scale = ScalarMappable(norm, colours)
    ticks = MaxNLocator(8, integer=whole, steps=[1, 2, 5, 10])
    bar = ax.figure.colorbar(scale, ax=ax, fraction=0.05, pad=0.03, ticks=ticks, **options)
    bar.set_label(style.plain(label))
    bar.ax.tick_params(labelsize="small")
    return scale


def _footnote(ax: Axes, entries: list[tuple[Artist, str]]) -> None:
    """A legend under the map, for a colour that the colour bar doesn't explain."""
    handles, labels = zip(*entries, strict=True)
    ax.legend(
        handles,
        labels,
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4,
        ncols=len(entries),
        frameon=False,
        fontsize="small",
    )
