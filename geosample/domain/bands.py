"""A band, and how its stored numbers become the values that a model sees."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.domain.grids import Grid, Window

# Files round the largest float32 in several ways when they use it for nodata.
_HUGE = 3.39e38
_USUAL_NODATA = -9999


class Source:
    """A file or an array: some bands on one grid. It pickles, and holds nothing open."""

    grid: Grid
    label: str
    block: tuple[int, int] = (256, 256)
    is_map = False  # Whether geosample wrote it.

    def paths(self) -> list[Path]:
        return []

    def written(self, bands: Sequence["Band"], windows: list[Window]) -> list[Window]:
        """The windows that may hold data, found without reading any."""
        return windows

    def reader(self, bands: Sequence["Band"]) -> AbstractContextManager["Reader"]:
        raise NotImplementedError


# Takes a window, and maybe a smaller shape to read it at. Gives each band's stored numbers and
# the cells that a mask band hides, or None if the file holds nothing for the window.
Reader: TypeAlias = Callable[..., tuple[Sequence[Array], Array | None] | None]


@dataclass(frozen=True, eq=False)
class Band:
    """`number` counts from 1 within the source. Only a categorical band has `classes`."""

    source: Source
    number: int
    name: str
    dtype: np.dtype
    nodata: tuple[float, ...] = ()
    scale: float = 1.0
    offset: float = 0.0
    classes: Mapping[int, str] | None = None

    @property
    def nodata_codes(self) -> tuple[float, ...]:
        return self.nodata or (_USUAL_NODATA,)

    def gaps(self, stored: Array) -> Array | None:
        """Which cells have no data, or None if all have."""
        if not stored.size:
            return None
        is_float = stored.dtype.kind == "f"
        codes = self.nodata_codes
        if is_float:
            with np.errstate(over="ignore"):
                codes = tuple(np.array(codes).astype(stored.dtype).tolist())
        # The range rules out most tests at less cost than making them. NaN rules out none.
        low, high = float(stored.min()), float(stored.max())
        found = [
            stored == code for code in codes if code == code and not (code < low or code > high)
        ]
        if is_float and not (low > -_HUGE and high < _HUGE):
            found.append(~(np.abs(stored) < np.float32(_HUGE)))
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
        labels = [self.classes.get(code, str(code)) for code in labels]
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


def window_shape(window: Window) -> tuple[int, int]:
    return window[0].stop - window[0].start, window[1].stop - window[1].start
