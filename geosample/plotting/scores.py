"""Maps of areas coloured by their score."""

from typing import Any

import numpy as np
import pandas as pd
import scipy
import shapely
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from geosample.core.arrays import Array, subsample
from geosample.core.result import number
from geosample.plotting import canvas, keys, marks, style
from geosample.space.geometry import single_parts
from geosample.space.sites import Sites

_MAX_DOTS = 12_000
_PROBES = 2_000
_FEW_SHARED = 0.01
# The reach of a footprint is at least this share of the extent, so that small clusters are visible.
_MIN_REACH = 1 / 40


def score_map(
    rows: Sites,
    areas: Array,
    values: Array,
    *,
    label: str,
    title: str,
    is_auc: bool = False,
    counts: Array | None = None,
    clip: bool = False,
    ax: Axes | None,
) -> Axes:
    """Areas coloured by a score, and hatched where it is undefined.

    For an AUC, `counts` has the size of the rarer class in each area. With `clip`, only the
    parts of the areas near the rows are drawn.
    """
    ax = canvas.map_axes(rows, areas, title, ax)
    pieces, piece, area = _without_overlaps(areas, rows.xy)
    if clip and rows.all_points:
        # The zero buffer removes any stray lines from the intersection.
        pieces = shapely.buffer(shapely.intersection(pieces, _footprint(rows.xy)), 0)
    if len(piece) > len(pieces):
        label += ", mean where areas overlap"
    scores = pd.Series(np.where(np.isfinite(values), values, np.nan)[area]).groupby(piece).mean()
    known = scores.notna().to_numpy()
    shown = scores.to_numpy()[known]
    edge = 0.6 if shapely.get_num_geometries(pieces).sum() < 500 else 0.0
    notes: style.Entries = []
    if not known.all():
        hatched: dict[str, Any] = {"facecolor": "white", "edgecolor": style.GREY, "hatch": "////"}
        marks.draw_areas(ax, pieces[~known], **hatched, linewidths=edge)
        notes.append((Patch(**hatched), f"Undefined ({(~known).sum():,})"))
    if known.any():
        if is_auc:
            scale = keys.auc_bar(ax, shown, label)
        else:
            scale = keys.value_bar(ax, shown, "viridis", label)
        fills = scale.to_rgba(shown)
        marks.draw_areas(ax, pieces[known], facecolors=fills, edgecolors="white", linewidths=edge)
    # Labels on many small overlapping pieces would look like local scores.
    if known.any() and len(pieces) <= len(areas):
        centres, tagged = _tag_places(pieces[known], rows)
        texts = [number(score, 3 if 0 < np.ptp(shown) < 0.1 else 2) for score in shown[tagged]]
        if counts is not None and texts:
            behind = np.bincount(piece, counts[area]).astype(int)[known][tagged]
            texts = [f"{text}\n({n:,})" for text, n in zip(texts, behind, strict=True)]
            notes.append((Patch(visible=False), "In brackets: test rows of the rarer class"))
        keys.tag(ax, centres, texts)
    if len(rows.xy) <= _MAX_DOTS:
        # The points show how much data each score is based on.
        size = np.clip(2_000 / len(rows.xy), 0.5, 5)
        ax.scatter(rows.xy[:, 0], rows.xy[:, 1], size, color="black", alpha=0.3, linewidths=0)
    keys.footnote(ax, notes)
    return ax


def _footprint(xy: Array) -> shapely.Geometry:
    """The area that the points cover, without large gaps such as seas and unsampled regions."""
    reach = _MIN_REACH * float(np.ptp(xy, axis=0).max()) or 1.0
    step = reach / 3  # One point per small cell is enough.
    xy = xy[~pd.Index(np.round(xy / step) @ [1, 1j]).duplicated()]
    spacing = scipy.spatial.KDTree(xy).query(xy, [min(len(xy), 4)])[0]
    reach = max(reach, float(np.quantile(spacing, 0.75)))
    # Growing and then shrinking fills the gaps between neighbours, but keeps the edge near them.
    grown = shapely.union_all(shapely.buffer(shapely.points(xy), 1.25 * reach, quad_segs=4))
    holes = [shapely.Polygon(ring) for part in shapely.get_parts(grown) for ring in part.interiors]
    filled = shapely.union_all([grown, *(hole for hole in holes if hole.area < reach**2)])
    return shapely.buffer(filled, -0.75 * reach, quad_segs=4)


def _without_overlaps(areas: Array, xy: Array) -> tuple[Array, Array, Array]:
    """Split the areas into disjoint pieces. Also return pairs of a piece and an area over it.

    Areas overlap where folds test one place at different visits.
    """
    copy_of = pd.factorize(shapely.to_wkb(areas))[0]
    distinct = areas[np.unique(copy_of, return_index=True)[1]]
    probes = shapely.points(xy[subsample(len(xy), _PROBES, np.random.default_rng(0))])
    depths = np.bincount(shapely.STRtree(probes).query(distinct, "contains")[1])
    if (depths > 1).sum() <= _FEW_SHARED * len(probes):
        return distinct, copy_of, np.arange(len(areas))
    borders = shapely.union_all(shapely.get_rings(single_parts(distinct)[0]))
    faces = shapely.get_parts(shapely.polygonize([borders]))
    area, face = shapely.STRtree(shapely.point_on_surface(faces)).query(areas, "contains")
    covered, piece = np.unique(face, return_inverse=True)
    return faces[covered], piece, area


def _tag_places(areas: Array, rows: Sites) -> tuple[Array, Array]:
    """A point in the largest part of each area with room for a label, and those areas' positions.

    A label on every block of a fold would look like the score of that block.
    """
    parts, owner = shapely.get_parts(areas, return_index=True)
    sizes = pd.Series(shapely.area(parts))
    largest = sizes.groupby(owner).idxmax().to_numpy(dtype=int)
    roomy = largest[sizes.to_numpy()[largest] > np.prod(rows.bounds[2:] - rows.bounds[:2]) / 180]
    return shapely.get_coordinates(shapely.point_on_surface(parts[roomy])), owner[roomy]
