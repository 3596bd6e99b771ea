"""Choosing the features when the user names none."""

import re
from collections.abc import Collection, Hashable
from functools import cached_property

import geopandas as gpd
import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from geosample.core.arrays import Array, subsample
from geosample.core.columns import (
    MAX_CLASS_CODES,
    column,
    is_geometry,
    is_measurement,
    without_dates,
)
from geosample.core.errors import listing, warn
from geosample.core.parallel import thread_limit
from geosample.schemes.groups import is_parted
from geosample.space.geometry import centroids

_IDENTIFIER = re.compile(
    r"(.* )?(id|fid|oid|uid|uuid|guid|rowid|serial)( .*)?|index|level 0|unnamed \d+"
    r"|.*(object|point|source|sample|site|plot|station|record|feature|gbif|lab|survey|event)id"
)
_FOLD = re.compile(r"(.* )?(k|cv)?folds?(id)?( .*)?")
_COORDINATE = re.compile(r"(.* )?(lon|lng|longitude|lat|latitude|easting|northing)( .*)?")
_MAYBE_COORDINATE = re.compile(r"(.* )?(long|east|north|[xy](coord)?|utm ?[enxy])( .*)?")
# The fields that a file format adds, keyed by the fields that identify the format.
_FORMAT_FIELDS = {
    ("position", "fold"): r"position|block|line|(location|period) code",
    ("name", "description"): r"name|description",
    ("tessellate", "extrude"): r"timestamp|begin|end|altitude mode|tessellate|extrude|visibility"
    r"|draw order|icon|snippet",
}
_ENOUGH_ROWS = 10
_SAMPLE = 2_000


def choose_features(
    data: pd.DataFrame, target: pd.Series, design: Collection[str], skip: Collection[Hashable] = ()
) -> tuple[list[Hashable], dict[Hashable, str]]:
    """The feature columns, and the reason for leaving out each of the other columns.

    `design` names the columns that define the folds. Columns in `skip` get no reason.
    """
    screen = _ColumnScreen(data, target, design)
    columns = {name: column(data, name, "features") for name in data if name != target.name}
    reasons = {
        name: screen.reason(values)
        for name, values in columns.items()
        if name not in skip and not is_geometry(values)
    }
    left_out = {name: reason for name, reason in reasons.items() if reason}
    return [name for name in reasons if name not in left_out], left_out


def describe_left_out(left_out: dict[Hashable, str]) -> str:
    by_reason = {why: [n for n in left_out if left_out[n] == why] for why in left_out.values()}
    return "Left out " + "; ".join(f"as {why}: {listing(n, 20)}" for why, n in by_reason.items())


def warn_of_left_out(left_out: dict[Hashable, str]) -> None:
    if left_out:
        warn(f"{describe_left_out(left_out)}. To choose the columns yourself, name the features.")


def follows_classes(values: pd.Series, classes: Array) -> bool:
    """Whether a column varies, but never within a class."""
    known = values.notna().to_numpy()
    if values.head(_SAMPLE).nunique() > classes.max() + 1 or known.sum() < _ENOUGH_ROWS:
        return False
    codes = pd.factorize(values[known])[0]
    return bool(codes.any()) and not is_parted(codes[None], classes[known])


class _ColumnScreen:
    """Decides from its name and values whether a column is unsuitable as a feature."""

    def __init__(self, data: pd.DataFrame, target: pd.Series, design: Collection[str]) -> None:
        self._data, self._target, self._design = data, target, design
        self._sample = subsample(len(data), _SAMPLE, np.random.default_rng(0))
        self._classes = None if is_measurement(target) else pd.factorize(target)[0]
        self._names = {_words(name) for name in data if name != target.name}
        self._format_fields = "|".join(
            v for marks, v in _FORMAT_FIELDS.items() if self._names >= set(marks)
        )

    def reason(self, values: pd.Series) -> str | None:
        name, values = _words(values.name), values.infer_objects()
        known = values.dropna()
        is_text = values.dtype.kind == "O"
        if str(values.name) in self._design:
            return "columns that define the folds"
        if known.empty or (is_text and (known.head(_SAMPLE) == "").all() and (known == "").all()):
            return "empty columns"
        if self._format_fields and re.fullmatch(self._format_fields, name):
            return "fields of the file format"
        if is_numeric_dtype(values) and self._is_coordinate(name, values):
            return "coordinates"
        if self._copies_target(values):
            return "a copy of the target"
        if is_text or (values.dtype.kind in "iuf" and _is_whole(known)):
            if _FOLD.fullmatch(name):
                return "labels of earlier folds"
            if self._is_identifier(name, values, is_text):
                return "identifiers"
        return None

    @cached_property
    def _xy(self) -> Array | None:
        data = self._data
        if not isinstance(data, gpd.GeoDataFrame) or data.active_geometry_name not in data:
            return None
        return centroids(np.asarray(data.geometry.array), data.index)[0]

    @cached_property
    def _places(self) -> Array:
        xy = self._xy
        return np.arange(len(self._data)) if xy is None else pd.factorize(xy @ [1, 1j])[0]

    @cached_property
    def _cubics(self) -> Array:
        """A cubic basis in x and y at the sampled rows. It fits a coordinate of any other CRS."""
        assert self._xy is not None
        xy = self._xy[self._sample]
        x, y = ((xy - xy.mean(axis=0)) / (np.ptp(xy, axis=0).max() or 1)).T
        terms = np.column_stack([x**i * y**j for i in range(4) for j in range(4 - i)])
        with thread_limit(1):  # Idle BLAS threads keep spinning, which slows the first fits.
            return np.linalg.qr(terms)[0]

    def _is_coordinate(self, name: str, values: pd.Series) -> bool:
        if _COORDINATE.fullmatch(name) or (name in ("x", "y") and self._names >= {"x", "y"}):
            return True
        found = _floats(values.iloc[self._sample])
        if self._xy is None or len(np.unique(found[np.isfinite(found)])) < 3 * _ENOUGH_ROWS:
            return False
        known = np.isfinite(found)
        terms, found = self._cubics[known], found[known]
        surface = terms @ np.linalg.lstsq(terms.T @ terms, terms.T @ found)[0]
        if _MAYBE_COORDINATE.fullmatch(name):
            return _correlation(surface, found) > 0.99
        return _correlation(surface, found) > 0.99999 and _rank_correlation(surface, found) > 0.9999

    def _copies_target(self, values: pd.Series) -> bool:
        if self._classes is not None:
            # A column that has values only for presences also reveals the class.
            return follows_classes(values, self._classes) or follows_classes(
                values.isna(), self._classes
            )
        rows = self._sample[values.iloc[self._sample].notna().to_numpy()]
        target, values = _floats(self._target.iloc[rows]), without_dates(values.iloc[rows])
        codes, levels = pd.factorize(values)
        if len(rows) < _ENOUGH_ROWS or len(levels) < 2:
            return False
        if len(levels) > MAX_CLASS_CODES or len(levels) > len(rows) / 3:
            if not is_numeric_dtype(values) or len(levels) < _ENOUGH_ROWS:
                return False
            return abs(_rank_correlation(_floats(values), target)) > 0.9995
        # Bins of the target cover adjacent ranges. A real effect leaves gaps or overlaps.
        spans = pd.Series(target).groupby(codes).agg(["min", "max"]).sort_values("min").to_numpy()
        gaps = spans[1:, 0] - spans[:-1, 1]
        is_binned = (gaps > 0).all() and np.median(gaps) < np.median(np.ptp(spans, axis=1)) / 2
        return bool(is_binned)

    def _is_identifier(self, name: str, values: pd.Series, is_text: bool) -> bool:
        is_known, known = values.notna().to_numpy(), values.dropna()
        codes, distinct = pd.factorize(known)
        is_unique = len(distinct) >= 0.9 * len(known)
        if _IDENTIFIER.fullmatch(name) and (is_unique or len(distinct) > MAX_CLASS_CODES):
            return True
        # In the output of `extract`, the cells of a polygon share its identifier and its target.
        is_polygon = 1 < len(distinct) <= len(known) / 2 and self._determines_target(
            codes, is_known
        )
        if is_polygon and name == "source":
            return True
        if len(distinct) < _ENOUGH_ROWS:
            return False
        is_polygon = is_polygon and bool((np.diff(codes) >= 0).all())
        if is_text:
            return is_polygon or len(distinct) > len(known) / 2
        steps, gaps = np.diff(_floats(known)), np.diff(np.sort(np.asarray(distinct, dtype=float)))
        # Measurements that are this closely spaced would also have duplicates.
        is_sequence = (gaps == gaps.min()).mean() >= 0.5
        if is_sequence and not is_unique:
            restarts = (steps == gaps.min()).mean() > 0.9 and len(distinct) > len(known) / 3
            return (
                restarts
                or is_polygon
                or (len(distinct) > MAX_CLASS_CODES and self._identifies_places(codes, is_known))
            )
        is_ordered = (steps >= 0).all() or (steps <= 0).all()
        return is_unique and bool(is_sequence or (is_ordered and self._is_sorted_by_class))

    def _determines_target(self, codes: Array, rows: Array) -> bool:
        return not is_parted(self._target.to_numpy()[rows][None], codes)

    def _identifies_places(self, codes: Array, rows: Array) -> bool:
        """Whether each location has its own number, like a station with repeated visits."""
        places = self._places[rows]
        n_pairs = len(pd.unique(places * (codes.max() + 1) + codes))
        return bool(n_pairs <= 1.1 * min(codes.max() + 1, len(pd.unique(places))))

    @cached_property
    def _is_sorted_by_class(self) -> bool:
        return self._classes is not None and bool((np.diff(self._classes) >= 0).all())


def _words(name: Hashable) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Za-z])(?=\d)", " ", str(name))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _floats(values: pd.Series) -> Array:
    return values.to_numpy(dtype=float, na_value=np.nan)


def _is_whole(known: pd.Series) -> bool:
    return all((part == part.round()).all() for part in (known.head(_SAMPLE), known))


def _correlation(first: Array, second: Array) -> float:
    with np.errstate(invalid="ignore", divide="ignore"):
        return float(np.corrcoef(first, second)[0, 1])


def _rank_correlation(first: Array, second: Array) -> float:
    return _correlation(*(pd.Series(values).rank().to_numpy() for values in (first, second)))
