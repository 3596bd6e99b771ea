"""Numbers and class labels as they come back from a spreadsheet or a labelling tool."""

import re
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_bool_dtype, is_numeric_dtype

from geosample.core.arrays import Array
from geosample.core.columns import MAX_CLASS_CODES
from geosample.core.errors import labels_of, listing
from geosample.core.fill_values import fill_values, is_any
from geosample.core.numerals import non_numbers, possible_marks, read_numbers, tidy

_WHOLE_NUMBER = re.compile(r"([-+]?\d+)(?:[.,]0*)?")
_BOOLEANS = {"true": True, "false": False}


def are_class_codes(distinct: Array) -> bool:
    return len(distinct) <= MAX_CLASS_CODES and not (distinct % 1).any()


def is_classes(values: pd.Series) -> bool:
    """Whether a column has categories, text, True and False, or a few whole numbers."""
    if is_bool_dtype(values) or not is_numeric_dtype(values):
        return True
    distinct = values.dropna().unique().astype(float)
    return are_class_codes(np.asarray(distinct[np.isfinite(distinct)]))


def as_numbers(values: pd.Series) -> pd.Series | None:
    """The column as floats with NaN for gaps, or None if it has anything but numbers."""
    if is_numeric_dtype(values):
        floats = values.to_numpy(dtype=float, na_value=np.nan)
        return pd.Series(np.where(np.isinf(floats), np.nan, floats), values.index, name=values.name)
    text = tidy(values.astype(object))
    if not (marks := possible_marks(text)):
        return None
    return read_numbers(text, marks, None if text.str.contains(",").any() else ".")


def required_numbers(values: pd.Series, fix: str) -> pd.Series:
    if (numbers := as_numbers(values)) is None:
        others = non_numbers(tidy(values.astype(object)))
        raise ValueError(
            f"Column {values.name!r} must have numbers, but it has {listing(others, 3)} "
            f"({labels_of(others.index[:3])}). {fix}."
        )
    return numbers


def without_fill_values(values: pd.Series) -> tuple[pd.Series, list[float]]:
    """The column with codes such as -9999 as gaps, and the codes that were found."""
    if (numbers := as_numbers(values)) is None:
        return values, []
    codes = fill_values(numbers.dropna().to_numpy())
    return values.mask(is_any(numbers.to_numpy(), codes)) if len(codes) else values, codes.tolist()


class Labels:
    """Gives one code to labels that differ only in case, spacing or type, such as 1, 1.0 and "1".

    The `distinct` labels stay apart even if they differ only in case. The first spelling of a
    label is the one that is shown.
    """

    def __init__(self, distinct: Iterable[Any] = ()) -> None:
        self.names: list[Any] = []
        self._exact: dict[Hashable, int] = {}
        self._loose: dict[Hashable, int] = {}
        for label in map(_cleaned, distinct):
            if label not in self._exact:
                self._exact[label] = self._add(label)

    def codes(self, values: Iterable[Any]) -> Array:
        """Each value's position in `names`, or -1 for a gap. New labels are added."""
        column = pd.Series(list(values), dtype=object)
        is_label = column.map(lambda value: _cleaned(value) in self._exact).to_numpy(dtype=bool)
        text = tidy(column)
        is_gap = (text.isna() | text.isin(["?"])).to_numpy() & ~is_label
        return np.array(
            [-1 if gap else self._code(_cleaned(v)) for v, gap in zip(column, is_gap, strict=True)],
            dtype=int,
        )

    def _code(self, label: Hashable) -> int:
        code = self._exact.get(label, self._loose.get(_folded(label)))
        return self._add(label) if code is None else code

    def _add(self, label: Hashable) -> int:
        self._loose.setdefault(_folded(label), len(self.names))
        self.names.append(label)
        return len(self.names) - 1


def in_sorted_order(names: list[Any], *columns: Array) -> tuple[pd.Index, list[Array]]:
    """The labels that the columns of codes use, numbers first, and the codes that match them."""
    used = np.setdiff1d(np.concatenate(columns), [-1]).tolist()
    used.sort(key=lambda at: (1, 0, str(v)) if not _is_number(v := names[at]) else (0, v, ""))
    positions = np.full(len(names) + 1, -1)
    positions[used] = np.arange(len(used))
    index = pd.Index([names[at] for at in used], tupleize_cols=False)
    return index, [positions[codes] for codes in columns]


def _is_number(label: Any) -> bool:
    return isinstance(label, int | float)


def _cleaned(label: Any) -> Hashable:
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, float) and label.is_integer():
        return int(label)
    if not isinstance(label, str):
        return None if label is pd.NA else label
    text = " ".join(unicodedata.normalize("NFC", label).split())
    if whole := _WHOLE_NUMBER.fullmatch(text):
        return int(whole[1])
    return _BOOLEANS.get(text.casefold(), text)


def _folded(label: Hashable) -> Hashable:
    return str(label).casefold().replace(" ", "") if isinstance(label, str | float) else label
