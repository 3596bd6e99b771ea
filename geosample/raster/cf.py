"""The CF conventions for NetCDF variables, read from GDAL's tags or xarray's attributes."""

import re
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np


def axis_of(attributes: Mapping[Any, Any]) -> str | None:
    """Return "E" for a longitude coordinate, "N" for a latitude coordinate, or else None."""
    units = re.fullmatch(r"degrees?_?(e|east|n|north)", str(attributes.get("units")), re.I)
    if units:
        return units[1][0].upper()
    return {"longitude": "E", "latitude": "N"}.get(str(attributes.get("standard_name")))


def missing_values(attributes: Mapping[Any, Any]) -> tuple[float, ...]:
    return tuple(_numbers(attributes.get("missing_value")))


def valid_range(attributes: Mapping[Any, Any], dtype: np.dtype) -> tuple[float, float]:
    """The valid range of stored values. As in netCDF4, it is ignored if its type does not fit."""
    ends = _numbers(attributes.get("valid_range"))
    if len(ends) != 2:
        low, high = (_numbers(attributes.get(key)) for key in ("valid_min", "valid_max"))
        ends = [low[0] if low else -np.inf, high[0] if high else np.inf]
    if dtype.kind in "iu" and any(end % 1 > 0 for end in ends):
        return -np.inf, np.inf
    if str(attributes.get("_Unsigned")).lower() == "true":
        ends = [end + 256**dtype.itemsize if -np.inf < end < 0 else end for end in ends]
    return ends[0], ends[1]


def flag_classes(attributes: Mapping[Any, Any]) -> dict[int, Hashable] | None:
    codes = _numbers(attributes.get("flag_values"))
    names = str(attributes.get("flag_meanings", "")).split()
    if not codes or len(codes) != len(names) or "flag_masks" in attributes:
        return None
    return dict(zip(map(int, codes), names, strict=True))


def _numbers(value: Any) -> list[float]:
    """GDAL gives a list as text, such as "{1,2}"."""
    if value is None:
        return []
    items = re.findall(r"[^\s,{}\[\]]+", value) if isinstance(value, str) else np.ravel(value)
    try:
        return [float(item) for item in items]
    except ValueError:  # Non-numeric text cannot match any value.
        return []
