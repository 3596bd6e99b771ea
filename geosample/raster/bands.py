"""A band, and how its stored numbers become the values that a model sees."""

import re
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.raster.sources import Source

# Files round the largest float32 in several ways when they use it for nodata.
_HUGE = 3.39e38


@dataclass(frozen=True, eq=False)
class Band:
    """`number` counts from 1 within the source. Only a categorical band has `classes`.

    `nodata` and `valid_range` are in stored numbers, and a cell is also a gap where any of the
    source's layers `masks` is 0. A band that `finds_fills` declares no nodata value. One that
    `is_alpha` is tagged so, which `Rasters` has yet to confirm.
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

    @property
    def has_file_name(self) -> bool:
        """Whether it is named after its file, for want of a description."""
        stem = self.source.stem
        return stem is not None and bool(re.fullmatch(rf"{re.escape(stem)}(_\d+)?", self.name))

    def gaps(self, stored: Array) -> Array | None:
        """Which cells hold a value that is declared to be no data, or None if none do."""
        if not stored.size:
            return None
        is_float = stored.dtype.kind == "f"
        codes, (least, most) = list(self.nodata), self.valid_range
        if is_float:
            with np.errstate(over="ignore"):
                least, most, *codes = np.array([least, most, *codes]).astype(stored.dtype).tolist()
        # The range rules out most tests at less cost than making them. NaN rules out none.
        low, high = float(stored.min()), float(stored.max())
        found = [
            stored == code for code in codes if code == code and not (code < low or code > high)
        ]
        if is_float and not (low > -_HUGE and high < _HUGE):
            found.append(~(np.abs(stored) < np.float32(_HUGE)))
        if self.valid_range != (-np.inf, np.inf):
            found.append((stored < least) | (stored > most))
        return any_of(found)

    def numbers(self, stored: Array, gaps: Array | None = None, out: Array | None = None) -> Array:
        """Scaled float64, with NaN at `gaps`. In float32, linear models lose features."""
        out = np.empty(stored.shape) if out is None else out
        out[...] = stored
        if gaps is not None:
            out[gaps] = np.nan
        if (self.scale, self.offset) != (1, 0):
            out *= self.scale
            out += self.offset
        return out

    def column(self, numbers: Array) -> Array | pd.Categorical:
        """The numbers themselves, or their classes. A code that has no name stands for itself."""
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
    """The positions of the bands that each source holds."""
    groups: dict[Source, list[int]] = {}
    for position, band in enumerate(bands):
        groups.setdefault(band.source, []).append(position)
    return groups


def table_of(bands: Sequence[Band], numbers: Array) -> pd.DataFrame:
    """A frame over `numbers`, which has a row per band."""
    table = pd.DataFrame(numbers.T, columns=[band.name for band in bands], copy=False)
    for position, band in enumerate(bands):
        if band.classes is not None:
            table.isetitem(position, band.column(numbers[position]))
    return table


def layers_of(bands: Sequence[Band]) -> list[int]:
    """The layers of one source that its bands are read from, with their masks."""
    return list(dict.fromkeys(n for band in bands for n in (band.number, *band.masks)))


def numbered(stem: str, position: int, n_bands: int) -> str:
    return stem if n_bands == 1 and not position else f"{stem}_{position + 1}"
