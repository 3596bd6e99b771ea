"""Folds from elsewhere, or with other groups, that split the cells of training polygons."""

import numpy as np
import pandas as pd

from geosample.folds.rule import Rule
from geosample.folds.training_polygons import polygon_groups

_CHECKED_FOLDS = 10


def shape_caution(rule: Rule, data: pd.DataFrame) -> str | None:
    # Folds in time test known places on purpose.
    if rule.timeline is not None or (shapes := polygon_groups(data, rule.sites.xy)) is None:
        return None
    splits = map(rule.split, range(min(len(rule), _CHECKED_FOLDS)))
    if not any(np.isin(shapes[test], shapes[train]).any() for train, test in splits):
        return None
    return (
        "Cells of one polygon are both trained on and tested, which flatters the model. Build the "
        "folds with group='source'."
    )
