"""Codes that stand for a missing value, and rows that lack what a command needs."""

from collections.abc import Collection, Hashable

import numpy as np
import pandas as pd

from geosample.core import numerals
from geosample.core.arrays import Array
from geosample.core.errors import count, labels_of, listing, refuse_rows

_NINES = [10.0**digits - 1 for digits in range(3, 10)]
_NODATA = np.array(
    [
        *(sign * nines for nines in _NINES for sign in (-1, 1)),
        *(sign * (nines + end) for nines in _NINES[:3] for sign in (-1, 1) for end in (0.9, 0.99)),
        *(-99, -99.9, -99.99, -999.25, -9998, -8888),
        *(-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1),
    ]
)
_HUGE = 1e20  # The fill values of floating-point rasters, such as -3.4e38.
_FAR = 3  # A code is this many times as far from zero as any real value on its side.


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
            is_gap |= _is_any(numbers, given[np.abs(given) > 360] if name in coordinates else given)
            finds_codes = missing is None or len(missing) > 0
            if finds_codes and name not in labels and len(codes := _nodata(numbers, is_gap)):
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


def _is_any(numbers: Array, codes: Array) -> Array:
    found = np.isin(numbers, codes) if len(codes) else np.zeros(len(numbers), dtype=bool)
    for code in codes[codes % 1 != 0]:
        # A fraction may have been stored in single precision.
        found |= np.isclose(numbers, code, rtol=6e-8, atol=0)
    return found


def _is_code(numbers: Array) -> Array:
    return _is_any(numbers, _NODATA) | (np.abs(numbers) >= _HUGE)


def _nodata(numbers: Array, is_gap: Array) -> Array:
    """The usual codes that lie far outside a column's other values."""
    is_real = np.isfinite(numbers) & ~is_gap
    numbers = numbers if is_real.all() else numbers[is_real]
    if not len(numbers) or not _is_code(np.array([numbers.min(), numbers.max()])).any():
        return np.empty(0)
    distinct = pd.unique(numbers)
    is_code = _is_code(distinct)
    codes, others = np.sort(distinct[is_code]), distinct[~is_code]
    if not len(others):
        return np.empty(0)
    is_low = codes / _FAR < min(others.min(), 0)
    is_high = (codes / _FAR > np.abs(others).max()) & (len(others) > 1)
    if np.abs(others).max() > _HUGE / 1e6:  # Quantities that are that large in earnest.
        return codes[(is_low | is_high) & (np.abs(codes) > 1e36)]
    return codes[is_low | is_high]
