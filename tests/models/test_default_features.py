"""The default features: no column that leaks, and every real predictor."""

import json

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier, DummyRegressor

import geosample as gs
from geosample.models.default_features import choose_features
from tests.support import real_data, scattered

N = 200
RNG = np.random.default_rng(0)
DATA = scattered(N)[["u", "v", "geometry"]].assign(
    present=np.arange(N) < 60, y=RNG.gamma(3, size=N)
)
SERIAL, LON_LAT = np.arange(1, N + 1), DATA.to_crs(4326).geometry
LEAKS = {
    "whatever": SERIAL,
    "doubled": np.append(1, SERIAL[:-1]),
    "shuffled": RNG.permutation(SERIAL) + 4e9,
    "tens": SERIAL[::-1] * 10,
    "restarts": np.append(SERIAL[:60], SERIAL[:140]),
    "thinned": np.sort(RNG.choice(10**6, N, replace=False)),
    "gbifID": RNG.choice(10**9, N, replace=False),
    "POINTID": RNG.choice(10**9, N, replace=False),
    "plot_id": RNG.integers(60, size=N),
    "remark": [f"seen {n % 180}" for n in range(N)],
    "code": pd.Categorical([f"p{n}" for n in range(N)]),
    "decimalLatitude": LON_LAT.y.round(1),
    "POINT_X": DATA.geometry.x.round(-3),
    "e2": DATA.to_crs(3035).geometry.x,
    "n2": LON_LAT.y,
    "fold": RNG.integers(5, size=N),
    "cv_fold": RNG.choice(["a", "b"], N),
    "blank": np.nan,
    "nothing": "",
    "status": np.where(DATA["present"], "seen", "background"),
    "class": np.where(DATA["present"], 7, 3),
    "observer": np.where(DATA["present"], RNG.choice(["a", "b"], N), None),
}
COPIES = {
    "kg": DATA["y"] / 1000,
    "log": np.log(DATA["y"]).round(2),
    "band": pd.qcut(DATA["y"], 4, labels=list("abcd")),
    "high": DATA["y"] > 3,
}
PREDICTORS = {
    "humid": RNG.choice(5_000, N, replace=False),
    "acid": RNG.integers(100, size=N),
    "GRID": RNG.integers(100, size=N),
    "depth": np.sort(RNG.normal(size=N)),
    "year": np.sort(RNG.integers(1990, 2025, N)),
    "elevation": RNG.integers(400, 700, N),
    "soil_id": RNG.integers(6, size=N),
    "wetness_index": RNG.choice(5_000, N, replace=False),
    "slope_east": RNG.normal(size=N),
    "wind_x": RNG.normal(size=N),
    "fold_change": RNG.normal(size=N),
    "trend": DATA.geometry.x / 1e4 + RNG.normal(size=N) / 10,
    "date": pd.date_range("2020", periods=N),
    "strong": DATA["y"] + RNG.normal(size=N) / 8,
    "gappy": np.where(RNG.random(N) < 0.8, np.nan, RNG.normal(size=N)),
    "flag": RNG.random(N) < 0.5,
}


def chosen(data, target):
    return choose_features(data, data[target], ())[0]


@pytest.mark.parametrize("name", LEAKS | COPIES)
def test_leaks_are_left_out(name):
    target, other = ("present", "y") if name in LEAKS else ("y", "present")
    assert chosen(DATA.assign(**{name: (LEAKS | COPIES)[name]}), target) == ["u", "v", other]


@pytest.mark.parametrize("target", ["present", "y"])
def test_real_measurements_are_kept(target):
    assert set(chosen(DATA.assign(**PREDICTORS), target)) >= set(PREDICTORS)
    ranked = DATA.assign(height=np.sort(PREDICTORS["humid"]), present=PREDICTORS["flag"])
    assert "height" in chosen(ranked, target)


def test_a_station_number_and_the_fields_of_kml_are_left_out():
    visits = DATA.iloc[np.tile(np.arange(40), 5)].assign(nr=np.tile(np.arange(40), 5))
    fields = {"Name": "plot", "description": "a", "tessellate": -1, "extrude": 0, "visibility": -1}
    assert chosen(visits.assign(present=True, **fields), "y") == ["u", "v", "present"]


@pytest.mark.parametrize("by_name", [True, False])
def test_columns_that_define_any_of_the_folds_are_left_out_and_reported(by_name):
    data = scattered().assign(seen=lambda d: d["kind"] == "a", set=np.arange(150) % 3)
    group, year, seen, labels = (
        c if by_name else data[c].to_numpy() for c in ("group", "year", "seen", "set")
    )
    schemes = {
        "random": gs.vfold_cv(data),
        "places": gs.spatial_leave_location_out_cv(data, group, time=year),
        "presences": gs.spatial_buffer_vfold_cv(data, buffer=0, where=seen),
        "given": gs.Folds.from_labels(data, labels),
    }
    with pytest.warns(UserWarning, match="'group', 'year', 'seen', 'set'") as caught:
        comparison = gs.compare({"m": DummyRegressor()}, data, schemes, target="u")
    assert [warning.filename for warning in caught] == [__file__]
    assert comparison["m", "random"].features == ["kind", "v"]
    assert "Left out as" in repr(comparison)


def test_named_features_are_taken_as_given_and_none_left_is_an_error():
    data = DATA[["present", "geometry"]].assign(id=SERIAL)
    study = DummyClassifier(), data, gs.vfold_cv(data)
    assert gs.evaluate(*study, target="present", features="id").features == ["id"]
    with pytest.raises(ValueError, match=r"no columns to use.*identifiers: 'id'"):
        gs.evaluate(*study, target="present")


def real_tables():
    """Each table with its target, and the columns that are not predictors."""
    for name, about in json.loads(real_data("landscapes/index.json").read_text()).items():
        table = pd.read_parquet(real_data(f"landscapes/{name}.parquet"))
        yield gs.from_xy(table, "x", "y", crs=about["crs"], keep=True), "target", {"x", "y"}
    for region, about in json.loads(real_data("disdat/index.json").read_text())["regions"].items():
        records, background = (
            pd.read_parquet(real_data(f"disdat/{region}_{s}.parquet")) for s in ("po", "bg")
        )
        for _, own in list(records.groupby("spid"))[::20]:
            table = pd.concat([own, background], ignore_index=True)
            others = set(table) - {*about["features"], "occ"}
            yield gs.from_xy(table, "x", "y", crs=about["crs"], keep=True), "occ", others
    for name, crs, target, others in [
        ("forested_wa.csv", 4326, "forested", {"lon", "lat"}),
        ("meuse.csv", 28992, "zinc", {"x", "y"}),
        ("splotdata.csv", 4326, "Species_richness", {"lon", "lat", "PlotObservationID"}),
    ]:
        yield gs.from_xy(pd.read_csv(real_data(name)), crs=crs, keep=True), target, others
    farm = gs.from_xy(pd.read_parquet(real_data("cookfarm.parquet")), crs=26911, keep=True)
    yield farm, "VW", {"Easting", "Northing", "SOURCEID"}
    yield gpd.read_file(real_data("boston_canopy.gpkg")), "canopy_percentage_2019", {"grid_id"}


@pytest.mark.slow
def test_every_real_predictor_is_kept_in_whole_tables_and_small_samples():
    for table, target, others in real_tables():
        assert set(choose_features(table, table[target], ())[1]) == others
        for rows in (
            table.sample(100, random_state=0),
            table.sort_values(target).iloc[:: len(table) // 150],
        ):
            if rows[target].value_counts().size > 1 and target != "occ":
                assert set(choose_features(rows, rows[target], ())[1]) <= others


@pytest.mark.parametrize("target", ["kind", "height"])
@pytest.mark.parametrize(
    ("name", "n_shapes", "as_text"),
    [("source", 6, False), ("stand", 30, False), ("stand", 30, True)],
)
def test_the_polygon_that_a_cell_came_from_is_not_a_feature(name, n_shapes, as_text, target):
    shape, rng = np.arange(300) * n_shapes // 300, np.random.default_rng(0)
    labels = {"kind": (shape * 3 // n_shapes).astype(str), "height": rng.random(n_shapes)[shape]}
    data = pd.DataFrame({name: shape.astype(str) if as_text else shape, "red": rng.random(300)})
    data["elevation"] = rng.integers(100, 3_000, n_shapes)[shape]
    chosen, _ = choose_features(data, pd.Series(labels[target], name=target), design=())
    assert chosen == ["red", "elevation"]
