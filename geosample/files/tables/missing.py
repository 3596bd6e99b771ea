"""Missing values, and rows that lack a required value."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from geosample.core import numerals
from geosample.core.arrays import Array
from geosample.core.errors import argument, count, labels_of, listing, refuse_rows, warn
from geosample.core.fill_values import fill_values, is_any


def mask_missing(
    table: pd.DataFrame,
    missing: Collection[str] | None,
    *,
    labels: Collection[Hashable] = (),
    coordinates: Collection[Hashable] = (),
) -> list[str]:
    """Mask the `missing` values in place, and also nodata codes, except in `labels`.

    Returns a note for each column in which nodata codes were found.
    """
    words, notes = pd.Series(list(missing or ()), dtype="string"), []
    given = _as_floats(words).dropna().to_numpy() if missing else np.empty(0)
    finds_codes = missing is None or len(missing) > 0
    for name, values in table.items():
        is_text = values.dtype.kind == "O" and values.dtype.name != "geometry"
        if not is_text and values.dtype.kind not in "iuf":
            continue
        is_missing = np.zeros(len(values), dtype=bool)
        if is_text and len(words):
            is_missing |= values.astype("string").str.strip().isin(words).to_numpy()
        if not is_text or _as_floats(values.head(100).astype("string")).notna().any():
            numbers = _as_floats(values).to_numpy()
            # A code such as 0 or -1 is also a valid coordinate.
            applicable = given[np.abs(given) > 360] if name in coordinates else given
            is_missing |= is_any(numbers, applicable)
            known = numbers[np.isfinite(numbers) & ~is_missing]
            if finds_codes and name not in labels and len(codes := fill_values(known)):
                is_code = np.isin(numbers, codes)
                shown = ", ".join(f"{code:.10g}" for code in codes[:5])
                rows = count(int(is_code.sum()), "row")
                notes.append(f"Read {shown} in {name!r} as missing: {rows}")
                is_missing |= is_code
        if is_missing.any():
            table[name] = values.mask(is_missing)
    return notes


def complete_rows(table: pd.DataFrame, missing: dict[str, Array], drop: bool) -> pd.DataFrame:
    """Drop incomplete rows with a warning, or raise. `missing` has a mask per required value."""
    incomplete = np.zeros(len(table), dtype=bool)
    for what, rows in missing.items():
        if not drop:
            fix = f"Correct these rows, or drop them with {argument('drop_incomplete', True)}"
            refuse_rows(rows, table.index, f"{what} is missing or infinite", fix)
        incomplete |= rows
    if not incomplete.any():
        return table
    if incomplete.all():
        lacking = listing([what for what, rows in missing.items() if rows.any()])
        raise ValueError(f"No row is complete. These values are missing: {lacking}.")
    dropped = table.index[incomplete]
    warn(f"Dropped {count(len(dropped), 'incomplete row')} ({labels_of(dropped)})")
    return table[~incomplete].copy()


def _as_floats(values: pd.Series) -> pd.Series:
    if values.dtype.kind == "O":
        codes, distinct = pd.factorize(values.astype("string"), use_na_sentinel=False)
        text = numerals.tidy(pd.Series(distinct)).str.replace(",", ".", regex=False)
        values = pd.to_numeric(text, errors="coerce").take(codes)
    return pd.Series(values.to_numpy(dtype=float, na_value=np.nan), copy=False)
