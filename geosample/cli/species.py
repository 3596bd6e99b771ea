"""Selecting species and finding absences in occurrence records, such as those from GBIF."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.errors import listing
from geosample.space.coordinates import matching_names

# Subspecies and synonyms differ in their scientific name, so `species` comes first.
_NAME_COLUMNS = ("species", "acceptedScientificName", "scientificName", "speciesName", "taxonName")
STATUS = "occurrenceStatus"
_ABSENT = r"absen|excluded|(not|non|un)[ _-]?(detect|present|found|observed)"


def rows_of(data: pd.DataFrame, wanted: Sequence[str]) -> Array:
    """A mask of the rows of some species, named in any letter case and with or without author."""
    if not (columns := _columns(data, _NAME_COLUMNS)):
        raise ValueError(f"--species needs a column named one of {listing(_NAME_COLUMNS)}.")
    found = np.zeros(len(data), dtype=bool)
    for typed in wanted:
        name = " ".join(typed.casefold().split())
        texts = [_text(data[column]).str.casefold() for column in columns]
        rows = np.any([text == name for text in texts], axis=0)
        if not rows.any() and " " in name:
            rows = np.any([text.str.startswith(f"{name} ") for text in texts], axis=0)
        if not rows.any():
            raise ValueError(
                f"--species: no record matches {typed!r}. The file has {_species_counts(data)}."
            )
        found |= rows
    return found


def shared_background(data: pd.DataFrame, is_background: Array, is_other: Array) -> Array:
    """A mask of the background rows that belong to no other species."""
    names = _names(data.reset_index(drop=True)).reindex(range(len(data)))
    return is_background & ~names.isin(names[is_other & ~is_background].dropna()).to_numpy()


def check_single_species(data: pd.DataFrame) -> None:
    if len(_names(data).value_counts()) > 1:
        raise ValueError(
            f"The file has records of several species: {_species_counts(data)}. Choose one with "
            "--species, or list several to model them together."
        )


def absences(data: pd.DataFrame) -> Array:
    """A mask of the records of absence."""
    found = np.zeros(len(data), dtype=bool)
    for column in _columns(data, [STATUS]):
        found |= _text(data[column]).str.casefold().str.match(_ABSENT).to_numpy(dtype=bool)
    for column in _columns(data, ["individualCount"]):
        found |= (pd.to_numeric(_text(data[column]), errors="coerce") == 0).to_numpy(dtype=bool)
    return found


def _columns(data: pd.DataFrame, names: Sequence[str]) -> list[Hashable]:
    found = (column for name in names for column in matching_names(data.columns, name))
    return [column for column in found if data[column].notna().any()]


def _text(values: pd.Series) -> pd.Series:
    return values.astype("string").fillna("").astype(object).str.split().str.join(" ")


def _names(data: pd.DataFrame) -> pd.Series:
    """Each row's species, without any author or subspecies."""
    names = pd.Series("", data.index, dtype=object)
    for column in _columns(data, _NAME_COLUMNS):  # A record of a genus or family has no `species`.
        text = _text(data[column])
        if column not in _columns(data, _NAME_COLUMNS[:1]):
            text = text.str.split().str[:2].str.join(" ")
        names = names.where(names != "", text.to_numpy())
    return names[names != ""].str.capitalize()


def _species_counts(data: pd.DataFrame) -> str:
    counts = _names(data).value_counts()
    shown = [f"{name!r} ({n:,})" for name, n in counts.head(10).items()]
    return ", ".join(shown + ["..."] * (len(counts) > 10))
