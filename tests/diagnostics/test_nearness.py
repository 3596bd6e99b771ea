import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

import geosample as gs
from geosample.space.sites import Sites
from tests.support import (
    CORNER,
    EXPECTED,
    REFERENCE,
    SCHEMES,
    distance_table,
    haversine_table,
    points,
    reference,
    scattered,
    study_area,
)


def test_sorting_bias_matches_dismo():
    table = pd.read_csv(REFERENCE / "sorting_bias_points.csv")
    sets = [
        table.loc[table["role"] == role, ["y", "x"]]
        for role in ("presence", "absence", "reference")
    ]
    for key, found, tolerance in (
        ("planar", gs.spatial_sorting_bias(*sets), 1e-9),
        ("as_lon_lat", gs.spatial_sorting_bias(*sets, geo=True), 0.002),
        ("as_lon_lat", gs.spatial_sorting_bias(*(gs.from_xy(s, crs=4326) for s in sets)), 0.002),
    ):
        expected = EXPECTED["sorting_bias"][key]
        assert {name: getattr(found, name) for name in expected} == pytest.approx(
            expected, rel=tolerance
        )


@pytest.mark.parametrize("kind", ["point", "mixed"])
@pytest.mark.parametrize("scheme", ["squares", "leave-one-out"])
def test_fold_distances_and_bias_equal_brute_force(scheme, kind):
    data = scattered(kind=kind)
    apart, present = distance_table(data), (data["kind"] == "a").to_numpy()
    folds = SCHEMES[scheme](data, buffer="6 km", random_state=0)
    table, bias = gs.fold_distances(folds).table, gs.fold_sorting_bias(folds, present)
    for number, fold in enumerate(folds):
        own = table[table["fold"] == number]
        assert own["distance"].to_numpy() == pytest.approx(
            apart[np.ix_(fold.test, fold.train)].min(axis=1)
        )
        assert apart[fold.test, own["nearest"]] == pytest.approx(own["distance"].to_numpy())
        near, hit = (
            apart[np.ix_(fold.test, fold.train[present[fold.train]])].min(axis=1),
            present[fold.test],
        )
        if len(fold.test) > 1:
            expected = near[hit].mean() / near[~hit].mean(), roc_auc_score(hit, -near)
            assert tuple(bias.loc[number, ["ssb", "null_auc"]]) == pytest.approx(expected)
        else:
            assert bias.loc[number].dropna().tolist() == pytest.approx(near.tolist())


@given(*[st.lists(st.integers(0, 50), min_size=1, max_size=30)] * 2)
def test_matches_are_close_unique_and_leave_none_to_spare(presences, absences):
    pairs = gs.match_absences(
        [[d, 0] for d in presences], [[0, d] for d in absences], [[0, 0]], random_state=0
    )
    assert pairs["absence"].is_unique
    assert pairs["presence"].is_unique
    close = np.abs(np.subtract.outer(presences, absences)) <= 0.33 * np.array(presences)[:, None]
    assert close[pairs["presence"], pairs["absence"]].all()
    assert not np.delete(np.delete(close, pairs["presence"], 0), pairs["absence"], 1).any()


def test_applicability_matches_cast():
    survey, weights = reference("survey"), {"noise": 1, "rough": 2, "patchy": 3, "smooth": 4}
    data, new = survey[:400], survey[400:][list(weights)] * 1.5
    folds = gs.spatial_leave_location_out_cv(data, "district")
    found = gs.area_of_applicability(
        data, new, folds, features=list(weights)[::-1], weights=weights
    )
    expected = EXPECTED["applicability"]
    assert found.threshold == pytest.approx(expected["threshold"], abs=1e-9)
    assert found.inside.sum() == expected["n_inside"]
    assert found.dissimilarity.mean() == pytest.approx(expected["mean_dissimilarity"], abs=1e-9)
    assert found.dissimilarity[:5].tolist() == pytest.approx(expected["first_five"], abs=1e-9)


def test_applicability_weights_levels_and_gaps():
    data = scattered()
    folds = gs.vfold_cv(data, random_state=0)
    new = data[:4].copy()
    new.loc[0, "u"], new.loc[1, "kind"], new.loc[2, "v"] = 50, "unseen", np.nan

    def inside(**weights):
        return gs.area_of_applicability(
            data, new, folds, features=list(weights), weights=weights
        ).inside.tolist()

    assert inside(u=1, v=0) == [False, True, True, True]
    assert inside(u=-0.1, v=1) == [True, True, False, True]
    assert inside(u=1, kind=0.001) == [False, False, True, True]
    with pytest.raises(ValueError, match="no number for 'v'"):
        gs.area_of_applicability(data, new, folds, features=["u", "v"], weights={"u": 1})
    with pytest.raises(gs.FoldError, match="built on 150 rows"):
        gs.area_of_applicability(data[1:], new, folds, features=["u"])


def test_polygons_in_lon_lat_are_nearest_on_the_ground():
    rng = np.random.default_rng(0)
    lon, lat = rng.uniform(170, 190, 200), rng.uniform(65, 70, 200)
    lon = (lon + 180) % 360 - 180
    data = gpd.GeoSeries(shapely.box(lon, lat, lon + 1e-5, lat + 1e-5), crs=4326)
    found = gs.fold_distances(gs.vfold_cv(data, n_splits=None)).table["distance"]
    assert found.to_numpy() == pytest.approx(np.sort(haversine_table(lon, lat))[:, 1], abs=3)


def test_crowds_of_coincident_rows():
    data = points(np.random.default_rng(0).integers(0, 4, (12_000, 2)) * [1_000, 1_500])
    column = (data.geometry.x - CORNER[0]) // 1_000
    table = gs.fold_distances(gs.Folds.from_labels(data, column)).table
    assert set(table["distance"]) == {1_000}
    assert (table.distance(data.iloc[table["nearest"]], align=False) == 1_000).all()
    assert gs.morans_i(data.assign(column=column)).table["n"].item() == 16


@pytest.mark.parametrize("kind", ["point", "polygon"])
def test_many_queries_are_answered_in_their_own_order(kind):
    data, known = scattered(12_000, kind), scattered(5, kind, seed=1)
    found = Sites(known).neighbours.nearest(Sites(data).neighbours)[0]
    assert found == pytest.approx(data.distance(known.union_all()).to_numpy())


def test_fold_distances_of_presence_folds_are_between_presences():
    data = scattered().assign(seen=lambda d: d["kind"] == "a")
    folds = gs.spatial_knndm_cv(data, study_area(), presence="seen", n_splits=3, random_state=0)
    records = data[data["seen"]]
    expected = gs.fold_distances(
        gs.Folds.from_labels(records, folds.labels()[data["seen"]]), study_area()
    )
    found = gs.fold_distances(folds, study_area())
    assert found.table["distance"].equals(expected.table["distance"])
    assert found.wasserstein == expected.wasserstein
    assert data["seen"].iloc[found.table["nearest"]].all()
