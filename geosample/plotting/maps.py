"""Maps of folds, roles and values."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import scipy
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import Normalize, to_rgba_array
from matplotlib.lines import Line2D

from geosample.core.arrays import Array, members, subsample
from geosample.plotting import canvas, fonts, keys, marks, style
from geosample.space.sites import Sites

_NO_AREAS = np.empty(0, dtype=object)
ROLES = {"Training": "#b9bec6", "Excluded": style.ORANGE, "Test": "#1f4fa3"}
_MAX_OUTLINES = 3_000
_MAX_TAGS = 130
_MAX_NAMED = 60
_NAME_WIDTH = 12
_MAX_LINKS = 5_000


def fold_map(
    rows: Sites,
    labels: Array,
    names: list[str],
    blocks: Array,
    block_labels: Array,
    *,
    title: str,
    marked: Array | None = None,
    ax: Axes | None,
) -> Axes:
    """Rows coloured by fold, inside the outlines of their blocks."""
    blocks = blocks[: 0 if len(blocks) > _MAX_OUTLINES else None]
    is_named = len(names) <= (_MAX_TAGS if len(blocks) else _MAX_NAMED)
    groups = [rows.xy[at] for at in members(labels, len(names))] if is_named else []
    # A label at a fold's centre is only useful if the fold is compact.
    are_compact = len(groups) > len(style.PALETTE) and (
        np.median([xy.var(axis=0).sum() for xy in groups]) < rows.xy.var(axis=0).sum() / 8
    )
    palette = _well_separated_colours(rows.xy, labels, len(names)) if are_compact else None
    ax = canvas.map_axes(rows, blocks, title, ax)
    extras = [(keys.dot(style.PALE), "In no fold")] if labels.min() < 0 else []
    if marked is not None:
        ring = Line2D([], [], marker="o", linestyle="", color="white", markeredgecolor=style.INK)
        extras.append((ring, f"Presence ({marked.sum():,})"))
    colours = keys.class_key(ax, names, "Fold", extras, ordered=True, palette=palette)
    _draw_classes(ax, rows, colours, labels, marked)
    marks.draw_areas(ax, blocks, facecolors="none", edgecolors=style.INK, linewidths=0.5, zorder=3)
    if 0 < len(blocks) <= _MAX_TAGS and len(names) > 2:
        centres = shapely.get_coordinates(shapely.point_on_surface(blocks))
        keys.tag(ax, centres, [names[label] if label >= 0 else "" for label in block_labels])
    elif are_compact:
        keys.tag(ax, np.array([np.median(xy, axis=0) for xy in groups]), names)
    return ax


def _well_separated_colours(xy: Array, labels: Array, n_folds: int) -> Array:
    """Reuse the palette so that folds with the same colour are as far apart as possible."""
    rng = np.random.default_rng(0)
    groups = [xy[at[subsample(len(at), 60, rng)]] for at in members(labels, n_folds)]
    starts = np.cumsum([0, *map(len, groups[:-1])])
    pooled = np.vstack(groups)
    nearest = (scipy.spatial.distance.cdist(own, pooled).min(axis=0) for own in groups)
    gaps = np.array([np.minimum.reduceat(distances, starts) for distances in nearest])
    to_colour = np.full((n_folds, len(style.PALETTE)), np.inf)
    chosen = np.empty(n_folds, dtype=int)
    for fold in np.argsort(gaps.sum(axis=1)):  # Central folds have the most neighbours.
        chosen[fold] = to_colour[fold].argmax()
        to_colour[:, chosen[fold]] = np.minimum(to_colour[:, chosen[fold]], gaps[fold])
    return to_rgba_array(style.PALETTE)[chosen]


def class_map(
    rows: Sites,
    codes: Array,
    names: list[str],
    label: str,
    *,
    title: str,
    spare: str = "Not tested",
    palette: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Rows coloured by class, and grey for -1."""
    ax = canvas.map_axes(rows, _NO_AREAS, title, ax)
    extras = [(keys.dot(style.PALE), spare)] if codes.min() < 0 else []
    _draw_classes(ax, rows, keys.class_key(ax, names, label, extras, palette=palette), codes, None)
    return ax


def _draw_classes(ax: Axes, rows: Sites, own: Array, codes: Array, marked: Array | None) -> None:
    """`own` has a colour for each class. `marked` rows stand out from the others."""
    colours = np.vstack([own, to_rgba_array(style.PALE)])
    order = np.argsort(codes >= 0, kind="stable") if codes.min() < 0 else None
    faded = colours if marked is None else 0.45 * colours + 0.55
    marks.draw_rows(ax, rows, faded, codes, order)
    if marked is not None:
        size = np.clip(12_000 / max(marked.sum(), 1), 8, 40)
        options: dict[str, Any] = {"edgecolors": style.INK, "linewidths": size / 50, "zorder": 4}
        x, y = rows.xy[marked].T
        ax.scatter(x, y, s=size, c=colours[codes[marked]], **options)


def role_map(
    rows: Sites, roles: Array, blocks: Array, *, title: str, legend: bool, ax: Axes | None
) -> Axes:
    """Training (0), excluded (1) and test (2) rows."""
    blocks = blocks[: 0 if len(blocks) > _MAX_OUTLINES else None]
    ax = canvas.map_axes(rows, blocks, title, ax)
    colours = to_rgba_array(list(ROLES.values()))
    marks.draw_rows(ax, rows, colours, roles, np.argsort(roles.astype(np.int8), kind="stable"))
    marks.draw_areas(ax, blocks, facecolors="none", edgecolors=style.INK, linewidths=0.5, zorder=3)
    counts = np.bincount(roles, minlength=3)
    if counts[2] * 200 < len(roles) and counts[2] <= 5:
        # A few test rows among thousands need larger markers to be visible.
        x, y = rows.xy[roles == 2].T
        ax.scatter(x, y, s=45, color=colours[2], edgecolors="white", zorder=4)
    if legend:
        entries = zip(ROLES.items(), counts, strict=True)
        style.legend(
            ax, [(keys.dot(colour), f"{role} ({n:,})") for (role, colour), n in entries][::-1]
        )
    return ax


def role_panels(
    rows: Sites, panels: Sequence[Callable[..., Axes]], *, title: str, ax: Any
) -> Array:
    """Small multiples of `role_map`, with one legend."""
    if ax is not None:
        grid = np.ravel(ax)
        if len(grid) < len(panels):
            raise ValueError(f"ax must contain {len(panels)} Axes, one per fold; got {len(grid)}.")
        pairs = zip(panels, grid, strict=False)
        return np.array([draw(axes, legend=draw is panels[-1]) for draw, axes in pairs])
    n_columns = min(len(panels), 3 if len(panels) in (5, 6, 9) else 4 if len(panels) <= 16 else 6)
    n_rows = -(-len(panels) // n_columns)
    width = max(9.5 / max(n_columns, 2), 1.8)
    size = (width * n_columns, (width * canvas.aspect(rows) * 0.9 + 0.3) * n_rows + 1.2)
    figure, grid = plt.subplots(
        n_rows, n_columns, figsize=size, layout="constrained", squeeze=False
    )
    grid = grid.ravel()
    for unused in grid[len(panels) :]:
        unused.remove()
    for place, (draw, axes) in enumerate(zip(panels, grid, strict=False)):
        draw(axes, legend=False)
        if place % n_columns:
            axes.set(ylabel="", yticklabels=[])
        if place + n_columns < len(panels):
            axes.set(xlabel="", xticklabels=[])
        axes.tick_params(labelsize="x-small")
    # Blocks extend by different amounts. Common limits make the panels comparable.
    grid = grid[: len(panels)]
    limits = np.array([axes.axis() for axes in grid])
    for axes in grid:
        axes.axis(np.where([1, 0, 1, 0], limits.min(axis=0), limits.max(axis=0)))
    fonts.add_fallbacks(figure.suptitle(style.plain(title)))
    handles = [keys.dot(colour) for colour in ROLES.values()]
    figure.legend(handles[::-1], [*ROLES][::-1], loc="outside lower center", ncols=3, frameon=False)
    return grid


def value_map(
    rows: Sites, values: Array, *, label: str, title: str, ax: Axes | None = None, **options: Any
) -> Axes:
    """Rows coloured by a quantity, or by its mean where they share a place. See `value_key`."""
    ax = canvas.map_axes(rows, _NO_AREAS, title, ax)
    if (place := marks.shared_places(rows.xy)) is not None:
        values = pd.Series(values).groupby(place).transform("mean").to_numpy()
        label += ", mean by place"
    spare = [] if np.isfinite(values).all() else [(keys.dot(style.GREY), "No value")]
    colours, codes = keys.value_key(ax, values, label, spare, **options)
    # The largest residuals go on top, where they can be seen.
    order = np.argsort(np.abs(np.nan_to_num(values))) if options.get("centred") else None
    marks.draw_rows(ax, rows, np.vstack([colours, to_rgba_array(style.GREY)]), codes, order)
    return ax


def name_areas(ax: Axes, areas: Array, names: Sequence[str]) -> None:
    """Write each area's name on it, starting with the largest."""
    order = np.argsort(-shapely.area(areas), kind="stable")
    centres = shapely.get_coordinates(shapely.point_on_surface(areas[order]))
    keys.tag(
        ax, centres, [textwrap.fill(names[at], _NAME_WIDTH, break_long_words=False) for at in order]
    )


def link_map(
    rows: Sites, starts: Array, ends: Array, distances: Array, *, title: str, ax: Axes | None
) -> Axes:
    """Lines between pairs of rows, coloured by their length."""
    if len(starts) > _MAX_LINKS:
        title += f" (a sample of {_MAX_LINKS:,})"
    ax = canvas.map_axes(rows, _NO_AREAS, title, ax)
    marks.draw_rows(ax, rows, to_rgba_array(style.PALE), np.zeros(len(rows.xy), dtype=int))
    factor, name = style.readable(rows.unit, distances.max())
    scale = keys.colour_bar(
        ax, Normalize(0, distances.max() * factor), "viridis", f"Distance ({name})"
    )
    shown = subsample(len(starts), _MAX_LINKS, np.random.default_rng(0))
    lines: Any = np.stack([rows.xy[starts[shown]], rows.xy[ends[shown]]], axis=1)
    colours = scale.to_rgba(distances[shown] * factor)
    few = len(shown) < 1_000
    ax.add_collection(
        LineCollection(lines, colors=colours, linewidths=0.8 if few else 0.4, zorder=3)
    )
    ax.scatter(lines[:, 0, 0], lines[:, 0, 1], c=colours, s=9 if few else 2, linewidths=0, zorder=4)
    return ax
