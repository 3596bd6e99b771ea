"""Finding columns by the names that the user typed."""

from collections.abc import Hashable, Iterable

import pandas as pd

from geosample.core.columns import column
from geosample.core.errors import listing
from geosample.space.coordinates import matching_names


def matching_columns(columns: Iterable[Hashable], names: Iterable[str]) -> set[Hashable]:
    """All columns that one of the names could mean."""
    return {found for name in names for found in matching_names(columns, name)}


def find_column(data: pd.DataFrame, name: str, option: str) -> Hashable:
    """The column with this name, ignoring letter case, spaces and punctuation."""
    found = matching_names(data.columns, name)
    if not found and "," in name:
        raise ValueError(f"{option}: there is no column {name!r}. Give each name separately.")
    if len(found) > 1:
        raise ValueError(f"{option}: {name!r} could be {listing(found)}. Give the exact name.")
    return column(data, found[0] if found else name, option).name


def label_column(data: pd.DataFrame, name: str, option: str) -> Hashable:
    """Find a column of classes or groups, and check that each label has only one spelling."""
    found = find_column(data, name, option)
    check_label_spelling(data[found], option)
    return found


def check_label_spelling(values: pd.Series, option: str) -> None:
    labels = pd.Series([label for label in values.unique() if isinstance(label, str)], dtype=object)
    similar = labels[labels.map(lambda label: label.strip().casefold()).duplicated(keep=False)]
    if len(similar):
        raise ValueError(
            f"{option}: column {values.name!r} has labels that differ only in case or spaces: "
            f"{listing(sorted(similar, key=str.casefold))}. Use one spelling for each label."
        )
