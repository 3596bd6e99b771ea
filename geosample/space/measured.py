"""Distances that keep their unit through arithmetic, as scalars and as pandas columns."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.lib.mixins import NDArrayOperatorsMixin
from pandas.api.extensions import ExtensionArray, ExtensionDtype, take
from pandas.api.indexers import check_array_indexer

_SAME_UNIT: set[Any] = {
    *(np.add, np.subtract, np.remainder, np.hypot, np.maximum, np.minimum, np.fmax, np.fmin),
    *(np.negative, np.positive, np.absolute, np.fabs, np.rint, np.floor, np.ceil, np.trunc),
    *(np.round, np.around, np.clip, np.mean, np.median, np.max, np.min, np.sum),
}


def _apply(self: Any, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
    """Apply a ufunc in the unit of `self`. The result keeps the unit if it is still a length."""
    if any(isinstance(value, pd.Series | pd.DataFrame | pd.Index) for value in inputs):
        return NotImplemented
    metres = self.metres_per_unit
    has_unit = [isinstance(value, Measured | MeasuredArray) for value in inputs]
    plain = [
        np.asarray(value) * (value.metres_per_unit / metres) if known else value
        for value, known in zip(inputs, has_unit, strict=True)
    ]
    if isinstance(options.get("out", [None])[0], MeasuredArray):
        del options["out"]  # In-place operators rebind the name instead.
    result = getattr(ufunc, method)(*plain, **options)
    is_length = (
        ufunc in _SAME_UNIT
        or (ufunc is np.multiply and sum(has_unit) == 1)
        or (ufunc in (np.divide, np.floor_divide) and not has_unit[-1])
    )
    if is_length and np.ndim(result) == 0:
        return Measured(result, metres)
    return MeasuredArray(result, metres) if is_length and np.ndim(self) else result


def _operator(ufunc: np.ufunc, order: int = 1) -> Callable[..., Any]:
    def method(*operands: Any) -> Any:
        if not all(isinstance(operand, Real) for operand in operands):
            return NotImplemented
        result = ufunc(*operands[::order])
        return result if isinstance(result, Measured) else result.item()

    return method


class Measured(np.float64):
    """A float that carries its unit of length, so that it stays correct in another CRS.

    It derives from ``np.float64`` so that its operators take priority in ``np.float64(2) *
    distance``.
    """

    metres_per_unit: float

    def __new__(cls, value: float, metres_per_unit: float = 1.0) -> "Measured":
        distance = super().__new__(cls, value)
        distance.metres_per_unit = metres_per_unit
        return distance

    __array_ufunc__ = _apply
    __add__, __radd__ = _operator(np.add), _operator(np.add, -1)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, -1)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, -1)
    __truediv__, __floordiv__ = _operator(np.divide), _operator(np.floor_divide)
    __mod__, __abs__ = _operator(np.remainder), _operator(np.absolute)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __floor__, __ceil__ = _operator(np.floor), _operator(np.ceil)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)

    __repr__ = float.__repr__

    def __reduce__(self) -> Any:
        return Measured, (float(self), self.metres_per_unit)

    def __deepcopy__(self, memo: Any = None) -> Any:
        return self

    __copy__ = __deepcopy__

    def __round__(self, digits: Any = None) -> Any:
        return Measured(round(float(self), digits), self.metres_per_unit)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        plain = [float(value) if isinstance(value, Measured) else value for value in args]
        if function in _SAME_UNIT and args and args[0] is self:
            return Measured(function(*plain, **options), self.metres_per_unit)
        return function._implementation(*args, **options)


@dataclass(frozen=True)
class MeasuredDtype(ExtensionDtype):
    metres_per_unit: float = 1.0
    # Files such as Parquet record the name, and must open without this package.
    name, type, kind, _is_numeric = "float64", float, "f", True

    @classmethod
    def construct_array_type(cls) -> Any:
        return MeasuredArray

    def _get_common_dtype(self, dtypes: list[Any]) -> Any:
        if all(isinstance(other, MeasuredDtype) for other in dtypes):
            return self
        return np.dtype(object)  # Each element then keeps its own unit.


class MeasuredArray(NDArrayOperatorsMixin, ExtensionArray):
    """Floats with NaN for missing values, whose elements and reductions are `Measured`."""

    def __init__(self, values: Any, metres_per_unit: float) -> None:
        self._values, self.metres_per_unit = np.asarray(values, dtype=float), metres_per_unit

    @classmethod
    def _from_sequence(cls, scalars: Any, *, dtype: Any = None, copy: bool = False) -> Any:
        metres = (dtype or MeasuredDtype()).metres_per_unit
        scales = [getattr(value, "metres_per_unit", metres) / metres for value in scalars]
        return cls(np.array(scalars, dtype=float) * scales, metres)

    @classmethod
    def _from_factorized(cls, values: Any, original: Any) -> Any:
        return original._like(values)

    @classmethod
    def _concat_same_type(cls, to_concat: Any) -> Any:
        return to_concat[0]._like(np.concatenate([part._values for part in to_concat]))

    __array_ufunc__ = _apply
    dtype = property(lambda self: MeasuredDtype(self.metres_per_unit))
    nbytes = property(lambda self: self._values.nbytes)

    def _like(self, values: Any) -> Any:
        return (MeasuredArray if np.ndim(values) else Measured)(values, self.metres_per_unit)

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, key: Any) -> Any:
        return self._like(self._values[check_array_indexer(self, key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        given = self._from_sequence(value if np.ndim(value) else [value], dtype=self.dtype)
        self._values[check_array_indexer(self, key)] = given._values.squeeze()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(list(self) if dtype == np.dtype(object) else self._values, dtype=dtype)

    def __arrow_array__(self, type: Any = None) -> Any:
        import pyarrow

        return pyarrow.array(self._values, type, from_pandas=True)

    def isna(self) -> Any:
        return np.isnan(self._values)

    def copy(self) -> Any:
        return self._like(self._values.copy())

    def take(self, indices: Any, *, allow_fill: bool = False, fill_value: Any = None) -> Any:
        return self._like(take(self._values, indices, allow_fill=allow_fill, fill_value=fill_value))

    def round(self, decimals: int = 0, *args: Any, **options: Any) -> Any:
        return self._like(self._values.round(decimals))

    def map(self, mapper: Callable[..., Any], na_action: Any = None) -> Any:
        if not callable(mapper):
            return super().map(mapper, na_action)
        cells = [cell if na_action and np.isnan(cell) else mapper(cell) for cell in self]
        if all(isinstance(cell, Measured) for cell in cells):
            return self._from_sequence(cells, dtype=self.dtype)
        return pd.Series(cells).array

    def _quantile(self, qs: Any, interpolation: Any) -> Any:
        # The default implementation drops the dtype, so its result would be in metres.
        return self._like(pd.Series(self._values).quantile(qs, interpolation).to_numpy())

    def _accumulate(self, name: str, **options: Any) -> Any:
        return self._like(getattr(pd.Series(self._values), name)(**options))

    def _reduce(self, name: str, *, keepdims: bool = False, **options: Any) -> Any:
        result = getattr(pd.Series(self._values), name)(**options)
        result = np.array([result]) if keepdims else result
        return self._like(result) if name in ("min", "max", "mean", "median", "sum") else result
