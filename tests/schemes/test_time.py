import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit, cross_val_score

import geosample as gs
from geosample.folds.folds import rule_of
from tests.schemes.test_location import DAYS, MONTHS, TIMES, panel
from tests.support import SCHEMES, peak_megabytes, points, real_data, scattered, splits

leave_out = gs.spatial_leave_location_out_cv


def steps(folds, data):
    return [[sorted(set(data["step"][rows])) for rows in pair] for pair in folds.split()]


@pytest.mark.parametrize("kind", TIMES)
def test_a_forecast_is_a_time_series_split_of_the_distinct_times(kind):
    data = panel(TIMES[kind], 3)
    expected = [[list(a), list(b)] for a, b in TimeSeriesSplit(7).split(range(60))]
    folds = gs.forecast_cv(data, "when", n_splits=7)
    assert steps(folds, data) == expected


def test_forecasts_load_back_for_every_stored_type_of_time():
    forecasts = (gs.forecast_cv(panel(times, 1), "when", n_splits=2) for times in TIMES.values())
    by_type = {rule_of(folds).timeline.times.dtype: folds for folds in forecasts}
    assert len(by_type) >= 3
    for folds in by_type.values():
        folds.to_file("f.gpkg", overwrite=True)
        assert splits(gs.read_folds("f.gpkg")) == splits(folds)


SPRING = pd.date_range("2020-02-10", periods=60)


@pytest.mark.parametrize(
    ("times", "length"),
    [
        (SPRING, "{} days".format),
        (SPRING, lambda n: np.timedelta64(n, "D")),
        (SPRING.tz_localize("Europe/Oslo"), "{}D".format),
        (SPRING.strftime("%d/%m/%Y"), lambda n: pd.Timedelta(days=n)),
        (SPRING.strftime("%Y%m%d").astype(int), pd.offsets.Day),
        (SPRING.date, lambda n: pd.DateOffset(days=n)),
        (pd.date_range("2020-10-23", periods=60, freq="h", tz="Europe/Oslo"), "{}h".format),
        (TIMES["offsets"], "{} hours".format),
        (TIMES["weeks"], "{}W".format),
        (TIMES["durations"], lambda n: f"{3 * n}D"),
        (MONTHS, int),
        (MONTHS, "{} months".format),
        (MONTHS.strftime("%Y%m"), "{}MS".format),
        (pd.date_range("2015-05-31", periods=60, freq="ME"), "{}M".format),
        (pd.period_range("2001Q1", periods=60, freq="Q"), int),
        (np.arange(1960, 2020), int),
        (np.arange(1960, 2020), "{} years".format),
        (np.arange(1960, 2020).astype(str), int),
        (2000 + np.arange(60) / 10, lambda n: n / 10),
        (TIMES["ordered categories"], int),
    ],
)
def test_durations_count_alike_for_every_kind_of_time(times, length):
    data = panel(times, 2)
    folds = gs.forecast_cv(data, "when", horizon=length(7), gap=length(2), window=length(11))
    theirs = TimeSeriesSplit(5, test_size=7, gap=2, max_train_size=11).split(range(60))
    assert steps(folds, data) == [[list(a), list(b)] for a, b in theirs]
    for train, test in steps(leave_out(data, None, time="when", time_buffer=length(2)), data):
        assert train == [step for step in range(60) if abs(step - test[0]) > 2]


@settings(max_examples=8)
@given(st.integers(0, 999), st.integers(1, 40), st.integers(0, 20), st.integers(50, 200))
def test_irregular_times_by_brute_force(seed, horizon, gap, window):
    data = scattered(200, seed=seed)
    day = np.random.default_rng(seed).integers(600, size=200)
    data["date"] = pd.Timestamp("2020") + pd.to_timedelta(day, "D")
    lengths = {"horizon": f"{horizon}D", "gap": f"{gap}D", "window": f"{window}D"}
    folds = gs.forecast_cv(data, "date", **lengths)
    for train, test in folds.split():
        cutoff = day[test].min() - gap
        assert train.tolist() == np.flatnonzero((day < cutoff) & (day >= cutoff - window)).tolist()
        assert np.ptp(day[test]) < horizon
    assert len(folds) == 5
    assert ((folds.labels() >= 0) == (day >= day[folds[0].test].min())).all()
    months, names = pd.factorize(data["date"].dt.to_period("M"), sort=True)
    run = months * 3 // len(names)
    options = {"period": "M", "time_buffer": f"{gap}D", "n_splits": 3, "random_state": seed}
    for train, test in leave_out(data, "group", time="date", **options).split():
        free = (np.abs(day[:, None] - day[test]) > gap).all(axis=1) & ~np.isin(run, run[test])
        free &= ~data["group"].isin(data["group"][test])
        assert train.tolist() == np.flatnonzero(free).tolist()
    folds = leave_out(data, "group", time="date", n_splits=4, random_state=seed)
    for train, test in folds.split():
        assert not ((day[train] >= day[test].min()) & (day[train] <= day[test].max())).any()
    folds.to_file("f.gpkg", overwrite=True)
    assert splits(gs.read_folds("f.gpkg")) == splits(folds)


@pytest.mark.parametrize(
    "scheme", ["locations", "stratified repeats", "holdout", "presences", "nndm", "given splits"]
)
def test_places_cross_each_horizon_with_each_fold(scheme):
    data = scattered().assign(year=np.arange(150) % 5)
    margins = {"radius": "3 km", "buffer": "5 km"} if scheme in ("locations", "holdout") else {}
    places = SCHEMES[scheme](data, random_state=0, **margins)
    folds = gs.forecast_cv(data, "year", n_splits=2, places=places)
    expected = [
        (sorted({*past} & {*place.train}), sorted({*future} & {*place.test}))
        for repeat in range(places.n_repeats)
        for past, future in gs.forecast_cv(data, "year", n_splits=2).split()
        for label, place in enumerate(places[n] for n in places.in_repeat(repeat))
        if (places.labels(repeat)[future] == label).any()
    ]
    folds.to_file("f.gpkg")
    assert splits(folds) == splits(gs.read_folds("f.gpkg")) == expected


@pytest.mark.parametrize(
    ("period", "key"),
    [
        ("M", DAYS.strftime("%Y%m")),
        ("MS", DAYS.strftime("%Y%m")),
        ("quarter", DAYS.to_period("Q")),
        ("YS-MAR", DAYS >= "2020-03-01"),
        ("10D", (DAYS - DAYS[0]).days // 10),
        (pd.Timedelta(days=10), (DAYS - DAYS[0]).days // 10),
        ("2M", (DAYS.year * 12 + DAYS.month - 11) // 2),
    ],
)
@pytest.mark.parametrize("form", [None, "%Y-%m-%dT00:30+09:00"])
def test_periods_follow_the_local_calendar(period, key, form):
    data = panel(DAYS.strftime(form) if form else DAYS.tz_localize("Asia/Tokyo"), 2)
    labels = leave_out(data, None, time="when", period=period).labels()
    assert labels.tolist() == pd.factorize(key, sort=True)[0][data["step"]].tolist()


@pytest.mark.parametrize(
    ("times", "options", "message"),
    [
        (DAYS, {"gap": 7}, "with its unit"),
        (DAYS, {"gap": "7"}, "with its unit"),
        (DAYS, {"gap": "3m"}, "with its unit"),
        (DAYS, {"gap": "soon"}, "with its unit"),
        (DAYS, {"gap": "-3 days"}, "at least 0"),
        (DAYS, {"horizon": "0D"}, "above 0"),
        (DAYS, {"gap": "1 year"}, "smaller gap"),
        (DAYS, {"window": "1h"}, "longer window"),
        (DAYS, {"horizon": "2 months"}, "room for 2 horizons"),
        (DAYS[:3], {}, "6 distinct times"),
        (DAYS, {"places": TimeSeriesSplit()}, "places must come from a scheme"),
        (range(2000, 2020), {"gap": "30D"}, "must be a number"),
        (list("abcdefgh"), {}, "ordered categories"),
        (["01/02/2020", "02/01/2020"], {}, "more than one order"),
        ([f"01/0{n}/2020" for n in range(1, 9)], {"gap": "3D"}, "more than one order"),
    ],
)
def test_bad_forecasts_are_refused(times, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        gs.forecast_cv(panel(times), "when", **options)


def test_other_bad_options_are_refused():
    data = panel(DAYS)
    with pytest.raises(gs.FoldError, match="re-sorted"):
        gs.forecast_cv(data.sort_values("step"), "when", places=leave_out(data, "site"))
    with pytest.raises(gs.FoldError, match="no training rows"):
        gs.forecast_cv(
            data,
            "when",
            places=gs.Folds.from_labels(
                data, (data["step"] % 59 > 10) * 1 - 1 + (data["step"] <= 10)
            ),
        )
    with pytest.raises(ValueError, match="period can't apply without time"):
        leave_out(data, "site", period="M")
    with pytest.raises(ValueError, match="pandas frequency"):
        leave_out(data, "site", time="when", period="fortnight")
    with pytest.raises(gs.FoldError, match="smaller time_buffer"):
        leave_out(data, None, time="when", time_buffer="1Y")


@pytest.mark.parametrize("scheme", ["time buffer", "forecast at new places", "given splits"])
def test_the_rules_work_wherever_folds_do(scheme):
    data = scattered()
    folds = SCHEMES[scheme](data, random_state=0)
    result = gs.evaluate(Ridge(), data, folds, target="u", features=["v"], metrics="r2")
    assert result.scores["r2"].tolist() == pytest.approx(
        cross_val_score(Ridge(), data[["v"]], data["u"], cv=folds)
    )
    least = [min(data.iloc[f.train].distance(f.assessment.union_all())) for f in folds]
    assert folds.summary()["min_distance"].tolist() == pytest.approx(least)


def test_time_and_groups_are_no_default_features():
    data = scattered().drop(columns="kind")
    places = gs.vfold_cv(data, group="group", n_splits=2, random_state=0)
    folds = gs.forecast_cv(data, "year", n_splits=2, places=places)
    with pytest.warns(UserWarning, match="group.*year"):
        result = gs.evaluate(Ridge(), data, folds, target="u", keep_models=True)
    assert result.models[0].feature_names_in_.tolist() == ["v"]


def test_memory_is_linear():
    n = 50_000
    data = points(np.c_[np.arange(n) % 500, np.zeros(n)], site=np.arange(n) % 500, t=np.arange(n))

    def build():
        gs.forecast_cv(data, "t", n_splits=20, places=leave_out(data, "site"))[-1].train  # noqa: B018
        leave_out(data, None, time="t", time_buffer=5, n_splits=5_000)[-1].train  # noqa: B018

    assert peak_megabytes(build) < 30


def test_five_designs_on_soil_moisture():
    table = pd.read_parquet(real_data("cookfarm.parquet")).sample(15_000, random_state=0)
    data = gs.from_xy(table, "Easting", "Northing", crs=26911)
    loggers = leave_out(data, "SOURCEID", n_splits=3, random_state=0)
    ahead = {"n_splits": 2, "horizon": "6 months", "gap": "7 days"}
    designs = {
        "random": gs.vfold_cv(data, n_splits=3, random_state=0),
        "places": loggers,
        "periods": leave_out(data, None, time="Date", period="Y", time_buffer="7 days"),
        "future": gs.forecast_cv(data, "Date", **ahead),
        "both": gs.forecast_cv(data, "Date", places=loggers, **ahead),
    }
    features = list(data.columns.drop(["VW", "SOURCEID", "Date", "geometry"]))
    models = {
        "trees": HistGradientBoostingRegressor(max_iter=30, learning_rate=0.3, random_state=0)
    }
    results = gs.compare(models, data, designs, target="VW", features=features, metrics="r2")
    r2 = results.summary()["pooled"].droplevel(["model", "metric"])
    assert r2["random"] > r2[["places", "periods", "future"]].max() + 0.15
    assert r2["both"] < r2[["places", "future"]].min()
