"""Finding nodata cells, from the file's metadata and from undeclared fill values."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from threading import Lock
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.errors import argument, in_prose
from geosample.core.fill_values import fill_values, is_usual_code
from geosample.raster import staging
from geosample.raster.bands import Band, any_of, layers_of
from geosample.raster.windows import spread, windows

# How many cells are scanned to confirm a fill value. Real data may reach 999 in one small area
# only, but rarely reaches the extreme codes, so those need fewer cells.
_CELLS_FOR_EXTREMES, _CELLS_FOR_OTHERS = 2**24, 10**9
_USUAL_FILL = -9999
_LARGEST_CLASS = 2**15 - 2
# A band's name, and a fill value that was found in it.
Fill = tuple[str, float]


def find_gaps(bands: Sequence[Band], layers: Mapping[int, Array]) -> list[Array | None]:
    """The nodata mask of each band of one source, or None for a band without nodata."""
    gaps = _declared_gaps(bands, layers)
    codes = {
        band: found
        for band, known in zip(bands, gaps, strict=True)
        if band.finds_fills and len(found := _candidate_fills(band, layers[band.number], known))
    }
    fills = _confirmed_fills(codes, bands) if codes else {}
    return [
        any_of([known, *(layers[band.number] == code for code in fills.get(band, ()))])
        for band, known in zip(bands, gaps, strict=True)
    ]


def fills_met(bands: Iterable[Band]) -> frozenset[Fill]:
    """The fill values that this process has treated as nodata so far."""
    with _LOCK:
        return frozenset((b.name, code) for b in bands if b in _RANGES for code in _RANGES[b].fills)


def describe_fills(fills: Iterable[Fill]) -> str | None:
    """The text of a warning, if needed. -9999 is so common as nodata that it is not reported."""
    listed = [f"{code:.10g} in {name!r}" for name, code in sorted(fills) if code != _USUAL_FILL]
    if not listed:
        return None
    option = argument("nodata", "nan", python="gs.Rasters(..., nodata=np.nan)")
    return (
        f"{in_prose(listed, 8)} was read as nodata, because it is a common fill value far from the "
        f"band's other values. To keep it as data, use {option}."
    )


def _declared_gaps(bands: Sequence[Band], layers: Mapping[int, Array]) -> list[Array | None]:
    hidden = {mask: ~(layers[mask] > 0) for mask in {n for band in bands for n in band.masks}}
    return [any_of([b.gaps(layers[b.number]), *map(hidden.get, b.masks)]) for b in bands]


def _candidate_fills(band: Band, stored: Array, gaps: Array | None) -> Array:
    """The values that may be fill values. If there are any, the minimum or maximum is one."""
    if stored.itemsize == 1 and stored.dtype.kind != "i":
        return np.empty(0)
    values = stored if gaps is None else stored[~gaps]
    if not values.size or not is_usual_code(np.array([values.min(), values.max()], float)).any():
        return np.empty(0)
    codes = pd.unique(values[(values <= -99) | (values >= 999)]).astype(float)
    codes = codes[is_usual_code(codes)]
    if band.classes is None:
        return codes
    return codes[~np.isin(codes, list(band.classes)) & ((codes < 0) | (codes > _LARGEST_CLASS))]


@dataclass
class _Range:
    """The range of a band's values in the cells read so far, ignoring common fill values."""

    version: Hashable
    ends: Array = field(default_factory=lambda: np.empty(0))
    n_scanned: int = 0
    fills: set[float] = field(default_factory=set)

    def widen(self, values: Array) -> None:
        while len(values) and is_usual_code(ends := _ends(values)).any():
            if np.abs(ends).max() >= 1e20:  # There may be very many of these.
                values = values[np.abs(values) < 1e20]
            else:
                values = values[~np.isin(values, ends[is_usual_code(ends)])]
        if len(values):
            self.ends = _ends(np.append(self.ends, _ends(values)))

    def fills_among(self, codes: Array) -> Array:
        return fill_values(np.append(codes, self.ends))

    def is_conclusive(self, codes: Array) -> bool:
        """Whether more scanning is unnecessary. A wider range can only show that a code is data."""
        return self.n_scanned >= _cells_to_scan(codes) or (
            len(set(self.ends)) > 1 and not len(self.fills_among(codes))
        )


def _cells_to_scan(codes: Array) -> int:
    are_extreme = (codes <= _USUAL_FILL) | (codes >= 2**31 - 1)
    return _CELLS_FOR_EXTREMES if are_extreme.all() else _CELLS_FOR_OTHERS


def _ends(values: Array) -> Array:
    return np.array([values.min(), values.max()], dtype=float)


_RANGES: WeakKeyDictionary[Band, _Range] = WeakKeyDictionary()
_LOCK = Lock()


def _confirmed_fills(codes: dict[Band, Array], together: Sequence[Band]) -> dict[Band, list[float]]:
    """Decide on the whole band, so that the answer is the same for every window and point."""
    version, scanned = together[0].source.version(), [b for b in together if b.finds_fills]
    with _LOCK:
        for band in scanned:
            if band not in _RANGES or _RANGES[band].version != version:
                _RANGES[band] = _Range(version)
        for n_cells in (_CELLS_FOR_EXTREMES, _CELLS_FOR_OTHERS):
            steps = _scan(scanned, n_cells)
            while any(
                _RANGES[band].n_scanned < n_cells and not _RANGES[band].is_conclusive(found)
                for band, found in codes.items()
            ):
                next(steps, None)
        fills = {band: _RANGES[band].fills_among(found).tolist() for band, found in codes.items()}
        for band, found in fills.items():
            _RANGES[band].fills.update(found)
    return fills


def _scan(bands: Sequence[Band], n_cells: int) -> Iterator[None]:
    """Update the bands' ranges, one window per step. A file's bands are decoded together."""
    for layers in sampled_windows(bands, n_cells):
        for band, gaps in zip(bands, _declared_gaps(bands, layers), strict=True):
            stored = layers[band.number]
            _RANGES[band].widen(stored.ravel() if gaps is None else stored[~gaps])
        yield
    is_whole = prod(bands[0].source.grid.shape) <= n_cells
    for band in bands:
        _RANGES[band].n_scanned = _CELLS_FOR_OTHERS if is_whole else n_cells


def sampled_windows(bands: Sequence[Band], n_cells: int) -> Iterator[dict[int, Array]]:
    """Yield the layers of one source's bands, in windows that sample about `n_cells` cells."""
    source, numbers = bands[0].source, layers_of(bands)
    for window in spread(source.written(numbers, windows(bands)), n_cells):
        with staging.reader(source, is_scan=True) as read:
            layers = dict(zip(numbers, read(numbers, window), strict=True))
        yield layers
