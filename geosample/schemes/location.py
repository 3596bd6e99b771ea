"""Folds of whole groups, and of groups and periods."""

from typing import Any, NamedTuple

import geopandas as gpd
import numpy as np
import pandas as pd
import scipy

from geosample.core.aliases import ColumnOrValues
from geosample.core.arguments import Seed, refuse_unused
from geosample.core.arrays import Array, dense_codes
from geosample.core.columns import categories
from geosample.core.errors import FoldError, argument
from geosample.folds.folds import Folds
from geosample.folds.rule import NEVER_TESTED
from geosample.folds.timeline import Calendar, Timeline
from geosample.folds.training_polygons import SOURCE, given_polygons
from geosample.schemes.builder import FoldBuilder
from geosample.schemes.durations import Duration, parse_duration, periods_of, shift
from geosample.space.units import Distance

MAX_TIME_SPLITS = 1_000
# One fold per location and period suits years or seasons. More periods than this suggest dates.
_FEW_PERIODS = 50
_MAX_PAIRS = 10_000


def spatial_leave_location_out_cv(
    data: gpd.GeoDataFrame,
    group: ColumnOrValues | None,
    *,
    time: ColumnOrValues | None = None,
    period: Duration | None = None,
    time_buffer: Duration | None = None,
    n_splits: int | None = None,
    radius: Distance | None = None,
    buffer: Distance | None = None,
    stratify: ColumnOrValues | None = None,
    n_repeats: int = 1,
    random_state: Seed = None,
) -> Folds:
    """Hold out whole groups, such as counties or stations.

    Any CRS is accepted, unless `radius` or `buffer` is used.

    Parameters
    ----------
    data : GeoDataFrame
        The data to split.
    group : column name or values, or None
        Each row's location. With None, periods of `time` are held out at all locations at once.
    time : column name or values, optional
        Each row's period. Training rows then share neither a location nor a period with the test
        rows. By default each pair of location and period is a fold, so every row is tested. With
        `n_splits`, each fold tests one set of locations in one set of periods, as in Meyer et
        al. (2018), and the rows of other combinations are only trained on. Dates, numbers and
        ordered categories are cut into runs of consecutive periods, and a fold trains on no row of
        its run; other labels are assigned at random.
    period : frequency, optional
        Group the times into periods: a pandas frequency such as "M", "Y" or "10D", or a width if
        `time` is numeric. By default each distinct time is a period.
    time_buffer : duration, optional
        Rows within this time of a test row are excluded from training, at any location. Pass text
        such as "30 days", a Timedelta, or a number if `time` is numeric.
    n_splits : int, optional
        Assign the groups at random to this many folds. By default each group is a fold, in sorted
        order.
    radius, buffer, stratify, n_repeats, random_state
        As in `spatial_block_cv`.

    Returns
    -------
    Folds
        Named after their groups or periods, unless those were assigned at random.

    See Also
    --------
    forecast_cv : Train on the past only.
    Folds.plot_time : Plot the folds by place and time.

    Examples
    --------
    >>> visits = gs.from_xy(
    ...     {"x": [0, 0, 1, 1], "y": 0, "site": list("aabb"), "year": [2020, 2021] * 2}, crs=4326
    ... )
    >>> gs.spatial_leave_location_out_cv(visits, "site")[0].train
    array([2, 3])
    >>> gs.spatial_leave_location_out_cv(visits, "site", time="year")[0].train
    array([3])
    """
    if time is None:
        refuse_unused("without time", period=period, time_buffer=time_buffer)
        if group is None:
            raise ValueError("There is nothing to leave out. Pass group, time or both.")
    else:
        # A radius would add the other periods of a location to the test set.
        refuse_unused("together with time", radius=radius)
    left_out = [name for name, given in (("location", group), ("time", time)) if given is not None]
    builder = FoldBuilder(
        f"Leave-{'-and-'.join(left_out)}-out",
        data,
        radius=radius,
        buffer=buffer,
        stratify=stratify,
        n_repeats=n_repeats,
        random_state=random_state,
    )
    if group is None:
        return _by_period(builder, _periods(builder, time, period, time_buffer, n_splits), n_splits)
    locations, places = _locations(builder, group)
    if time is None:
        labels = builder.spread(locations, n_splits, "groups")
        names = [str(place) for place in places] if labels.max() + 1 == len(places) else None
        # A radius would otherwise test a part of a polygon and train on the rest.
        is_whole = radius is not None and builder.settings.get("group") == SOURCE
        return builder.folds(labels, names=names, groups=locations, apart=(locations,) * is_whole)
    periods = _periods(builder, time, period, time_buffer, n_splits)
    n_folds = builder.count_folds(n_splits, len(places), "groups")
    if n_splits is None:
        return _each_pair(builder, locations, places, periods)
    if n_folds > MAX_TIME_SPLITS:
        raise ValueError(f"With time, {argument('n_splits')} can be {MAX_TIME_SPLITS:,} at most.")
    runs = periods.runs(builder.count_folds(n_folds, len(periods.names), "periods"))
    labels = builder.repeat(lambda: _paired(builder, locations, periods.codes, runs, n_folds))
    # A whole run is withheld, also the times in it that no test row has.
    apart = (locations, periods.codes if runs is None else runs)
    return builder.folds(labels, apart=apart, timeline=periods.timeline)


def _locations(builder: FoldBuilder, group: ColumnOrValues) -> tuple[Array, pd.Index]:
    """Each row's location, and their names. Polygons that share cells are one location."""
    values = builder.design_values(group, "group")
    codes, names = categories(values)
    if (polygons := given_polygons(values, builder.sites.table, builder.sites.xy)) is None:
        return codes, names
    joined = pd.Series(codes).groupby(polygons).unique()
    return polygons, pd.Index([" + ".join(map(str, names[np.sort(own)])) for own in joined])


class _Periods(NamedTuple):
    codes: Array
    names: pd.Index
    timeline: Timeline
    are_in_order: bool

    def runs(self, n_folds: int) -> Array | None:
        return self.codes * n_folds // len(self.names) if self.are_in_order else None


def _periods(
    builder: FoldBuilder,
    time: Any,
    period: Duration | None,
    time_buffer: Duration | None,
    n_splits: int | None,
) -> _Periods:
    calendar = Calendar(builder.design_values(time, "time"))
    timeline, codes, names = calendar.timeline, calendar.codes, calendar.labels
    if period is not None:
        codes, names = periods_of(calendar, period)
        builder.settings["period"] = str(period)
    elif n_splits is not None:
        calendar.check_order()
        codes, names = timeline.steps, timeline.times
    if time_buffer is not None:
        length = parse_duration("time_buffer", time_buffer, calendar, positive=False)
        timeline = calendar.buffered(shift(calendar.axis, length, 1, keep_month_end=True))
        builder.settings["time_buffer"] = str(time_buffer)
    return _Periods(codes, names, timeline, calendar.axis is not None)


def _by_period(builder: FoldBuilder, periods: _Periods, n_splits: int | None) -> Folds:
    line = periods.timeline
    if n_splits is None:
        labels, names = builder.spread(periods.codes, None, "periods"), periods.names.astype(str)
        return builder.folds(labels, names=list(names), timeline=line)
    runs = periods.runs(builder.count_folds(n_splits, len(periods.names), "periods"))
    if runs is None:
        return builder.folds(builder.spread(periods.codes, n_splits, "periods"), timeline=line)
    builder.require_no_random_options("with runs of consecutive periods")
    ends = pd.Series(line.steps).groupby(runs).agg(["min", "max"])
    spans = list(map(line.span, ends["min"], ends["max"]))
    return builder.folds(runs[None], names=spans, timeline=line)


def _each_pair(
    builder: FoldBuilder, locations: Array, places: pd.Index, periods: _Periods
) -> Folds:
    times = periods.names
    builder.count_folds(None, len(times), "periods")
    builder.require_no_random_options("with one fold per location and period")
    pairs, labels = dense_codes(locations * len(times) + periods.codes)
    if len(pairs) >= (_MAX_PAIRS if len(times) <= _FEW_PERIODS else MAX_TIME_SPLITS):
        raise FoldError(
            f"One fold per location and period would make {len(pairs):,} folds, from "
            f"{len(places):,} locations and {len(times):,} periods. Use fewer folds, such as "
            f"{argument('n_splits', 5)}, or longer periods, such as {argument('period', 'Y')}."
        )
    at, when = places[pairs // len(times)], times[pairs % len(times)]
    names = [f"{place}, {period}" for place, period in zip(at, when, strict=True)]
    apart = (locations, periods.codes)
    return builder.folds(labels[None], names=names, apart=apart, timeline=periods.timeline)


def _paired(
    builder: FoldBuilder, locations: Array, periods: Array, runs: Array | None, n_folds: int
) -> Array:
    """Sets of locations matched to sets of periods so that the most rows are tested."""
    by_place = builder.assign(locations, np.ones(n_folds))
    by_time = builder.assign(periods, np.ones(n_folds)) if runs is None else runs
    rows = np.zeros((n_folds, n_folds))
    np.add.at(rows, (by_place, by_time), 1)
    benefit = np.where(rows > 0, rows + builder.rng.random(rows.shape) / n_folds, -len(locations))
    folds, partner = scipy.optimize.linear_sum_assignment(benefit, maximize=True)
    if not rows[folds, partner].all():
        raise FoldError(
            f"Some of the {n_folds} folds have no rows in both their locations and their periods. "
            f"Use fewer folds, or {argument('n_splits', None)}."
        )
    return np.where(partner[by_place] == by_time, by_place, NEVER_TESTED)
