"""Jobs on repeated visits: forecasts, time buffers, groups and given splits."""

import numpy as np
import pandas as pd
from jobs import CORNER, OURS, centres, drain, make_rows, splitting
from sklearn import model_selection

import geosample as gs

N_STATIONS, N_DAYS = 500, 1_000


def visits():
    rng = np.random.default_rng(0)
    day, station = np.divmod(rng.permutation(N_STATIONS * N_DAYS), N_STATIONS)
    data = make_rows("uniform", N_STATIONS, 0).take(station).reset_index(drop=True)
    return data.assign(station=station, date=pd.Timestamp("2020") + pd.to_timedelta(day, "D"))


def by_date(data, splitter):
    day, days = pd.factorize(data["date"], sort=True)
    drain([np.flatnonzero(np.isin(day, part)) for part in pair] for pair in splitter.split(days))


def forecast():
    data, splitter = visits(), model_selection.TimeSeriesSplit(5, gap=7)
    ours = splitting(gs.forecast_cv, "date", gap="7 days")(data)
    return {**ours, "TimeSeriesSplit on the dates": lambda: by_date(data, splitter)}


def time_buffer():
    data = visits()

    def masks():
        dates, week = data["date"], pd.Timedelta(days=7)
        for test in data.groupby(dates.dt.to_period("Q")).indices.values():
            first, last = dates.iloc[test].agg(["min", "max"])
            np.flatnonzero(~dates.between(first - week, last + week))

    options = {"time": "date", "period": "Q", "time_buffer": "7 days"}
    ours = splitting(gs.spatial_leave_location_out_cv, None, **options)(data)
    return {**ours, "pandas masks": masks}


def grouped_blocks():
    data = visits()

    def group_k_fold():
        cells = pd.Series((centres(data) - CORNER) // 50_000 @ [1, 100])
        groups = cells.groupby(data["station"]).transform("first")
        drain(model_selection.GroupKFold(10).split(data, groups=groups))

    ours = splitting(gs.spatial_block_cv, cellsize="50 km", group="station", random_state=0)
    return {**ours(data), "GroupKFold": group_k_fold}


def given_splits():
    data, splitter = visits(), model_selection.ShuffleSplit(5, random_state=0)
    return {
        OURS: lambda: drain(gs.Folds.from_splits(data, splitter).split()),
        "the splitter alone": lambda: drain(splitter.split(data)),
    }


_PREPARE = {
    "time: forecast, 500,000 rows": forecast,
    "time: quarters with a time buffer, 500,000 rows": time_buffer,
    "time: blocks of whole stations, 500,000 rows": grouped_blocks,
    "time: given splits, 500,000 rows": given_splits,
}
JOBS = {name: (prepare, {}) for name, prepare in _PREPARE.items()}
