"""A raster band, and the conversion of its stored values to the values that a model gets."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.raster.sources import Source

# Nodata is often the largest float32, which files round in different ways.
_HUGE = 3.39e38


@dataclass(frozen=True, eq=False)
class Band:
    """One band of a source. `number` starts at 1, and only a categorical band has `classes`.

    `nodata` and `valid_range` apply to the stored values, before scaling. A cell is also nodata
    where any of the source's layers in `masks` is 0. `finds_fills` turns on the detection of
    undeclared fill values. `is_alpha` is the file's tag, which `Rasters` still has to confirm.
    """

    source: Source
    number: int
    name: str
    dtype: np.dtype
    nodata: tuple[float, ...] = ()
    scale: float = 1.0
    offset: float = 0.0
    classes: Mapping[int, Hashable] | None = None
    masks: tuple[int, ...] = ()
    valid_range: tuple[float, float] = (-np.inf, np.inf)
    finds_fills: bool = False
    is_alpha: bool = False
    map_tags: Mapping[str, str] = field(default_factory=dict)  # If geosample wrote the band.
    colors: Mapping[int, tuple[int, ...]] | None = None  # The colour table: RGBA bytes by code.

    @property
    def is_boolean(self) -> bool:
        """Whether it is a map of the classes False and True, which it holds as 0 and 1."""
        return self.map_tags.get("CLASS_TYPE") == "boolean"

    @property
    def has_file_name(self) -> bool:
        """Whether the band is named after its file, because it has no description."""
        stem = self.source.stem
        return stem is not None and bool(re.fullmatch(rf"{re.escape(stem)}(_\d+)?", self.name))

    def gaps(self, stored: Array) -> Array | None:
        """A mask of the cells that are declared as nodata, or None if there are none."""
        if not stored.size:
            return None
        is_float = stored.dtype.kind == "f"
        codes, (valid_min, valid_max) = list(self.nodata), self.valid_range
        if is_float:
            with np.errstate(over="ignore"):
                valid_min, valid_max, *codes = (
                    np.array([valid_min, valid_max, *codes]).astype(stored.dtype).tolist()
                )
        # Checking the range first skips most comparisons. A range of NaN skips none.
        low, high = float(stored.min()), float(stored.max())
        found = [
            stored == code for code in codes if code == code and not (code < low or code > high)
        ]
        if is_float and not (low > -_HUGE and high < _HUGE):
            found.append(~(np.abs(stored) < np.float32(_HUGE)))
        if self.valid_range != (-np.inf, np.inf):
            found.append((stored < valid_min) | (stored > valid_max))
        return any_of(found)

    def numbers(self, stored: Array, gaps: Array | None = None, out: Array | None = None) -> Array:
        """Scaled values with NaN at `gaps`, as float64: float32 is too coarse for linear models."""
        out = np.empty(stored.shape) if out is None else out
        out[...] = stored
        if gaps is not None:
            out[gaps] = np.nan
        if (self.scale, self.offset) != (1, 0):
            out *= self.scale
            out += self.offset
        return out

    def column(self, numbers: Array) -> Array | pd.Categorical:
        """The values as a table column: numbers or classes. An unnamed code is its own label."""
        if self.classes is None:
            return numbers
        positions, found = pd.factorize(numbers, sort=True)
        labels: list[Any] = [int(code) if code % 1 == 0 else code for code in found.tolist()]
        if not self.classes:
            return pd.Categorical.from_codes(positions, pd.Index(labels, None if labels else int))
        is_text = any(isinstance(name, str) for name in self.classes.values())
        labels = [self.classes.get(code, str(code) if is_text else code) for code in labels]
        names = pd.Index(list(dict.fromkeys([*self.classes.values(), *labels])))
        return pd.Categorical.from_codes(np.append(names.get_indexer(labels), -1)[positions], names)


def any_of(masks: Sequence[Array | None]) -> Array | None:
    union = None
    for mask in masks:
        if mask is not None:
            union = mask if union is None else union | mask
    return union


def by_source(bands: Sequence[Band]) -> dict[Source, list[int]]:
    """The positions of the bands, grouped by source."""
    groups: dict[Source, list[int]] = {}
    for position, band in enumerate(bands):
        groups.setdefault(band.source, []).append(position)
    return groups


def table_of(bands: Sequence[Band], numbers: Array) -> pd.DataFrame:
    """A DataFrame with one column per band, from `numbers`, which has one row per band."""
    table = pd.DataFrame(numbers.T, columns=[band.name for band in bands], copy=False)
    for position, band in enumerate(bands):
        if band.classes is not None:
            table.isetitem(position, band.column(numbers[position]))
    return table


def layers_of(bands: Sequence[Band]) -> list[int]:
    """The numbers of the layers needed to read some bands of one source, including masks."""
    return list(dict.fromkeys(n for band in bands for n in (band.number, *band.masks)))


def numbered(stem: str, position: int, n_bands: int) -> str:
    return stem if n_bands == 1 and not position else f"{stem}_{position + 1}"
