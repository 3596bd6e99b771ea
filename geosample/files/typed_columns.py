"""Columns as plain GeoPackage fields, with JSON notes that restore their exact types."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.files import index_fields


def to_field(values: pd.Series) -> tuple[Array, dict[str, Any]]:
    dtype = values.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        plain = {"b": bool, "f": float}.get(dtype.kind, np.int64)
        return values.to_numpy().astype(plain), {"dtype": str(dtype)}
    # As categories, missing values of any type become NULL.
    categories = pd.CategoricalIndex(values.astype("category"), name="values")
    fields, notes = index_fields.to_fields(categories, [])
    return fields["values"], {"notes": notes, "is_categorical": dtype == "category"}


def from_field(values: Any, note: dict[str, Any]) -> Any:
    """An array, or a pandas array."""
    if "dtype" in note:
        return np.asarray(values).astype(note["dtype"])
    restored = index_fields.from_fields({"values": values}, note["notes"]).array
    if note["is_categorical"]:
        return restored
    return restored.categories.array.take(restored.codes, allow_fill=True)


def to_json(values: Iterable[Any]) -> list[Any]:
    """Single values such as names, dates and numbers, each with its own type."""
    encoded = (to_field(pd.Series([value])) for value in values)
    return [{"value": field.tolist()[0], **note} for field, note in encoded]


def from_json(stored: list[Any]) -> list[Any]:
    return [from_field(np.array([item["value"]], object), item).tolist()[0] for item in stored]
