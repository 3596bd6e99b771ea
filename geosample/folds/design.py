"""The columns, groups and presences that folds were built with."""

import pandas as pd

from geosample.core.arrays import Array
from geosample.folds.folds import Folds, rule_of
from geosample.folds.training_polygons import group_codes, polygon_groups


def design_columns(*schemes: Folds) -> set[str]:
    """The columns that determine which rows are held out."""
    options = ("group", "time", "where", "presence", "labels")
    for folds in schemes:
        rule_of(folds)  # Raises for anything but Folds.
    return {f.settings[key] for f in schemes for key in options if key in f.settings}


def groups_of(data: pd.DataFrame, xy: Array, *schemes: Folds) -> Array | None:
    """The group of each row in the first scheme with groups, or else its training polygon."""
    for folds in schemes:
        if (groups := rule_of(folds).groups) is not None:
            return groups
        for name, values in data.items():
            if str(name) == folds.settings.get("group"):  # Files store only the column name.
                return group_codes(values, data, xy)
    return polygon_groups(data, xy)


def has_presences(folds: Folds) -> bool:
    """Whether the scheme was given a `presence` argument."""
    return any(key.removesuffix(" from") == "presence" for key in folds.settings)
