"""Rows that are the cells of training polygons, as `extract` gives them."""

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.folds.rule import Rule
from geosample.schemes.groups import group_means, is_parted

# Fewer groups, or wider ones, are more likely the surveys or museums that the rows came from.
_FEWEST_SHAPES = 10
_MOST_SPREAD = 0.05  # Of the variance of all the rows' places.
_CHECKED_FOLDS = 10


def training_shapes(data: pd.DataFrame, target: Array, xy: Array) -> Array | None:
    """Each row's shape, if the column `source` has compact groups that each share a target."""
    if list(data.columns).count("source") != 1:
        return None
    shapes, labels = pd.factorize(data["source"])
    if shapes.min() < 0 or not _FEWEST_SHAPES <= len(labels) <= len(data) / 2:
        return None
    spread = ((xy - group_means(xy, shapes)[shapes]) ** 2).mean(axis=0).sum()
    is_compact = spread <= _MOST_SPREAD * xy.var(axis=0).sum()
    return shapes if is_compact and not is_parted(target[None], shapes) else None


def shape_caution(rule: Rule, data: pd.DataFrame, target: Array) -> str | None:
    if (shapes := training_shapes(data, target, rule.sites.xy)) is None:
        return None
    splits = map(rule.split, range(min(len(rule), _CHECKED_FOLDS)))
    if not any(np.isin(shapes[test], shapes[train]).any() for train, test in splits):
        return None
    return (
        "Cells of one polygon are both trained on and tested, which flatters the model. Build the "
        "folds with group='source'."
    )
