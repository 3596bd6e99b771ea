"""Folds that train on the past and test the future."""

from typing import Any

import numpy as np

from geosample.core.aliases import ColumnOrValues, Geometry
from geosample.core.arguments import whole_number
from geosample.core.arrays import Array
from geosample.core.errors import FoldError, argument, count
from geosample.folds.alignment import check_same_rows
from geosample.folds.description import Provenance
from geosample.folds.folds import Folds, provenance_of, rule_of
from geosample.folds.forecast_rule import ForecastRule
from geosample.folds.layout import Layout
from geosample.folds.timeline import Calendar
from geosample.schemes.builder import FoldBuilder
from geosample.schemes.durations import Duration, parse_duration, shift


def forecast_cv(
    data: Geometry,
    time: ColumnOrValues,
    *,
    n_splits: int = 5,
    horizon: Duration | None = None,
    gap: Duration | None = None,
    window: Duration | None = None,
    places: Folds | None = None,
) -> Folds:
    """Train on the past and test what follows, moving forward through time. Accepts any CRS.

    Parameters
    ----------
    data : GeoDataFrame
        The rows, in any order.
    time : column name or values
        Each row's time: dates, dates as text, pandas periods, numbers such as years, or ordered
        categories. Rows with the same time are never separated.
    n_splits : int
        The number of horizons. They follow each other, and the last ends with the data.
    horizon : duration, optional
        The length of time that a fold tests, such as "30 days" or "6 months"; a number if `time` is
        numeric. Intervals without rows are skipped. By default each horizon has a share of ``1 /
        (n_splits + 1)`` of the distinct times.
    gap : duration, optional
        Train only on rows more than this long before the horizon's first row.
    window : duration, optional
        Train on this length of time before the gap, rather than on all the past.
    places : Folds, optional
        Spatial folds on the same rows, to test new places in the future. Each spatial fold is
        combined with each horizon: its test rows in that horizon are tested, and its training rows
        from earlier times are used for training. Combinations without test rows are skipped.

    Returns
    -------
    Folds
        In order of time. A fold's excluded rows are all that it neither trains on nor tests.

    See Also
    --------
    spatial_leave_location_out_cv : Hold out periods, and train on both sides of them.
    Folds.plot_time : Plot the folds by place and time.

    Examples
    --------
    >>> yearly = gs.from_xy({"x": 0, "y": 0, "year": range(2016, 2024)}, crs=4326)
    >>> folds = gs.forecast_cv(yearly, "year", n_splits=3, horizon=1, gap=1, window=3)
    >>> for train, test in folds.split():
    ...     print("".join("T" if i in test else "o" if i in train else "." for i in range(8)))
    .ooo.T..
    ..ooo.T.
    ...ooo.T
    """
    builder = FoldBuilder("Forecast", data)
    calendar = Calendar(builder.design_values(time, "time"))
    calendar.require("A forecast", measured=False)
    given = {"horizon": horizon, "gap": gap, "window": window}
    lengths = {
        name: parse_duration(name, value, calendar, positive=name != "gap")
        for name, value in given.items()
        if value is not None
    }
    settings = builder.settings | {name: str(given[name]) for name in lengths}
    edges = _edges(calendar, whole_number("n_splits", n_splits, 1), lengths.get("horizon"))
    spans = np.column_stack([*_past(calendar, edges[:-1], lengths), edges[:-1], edges[1:]])
    names = list(map(calendar.timeline.span, edges[:-1], edges[1:] - 1))
    if places is None:
        rule = ForecastRule(builder.sites, calendar.timeline, spans, None)
        return Folds(rule, Layout(rule, None), Provenance(builder.scheme, settings, None, names))
    inner = rule_of(places, "places")
    if inner.timeline is not None:
        raise ValueError("places was built with time. Pass folds that split only by location.")
    check_same_rows(inner.sites, data, "data")
    rule = ForecastRule(builder.sites, calendar.timeline, spans, inner)
    spatial = provenance_of(places)
    labels = spatial.names or [f"places {fold}" for fold in range(len(places))]
    names = [f"{names[when]}, {labels[where]}" for when, where in rule.pairs]
    settings["places"] = spatial.scheme
    settings |= {key: value for key, value in spatial.settings.items() if key != "time"}
    provenance = Provenance(
        "Forecast at new places", settings, spatial.seed, names, spatial.cautions
    )
    return Folds(rule, Layout(rule, None), provenance)


def _edges(calendar: Calendar, n_splits: int, horizon: Any) -> Array:
    """The first step of each horizon, and one past the last step."""
    axis = calendar.axis
    if len(axis) <= n_splits:
        fewer = f"{argument('n_splits', len(axis) - 1)} or fewer"
        remedy = fewer if len(axis) > 1 else "data with several times"
        raise FoldError(
            f"A forecast in {count(n_splits, 'fold')} needs at least {n_splits + 1:,} distinct "
            f"times, but the data has {len(axis):,}. Use {remedy}."
        )
    if horizon is None:
        return len(axis) - len(axis) // (n_splits + 1) * np.arange(n_splits, -1, -1)
    edges, end, back = [len(axis)], axis[-1:], 0
    while len(edges) <= n_splits:
        back += 1
        edge = axis.searchsorted(shift(end, horizon, -back, keep_month_end=True), side="right")[0]
        if edge == 0:
            raise FoldError(
                f"The data, {calendar.timeline.span(0, len(axis) - 1)}, has room for "
                f"{count(len(edges) - 1, 'horizon')} of that length after some rows to train on, "
                f"not {n_splits:,}. Use a shorter horizon or fewer folds."
            )
        if edge < edges[-1]:
            edges.append(edge)
        elif back == 1:  # The horizon is shorter than the resolution of the times.
            edges.append(edges[-1] - 1)
        else:  # This interval has no rows, so continue from the last time before it.
            end, back = axis[[edges[-1] - 1]], 0
    return np.array(edges[::-1])


def _past(calendar: Calendar, firsts: Array, lengths: dict[str, Any]) -> tuple[Array, Array]:
    """The first training step of each horizon, and one past its last."""
    axis = calendar.axis
    cutoffs = shift(axis[firsts], lengths["gap"], -1) if "gap" in lengths else axis[firsts]
    stops, starts = axis.searchsorted(cutoffs), np.zeros_like(firsts)
    if "window" in lengths:
        starts = axis.searchsorted(shift(cutoffs, lengths["window"], -1))
    for fold in (starts >= stops).nonzero()[0]:
        remedy = "a longer window" if stops[fold] else "a smaller gap, or fewer or shorter horizons"
        raise FoldError(
            f"The horizon from {calendar.timeline.span(firsts[fold], firsts[fold])} has no "
            f"training rows, in data from {calendar.timeline.span(0, len(axis) - 1)}. Use {remedy}."
        )
    return starts, stops
