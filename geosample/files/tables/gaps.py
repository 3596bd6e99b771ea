"""Codes that stand for a missing value, and rows that lack what a command needs."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from geosample.core import numerals
from geosample.core.arrays import Array
from geosample.core.errors import count, labels_of, listing, refuse_rows
from geosample.core.fill_values import fill_values, is_any


def mask_missing(
    table: pd.DataFrame,
    missing: Collection[str] | None,
    *,
    labels: Collection[Hashable] = (),
    coordinates: Collection[Hashable] = (),
) -> None:
    """Empty the cells that hold the user's `missing` values or, outside `labels`, nodata codes."""
    words = pd.Series(list(missing or ()), dtype="string")
    given = _as_floats(words).dropna().to_numpy() if missing else np.empty(0)
    for name, values in table.items():
        is_text = values.dtype.kind == "O" and values.dtype.name != "geometry"
        if not is_text and values.dtype.kind not in "iuf":
            continue
        is_gap = np.zeros(len(values), dtype=bool)
        if is_text and len(words):
            is_gap |= values.astype("string").str.strip().isin(words).to_numpy()
        if not is_text or _as_floats(values.head(100).astype("string")).notna().any():
            numbers = _as_floats(values).to_numpy()
            # A code such as 0 or -1 is also a place.
            is_gap |= is_any(numbers, given[np.abs(given) > 360] if name in coordinates else given)
            finds_codes = missing is None or len(missing) > 0
            known = numbers[np.isfinite(numbers) & ~is_gap]
            if finds_codes and name not in labels and len(codes := fill_values(known)):
                is_code = np.isin(numbers, codes)
                shown = ", ".join(f"{code:.10g}" for code in codes[:5])
                print(f"Read {shown} in {name!r} as missing: {count(int(is_code.sum()), 'row')}")
                is_gap |= is_code
        if is_gap.any():
            table[name] = values.mask(is_gap)


def complete_rows(table: pd.DataFrame, gaps: dict[str, Array], drop: bool) -> pd.DataFrame:
    """`gaps` marks rows by what they lack. Refuse them, or drop them and say so."""
    incomplete = np.zeros(len(table), dtype=bool)
    for what, rows in gaps.items():
        if not drop:
            fix = "Mend them, or add --drop-incomplete to go on without them"
            refuse_rows(rows, table.index, f"{what} is missing or infinite", fix)
        incomplete |= rows
    if not incomplete.any():
        return table
    if incomplete.all():
        lacking = listing([what for what, rows in gaps.items() if rows.any()])
        raise ValueError(f"No row is complete: each lacks one of {lacking}.")
    dropped = table.index[incomplete]
    print(f"Dropped {count(len(dropped), 'incomplete row')} ({labels_of(dropped)})")
    return table[~incomplete].copy()


def is_gap(values: pd.Series) -> Array:
    return (values.isna() | (values.dtype.kind == "f" and np.isinf(values))).to_numpy(dtype=bool)


def _as_floats(values: pd.Series) -> pd.Series:
    if values.dtype.kind == "O":
        codes, distinct = pd.factorize(values.astype("string"), use_na_sentinel=False)
        text = numerals.tidy(pd.Series(distinct)).str.replace(",", ".", regex=False)
        values = pd.to_numeric(text, errors="coerce").take(codes)
    return pd.Series(values.to_numpy(dtype=float, na_value=np.nan), copy=False)
