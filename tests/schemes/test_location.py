import numpy as np
import pandas as pd
import pytest

import geosample as gs
from tests.support import distance_table, points, scattered, splits


@pytest.mark.parametrize("n_splits", [None, 2, 4])
def test_training_shares_neither_a_location_nor_a_period(n_splits):
    data = scattered()
    for fold in gs.spatial_leave_location_out_cv(
        data, "group", time="year", n_splits=n_splits, random_state=0
    ):
        test = data.iloc[fold.test]
        free = ~data["group"].isin(test["group"]) & ~data["year"].isin(test["year"])
        assert fold.train.tolist() == free.to_numpy().nonzero()[0].tolist()


def test_folds_come_in_sorted_order_without_unused_categories():
    group = pd.Categorical(list("ccaabb"), categories=list("zcba"))
    assert gs.spatial_leave_location_out_cv(scattered(6), group).labels().tolist() == [
        2,
        2,
        0,
        0,
        1,
        1,
    ]


def test_missing_misaligned_and_too_few_groups():
    data = scattered()
    with pytest.raises(ValueError, match=r"'group' is missing or infinite in 1 row \(index 4\)"):
        gs.spatial_leave_location_out_cv(
            data.assign(group=data["group"].mask(data.index == 4)), "group"
        )
    with pytest.raises(ValueError, match="another order"):
        gs.spatial_leave_location_out_cv(data, data["group"].sort_values())
    with pytest.raises(gs.FoldError, match="5 groups, but the data has 2"):
        gs.spatial_leave_location_out_cv(data, "kind", n_splits=5)
    with pytest.raises(gs.FoldError, match="2 groups, but the data has 1"):
        gs.spatial_leave_location_out_cv(data, np.zeros(150))


def test_where_holds_out_only_presences_and_the_background_within_the_radius():
    data = points([(0, 0), (10, 0), (30, 0), (100, 0), (200, 0)], present=[1, 0, 0, 1, 0])
    folds = gs.spatial_buffer_vfold_cv(data, where="present", radius=10, buffer=20, n_splits=None)
    assert splits(folds) == [([3, 4], [0, 1]), ([0, 1, 2, 4], [3])]
    with pytest.raises(ValueError, match="True/False or 1/0"):
        gs.spatial_buffer_vfold_cv(data, where=list("ynnyn"), buffer=1, n_splits=None)


DAYS = pd.date_range("2019-11-20", periods=60, freq="3D")
MONTHS = pd.period_range("2015-06", periods=60, freq="M")
TIMES = {
    "dates": DAYS,
    "zoned": DAYS.tz_localize("Europe/Oslo"),
    "objects": DAYS.date,
    "arrow": pd.array(DAYS.date, dtype="date32[pyarrow]"),
    "durations": DAYS - DAYS[0],
    "numbers": np.arange(60) - 7,
    "numbers as text": np.arange(60).astype(str),
    "periods": MONTHS,
    "unordered categories": pd.Categorical(DAYS, DAYS[::-1]),
    "ordered categories": pd.Categorical.from_codes(range(60), [f"s{-n}" for n in range(60)], True),
    "offsets": [
        hour.tz_convert(["Asia/Tokyo", "America/Lima"][hour.hour % 2]).isoformat()
        for hour in pd.date_range("2020", periods=60, freq="h", tz="UTC")
    ],
    "quarters": pd.period_range("2001Q1", periods=60, freq="Q").strftime("Q%q %Y"),
    "weeks": pd.date_range("2019-06-03", periods=60, freq="7D").strftime("%G-W%V"),
    **{form: MONTHS.strftime(form) for form in ("%Y-%m", "%b %Y", "%m/%Y", "%m.%Y", "%Y%m")},
    **{
        form: DAYS.strftime(form)
        for form in (
            *("%Y-%m-%d", "%Y%m%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y %H:%M"),
            *("%m/%d/%y", "%d %B %Y", "%b %d, %Y", "%d-%b-%y", "%m/%d/%Y %I:%M %p"),
        )
    },
}


def panel(times, n_sites=10):
    step = np.random.default_rng(0).permutation(np.arange(len(times) * n_sites))
    step, site = divmod(step, n_sites)
    when = pd.Series(times).take(step).reset_index(drop=True)
    return points(np.c_[site, site], site=site, step=step, when=when, kind=(site + step) % 3)


def periods_tested(data, **options):
    folds = gs.spatial_leave_location_out_cv(
        data, "site", time="when", n_splits=5, random_state=0, **options
    )
    return sorted(sorted(set(data["step"][fold.test])) for fold in folds)


@pytest.mark.parametrize("kind", TIMES)
def test_times_are_cut_into_runs(kind):
    data, runs = panel(TIMES[kind]), np.arange(60).reshape(5, 12).tolist()
    assert periods_tested(data) == runs
    assert periods_tested(data, stratify="kind", n_repeats=2) == sorted(runs * 2)


def test_names_are_assigned_at_random_and_ambiguous_dates_refused():
    dealt = periods_tested(panel([f"survey {n:02}" for n in range(60)]))
    assert min(map(np.ptp, dealt)) > 20
    ambiguous = [f"{day:02}/{month:02}/2020" for month in range(1, 7) for day in range(1, 11)]
    with pytest.raises(ValueError, match="more than one order"):
        periods_tested(panel(ambiguous))


def test_a_fold_for_each_location_and_date_is_refused():
    data = panel(pd.date_range("2020", periods=1_000), n_sites=3)
    with pytest.raises(gs.FoldError, match=r"3,000 folds.*n_splits=5"):
        gs.spatial_leave_location_out_cv(data, "site", time="when")
    assert len(gs.spatial_leave_location_out_cv(data, "site", time=data["when"].dt.year)) == 9


def test_values_in_the_order_before_sorting_are_refused():
    data = scattered()
    with pytest.raises(ValueError, match="another order"):
        gs.spatial_leave_location_out_cv(data.sort_values("u"), data["group"])


@pytest.mark.parametrize("n_splits", [None, 8])
@pytest.mark.parametrize("buffer", [None, 3_000])
def test_where_tests_each_presence_once_and_never_trains_within_the_radius(n_splits, buffer):
    data = scattered(300)
    present, apart = (data["kind"] == "a").to_numpy(), distance_table(data)
    folds = gs.spatial_buffer_vfold_cv(
        data, where=present, radius=6_000, buffer=buffer, n_splits=n_splits, random_state=0
    )
    folds.to_file("f.gpkg")
    for number, fold in enumerate(gs.read_folds("f.gpkg")):
        own = (folds.labels() == number).to_numpy()
        disc = (apart[own] <= 6_000).any(axis=0)
        test = own | (disc & ~present)
        assert fold.test.tolist() == test.nonzero()[0].tolist()
        assert (
            fold.train.tolist()
            == (~disc & (apart[test] > (buffer or 0)).all(axis=0)).nonzero()[0].tolist()
        )
