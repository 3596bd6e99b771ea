"""The rule that distinguishes undeclared fill values from data, in tables and in rasters."""

import numpy as np
import pandas as pd

from geosample.core.arrays import Array

_NINES = [10.0**digits - 1 for digits in range(3, 10)]
_CODES = np.array(
    [
        *(sign * nines for nines in _NINES for sign in (-1, 1)),
        *(sign * (nines + end) for nines in _NINES[:3] for sign in (-1, 1) for end in (0.9, 0.99)),
        *(-99, -99.9, -99.99, -999.25, -9998, -8888),
        *(-(2**15), 1 - 2**15, 2**15 - 1, 2**16 - 1, -(2**31), 1 - 2**31, 2**31 - 1, 2**32 - 1),
    ]
)
_HUGE = 1e20  # The fill values of floating-point rasters, such as -3.4e38.
# A fill value is at least this many times as far from zero as any real value of its sign. From
# -9999 down the factor is smaller, since little except ocean depth has such values.
_FACTOR, _FACTOR_IF_VERY_LOW, _VERY_LOW = 3, 1.5, -9999


def is_any(numbers: Array, codes: Array) -> Array:
    """Which numbers equal one of the codes, in double or in single precision."""
    found = np.isin(numbers, codes) if len(codes) else np.zeros(len(numbers), dtype=bool)
    for code in codes[codes % 1 != 0]:
        found |= np.isclose(numbers, code, rtol=6e-8, atol=0)
    return found


def is_usual_code(numbers: Array) -> Array:
    # In single precision, the limits of 32-bit integers round to powers of two.
    return is_any(numbers, np.append(_CODES, [2**31, 2**32])) | (np.abs(numbers) >= _HUGE)


def fill_values(numbers: Array) -> Array:
    """The common fill values that lie far outside the other numbers, which must be finite.

    Only the minimum and maximum of the other numbers matter, so those two can represent a whole
    band.
    """
    if not len(numbers) or not is_usual_code(np.array([numbers.min(), numbers.max()])).any():
        return np.empty(0)
    distinct = pd.unique(numbers)
    is_code = is_usual_code(distinct)
    codes, others = np.sort(distinct[is_code]), distinct[~is_code]
    if not len(others):
        return codes[codes <= _VERY_LOW]
    is_low = codes / np.where(codes <= _VERY_LOW, _FACTOR_IF_VERY_LOW, _FACTOR) < min(
        others.min(), 0
    )
    is_high = (codes / _FACTOR > np.abs(others).max()) & (len(others) > 1)
    if np.abs(others).max() > _HUGE / 1e6:  # The real values are also very large.
        return codes[(is_low | is_high) & (np.abs(codes) > 1e36)]
    return codes[is_low | is_high]
