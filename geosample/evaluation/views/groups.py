"""Pooled scores by block, grid cell or any other group of rows."""

from numbers import Real
from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.core.arrays import Array, members
from geosample.core.columns import categories, per_row
from geosample.evaluation.run import EvaluationRun
from geosample.folds.folds import layout_of
from geosample.models.default_features import follows_classes
from geosample.space.grid import squares
from geosample.space.outline import clip_to_world


class RowGroups(NamedTuple):
    """Each row's group as a position in `index`, the groups' polygons, and a noun for titles."""

    codes: Array
    index: pd.Index
    areas: Array
    name: str
    is_voronoi: bool = False


def find_groups(run: EvaluationRun, given: Any) -> RowGroups:
    """A column name takes precedence over "block" and over a distance."""
    if isinstance(given, str | Real) and given not in run.data:
        if given == "block":
            return _blocks(run)
        if not isinstance(given, str) or given.lstrip(" +-.")[:1].isdigit():
            return _cells(run, given)
    values = per_row(given, "groups", run.data, run.rule.sites.index)
    _refuse_target(run, values)
    codes, labels = categories(values)
    index = labels.rename(values.name or "group")
    areas = layout_of(run.folds).territories(codes)
    return RowGroups(codes, index, areas, str(index.name), is_voronoi=True)


def scores_by(run: EvaluationRun, groups: RowGroups) -> gpd.GeoDataFrame:
    held, n_groups = run.held_out, len(groups.index)
    entries = members(groups.codes[held.rows], n_groups)
    scores = [run.score(held.pooled(e) if len(e) else None) for e in entries]
    table = pd.DataFrame(scores, groups.index, list(run.metrics))
    table.insert(0, "n", np.bincount(groups.codes[np.unique(held.rows)], minlength=n_groups))
    return gpd.GeoDataFrame(table, geometry=groups.areas, crs=run.rule.sites.crs)


def _blocks(run: EvaluationRun) -> RowGroups:
    layout = layout_of(run.folds)
    if layout.blocks is None:
        raise ValueError(
            f"{run.folds.scheme} have no blocks. Name a column, or give a distance such as "
            "'10 km' for a grid of that size."
        )
    areas, names = layout.block_polygons.copy(), layout.blocks.names
    index = pd.Index(
        range(len(areas)) if names is None else names, tupleize_cols=False, name="block"
    )
    return RowGroups(layout.blocks.of_row, index, areas, "block")


def _cells(run: EvaluationRun, cellsize: Any) -> RowGroups:
    sites = run.rule.sites
    sites.check_crs()
    size = sites.unit.parse("The grid's cell size", cellsize, positive=True)
    cells = squares(sites.xy, sites.bounds[:2], np.full(2, size))
    areas = clip_to_world(cells.polygons(), sites.metric)
    index = pd.RangeIndex(len(cells), name="cell")
    return RowGroups(cells.of_row, index, areas, f"cell of {sites.unit.show(cellsize)}")


def _refuse_target(run: EvaluationRun, groups: pd.Series) -> None:
    learner, is_classifier = run.learner, run.outcomes.classes is not None
    if groups.name == learner.target or (
        is_classifier and follows_classes(groups, learner.classes[0])
    ):
        fix = (
            "For per-class scores, use class_report() or confusion_matrix()"
            if is_classifier
            else "For the error along its range, use plot_calibration()"
        )
        raise ValueError(
            f"These groups are determined by the target, {learner.target!r}, so scores within "
            f"them would be misleading. {fix}."
        )
