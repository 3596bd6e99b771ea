"""Convert a pandas index to plain GeoPackage fields and back, without loss."""

import datetime
import json
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.files.layers import field_names


def to_fields(index: pd.Index, taken: list[str]) -> tuple[dict[str, Array], list[dict[str, Any]]]:
    """Return a field per level, with a name not in `taken`, and metadata for `from_fields`."""
    wanted = ["index" if name is None else name for name in index.names]
    fields, notes = {}, []
    try:
        for level, field in enumerate(field_names(wanted, taken)):
            fields[field], note = _encode(index.get_level_values(level))
            notes.append({**note, "field": field, "name": _to_json(index.names[level])})
        restored = from_fields(fields, json.loads(json.dumps(notes)))
    except (TypeError, ValueError):
        restored = None
    if restored is None or not restored.equals(index):
        raise ValueError(
            f"An index of {index.inferred_type} values can't be stored without loss. Use "
            "data.reset_index(), or an index of numbers, text or dates."
        )
    return fields, notes


def from_fields(fields: Any, notes: list[dict[str, Any]]) -> pd.Index:
    levels = [_decode(np.asarray(fields[note["field"]]), note) for note in notes]
    names = [_from_json(note["name"]) for note in notes]
    if len(levels) > 1:
        return pd.MultiIndex.from_arrays(levels, names=names)
    return levels[0].set_names(names)


def _encode(level: pd.Index) -> tuple[Array, dict[str, Any]]:
    dtype = level.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        categories, note = _encode(dtype.categories)
        note |= {"categories": categories.tolist(), "ordered": bool(dtype.ordered)}
        return np.array([*map(str, note["categories"]), None], dtype=object)[level.codes], note
    if not level.hasnans:
        if dtype.kind in "bif" or (dtype.kind == "u" and level.max() < 2**63):
            plain = {"b": bool, "f": float}.get(dtype.kind, np.int64)
            return level.to_numpy(dtype=plain), {"dtype": str(dtype), "as": "value"}
        # GDAL truncates text at a NUL character.
        if level.inferred_type == "string" and not level.str.contains("\0", regex=False).any():
            return level.to_numpy(dtype=object), {"dtype": str(dtype), "as": "value"}
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype):
        # GeoPackage timestamps have only millisecond precision, so text is used.
        return np.array([str(value) for value in level], object), {
            "dtype": str(dtype),
            "as": "time",
        }
    values = np.array([json.dumps(_to_json(value)) for value in level], dtype=object)
    return values, {"dtype": str(dtype), "as": "json"}


def _decode(values: Array, note: dict[str, Any]) -> pd.Index:
    if "categories" in note:
        plain = {key: note[key] for key in ("dtype", "as")}
        categories = _decode(np.array(note["categories"], dtype=object), plain)
        codes = pd.Index(list(map(str, note["categories"])), dtype=object).get_indexer(
            values.astype(object)
        )
        return pd.CategoricalIndex(pd.Categorical.from_codes(codes, categories, note["ordered"]))
    # "str" is a dtype of its own from pandas 3; before that it names NumPy's fixed-width text.
    dtype = pd.Index(["text"]).dtype if note["dtype"] == "str" else note["dtype"]
    if note["as"] == "json":
        parsed = [_from_json(json.loads(value)) for value in values]
        return pd.Index(parsed, dtype=object, tupleize_cols=False).astype(dtype)
    if note["as"] == "time" and dtype.startswith("datetime"):
        times = pd.to_datetime(values, format="ISO8601", utc=True)
        return (times if "," in dtype else times.tz_localize(None)).astype(dtype)
    return pd.Index(values, dtype=dtype)


def _to_json(value: Any) -> Any:
    if isinstance(value, tuple):
        return [_to_json(part) for part in value]
    if type(value) is datetime.date:
        return {"date": value.isoformat()}
    if value is pd.NA:
        return None
    return value.item() if isinstance(value, np.generic) else value


def _from_json(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_from_json, value))
    return datetime.date.fromisoformat(value["date"]) if isinstance(value, dict) else value
