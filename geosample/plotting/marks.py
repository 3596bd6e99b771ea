"""Fast drawing of rows and areas: as marks, as pies where rows share a place, or as an image."""

from typing import Any

import numpy as np
import pandas as pd
import shapely
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.path import Path
from matplotlib.transforms import IdentityTransform

from geosample.core.arrays import Array, members
from geosample.plotting import images
from geosample.space.geometry import single_parts
from geosample.space.sites import Sites

# With more locations than this, markers are smaller than pixels, so they are drawn as one image.
MAX_MARKS = 40_000
_MAX_SLICES = 3_000


def shared_places(xy: Array) -> Array | None:
    """Each row's place, if more than a few rows lie hidden under others."""

    place, distinct = pd.factorize(xy @ [1, 1j])
    return place if len(distinct) < 0.95 * len(xy) else None


def draw_rows(
    ax: Axes, rows: Sites, colours: Array, codes: Array, order: Array | None = None
) -> None:
    """Draw each row in ``colours[code]``; with `order`, in that order, the last on top."""
    chosen = np.arange(len(codes)) if order is None else order
    codes = codes % len(colours)
    if (place := shared_places(rows.xy)) is not None:
        slices = pd.Series(codes).groupby(place).value_counts(normalize=True, sort=False)
        if place.max() + 1 < len(slices) <= _MAX_SLICES:
            _draw_pies(ax, rows, place, slices.sort_index(), colours)
            return
        # Draw one random row per location, so that the colours keep their proportions.
        shuffled = np.random.default_rng(0).permutation(len(place))
        chosen = chosen[np.isin(chosen, shuffled[np.unique(place[shuffled], return_index=True)[1]])]
    xy, codes = np.asfortranarray(rows.xy[chosen]), codes[chosen]
    # Images cannot bend, so on a map across the antimeridian they need continuous longitudes.
    xy[:, 0] = ax.xaxis.get_transform().transform(xy[:, 0])
    if rows.all_points and images.draw_lattice(ax, xy, colours, codes):
        return
    if len(xy) > MAX_MARKS:
        images.draw_binned(ax, xy, colours, codes)
        return
    size = _mark_size(ax, len(xy), 7)
    if not rows.all_points:
        parts, owner = single_parts(rows.shapes[chosen])
        dimensions, shades = shapely.get_dimensions(parts), colours[codes[owner]]
        edge = 0.2 if len(parts) < 3_000 else 0
        areas, lines, points = dimensions == 2, dimensions == 1, dimensions == 0
        draw_areas(ax, parts[areas], facecolors=shades[areas], edgecolors="white", linewidths=edge)
        paths = [shapely.get_coordinates(line) for line in parts[lines]]
        ax.add_collection(LineCollection(paths, colors=shades[lines], zorder=2), autolim=False)
        xy, codes = shapely.get_coordinates(parts[points]), codes[owner[points]]
    ax.scatter(xy[:, 0], xy[:, 1], c=colours[codes], s=size, linewidths=0, zorder=2)


def _mark_size(ax: Axes, n_marks: int, most_per_inch: float) -> float:
    """The area in points of marks that cover a third of the map between them."""
    inches = np.array(ax.bbox.size) / ax.figure.dpi
    return float(np.clip(72**2 * inches.prod() / 3 / n_marks, 1.5, most_per_inch * inches.max()))


def _draw_pies(ax: Axes, rows: Sites, place: Array, slices: pd.Series, colours: Array) -> None:
    """`slices` has the share of each place's rows by code."""
    at, codes = (slices.index.get_level_values(level).to_numpy() for level in (0, 1))
    ends = 360 * slices.groupby(at).cumsum().to_numpy()
    wedges = [
        Path.wedge(90 - end, 90 - end + 360 * share)
        for end, share in zip(ends, slices, strict=True)
    ]
    pies = PathCollection(
        wedges,
        sizes=[_mark_size(ax, place.max() + 1, 35) / 4],
        offsets=rows.xy[np.unique(place, return_index=True)[1]][at],
        offset_transform=ax.transData,
        facecolors=colours[codes],
        linewidths=0,
        zorder=2,
    )
    pies.set_transform(IdentityTransform())
    ax.add_collection(pies, autolim=False)


def draw_areas(ax: Axes, areas: Array, **options: Any) -> PathCollection:
    """One path per area, holes included."""
    parts, owner = single_parts(areas)
    rings, part = shapely.get_rings(shapely.orient_polygons(parts), return_index=True)
    vertices, ring = shapely.get_coordinates(rings, return_index=True)
    steps = np.full(len(ring), Path.LINETO)
    steps[np.diff(ring, append=-1) != 0] = Path.CLOSEPOLY
    steps[np.diff(ring, prepend=-1) != 0] = Path.MOVETO
    paths = [Path(vertices[at], steps[at]) for at in members(owner[part[ring]], len(areas))]
    collection = PathCollection(paths, **options)
    ax.add_collection(collection, autolim=False)
    return collection
