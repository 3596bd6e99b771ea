from itertools import pairwise

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import rasterio
import shapely
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

import geosample as gs
from tests.mapping.test_zones import LAND, STUDY, geodesic_km2, identity_map, write

PLOTS = LAND.sample(80).assign(seen=lambda rows: rows["forest"] == "yes")
DRIER = LAND.grid.assign(rainfall=0.7 * LAND.grid["rainfall"])
LAYERS = ["prediction", "applicable"]
LONLAT = rasterio.Affine(2, 0, 0, 0, -20, 80), 4326


def test_class_pairs_match_a_cross_table():
    for target in ("forest", "soil"):
        fitted = gs.fit_map(GaussianNB(), PLOTS, LAND.grid, target=target, layers=LAYERS, **STUDY)
        before, after = fitted.predict(LAND.grid), fitted.predict(DRIER)
        change = gs.map_change(before, after)
        table = change.summary()
        expected = pd.crosstab(before["prediction"], after["prediction"]).stack()
        assert (
            table["n_points"][table["n_points"] > 0].to_dict() == expected[expected > 0].to_dict()
        )
        changed = before["prediction"] != after["prediction"]
        outside = ~(before["applicable"] & after["applicable"])
        assert change.outside_share == pytest.approx(outside[changed].mean())
        assert table["n_outside"].sum() == outside.sum() > 0
    moved = change["transition"][changed]
    assert moved.equals(before["prediction"][changed] + " to " + after["prediction"][changed])


@pytest.mark.parametrize("pos_label", ["yes", "no"])
def test_lost_means_the_positive_class(pos_label):
    options = {"target": "forest", "pos_label": pos_label, "layers": "prediction"}
    fitted = gs.fit_map(GaussianNB(), PLOTS, LAND.grid, **options, **STUDY)
    before, after = fitted.predict(LAND.grid), fitted.predict(DRIER)
    change = gs.map_change(before, after)
    was, now = before["prediction"] == pos_label, after["prediction"] == pos_label
    by_name = change.summary().set_index("change")["n_points"]
    for name, rows in {"lost": was & ~now, "gained": ~was & now, "kept": was & now}.items():
        assert (change["change"] == name).equals(rows.rename("change"))
        assert by_name[name] == rows.sum()
    assert np.isnan(change.outside_share)


def test_numbers_count_by_ground_area_where_both_maps_have_a_value():
    first, second = np.random.default_rng(0).integers(0, 9, (2, 4, 5)).astype(float)
    first[0, 0] = second[1, 1] = np.nan
    before, after = (
        identity_map(write(f"{n}.tif", v, *LONLAT)) for n, v in enumerate([first, second])
    )
    change = gs.map_change(before, after, out="change.tif")
    np.testing.assert_allclose(change["change"], second - first, atol=1e-5)
    edges = 80 - 20 * np.arange(5)
    rows = [geodesic_km2(shapely.box(0, south, 2, north), 4326) for north, south in pairwise(edges)]
    areas = np.array(rows)[:, None] * ~np.isnan(second - first)
    row = change.summary().iloc[0]
    assert row["area_km2"] == pytest.approx(areas.sum(), rel=1e-3)
    assert row["difference"] == pytest.approx(
        np.nansum(areas * (second - first)) / areas.sum(), abs=1e-3
    )
    assert "are blank" in repr(change)


@pytest.mark.parametrize("target", ["forest", "seen", "soil"])
def test_a_saved_map_serves_as_the_baseline(target):
    fitted = gs.fit_map(GaussianNB(), PLOTS, LAND.rasters, target=target, layers=LAYERS, **STUDY)
    now = fitted.predict(LAND.rasters, out="now.tif")
    other = gs.predict_map(
        GaussianNB(), PLOTS, LAND.rasters, target=target, features="slope", layers=LAYERS
    )
    expected = gs.map_change(now, other)
    pd.testing.assert_frame_equal(gs.map_change("now.tif", other).summary(), expected.summary())
    other.to_file("other.tif")
    areas = gs.map_change("now.tif", "other.tif").summary()["area_km2"]
    assert areas.tolist() == expected.summary()["area_km2"].tolist()
    same = gs.map_change(now, fitted.predict(LAND.rasters)).summary()["area_km2"]
    assert same[[a != b for a, b in same.index]].sum() == 0
    assert "km²" in expected.plot().get_title()
    expected.to_file("change.tif")
    assert gs.Rasters("change.tif").names == expected.layers


def test_saved_maps_keep_their_positive_class_and_threshold():
    for name, threshold in [("a", 0.3), ("b", 0.7)]:
        options = {"pos_label": "no", "threshold": threshold, "out": f"{name}.tif"}
        gs.predict_map(
            GaussianNB(),
            PLOTS,
            LAND.rasters,
            target="forest",
            layers="prediction",
            **options,
            **STUDY,
        )
    change = gs.map_change("a.tif", "b.tif")
    areas = change.summary().set_index("change")["area_km2"]
    assert areas["lost"] > areas["gained"] == 0
    assert "forest = no" in change.title
    assert "different thresholds" in repr(change)


def test_a_range_that_cannot_be_compared_is_reported():
    rows = gpd.GeoDataFrame(
        {"v": [0.0, 1], "y": [0, 1]}, geometry=shapely.points([0, 1], 0), crs=4326
    )
    fitted = gs.fit_map(
        DecisionTreeClassifier(), rows, rows, target="y", features="v", layers="prediction"
    )
    before, after = (
        fitted.predict(write(f"{n}.tif", np.array([values]), *LONLAT))
        for n, values in enumerate([[1, 1, 1, 0], [1, np.nan, np.nan, 0]])
    )
    change = gs.map_change(before, after)
    kept = change.summary().set_index("change").loc["kept", "area_km2"]
    assert f"{2 * kept:,.0f} km² of the class 1 in the map before could not" in repr(change)
    assert "in the map after" not in repr(change)


def test_integer_codes_are_not_subtracted():
    transform, crs = LONLAT
    profile = {"height": 1, "width": 3, "count": 1, "transform": transform, "crs": crs}
    for name, codes in {"a.tif": [10, 50, 50], "b.tif": [10, 80, 50]}.items():
        with rasterio.open(name, "w", dtype="uint8", **profile) as file:
            file.write(np.array([[codes]], "uint8"))
    areas = gs.map_change("a.tif", "b.tif").summary()["area_km2"]
    assert areas[areas > 0].index.tolist() == [(10, 10), (50, 50), (50, 80)]


def test_class_rasters_of_other_software():
    rasters = [
        gs.Rasters(write(f"{n}.tif", np.array(codes), *LONLAT), categorical="v")
        for n, codes in enumerate([[[1, 3, 3]], [[1, 7, 3]]])
    ]
    areas = gs.map_change(*rasters).summary()["area_km2"]
    assert areas[areas > 0].index.tolist() == [(1, 1), (3, 3), (3, 7)]


def test_maps_that_cannot_be_compared():
    def mapped(model, domain, target, **options):
        options = {"layers": "prediction"} | options
        return gs.predict_map(model, PLOTS, domain, target=target, **options, **STUDY)

    number = mapped(LinearRegression(), LAND.rasters, "biomass")
    forest = mapped(GaussianNB(), LAND.rasters, "forest")
    on_points = mapped(GaussianNB(), LAND.grid, "forest")
    cases = [
        (number, forest, "after has classes, but before has numbers"),
        (forest, mapped(GaussianNB(), LAND.rasters, "soil"), "no class in common"),
        (forest, on_points, "on points and the other"),
        (on_points, on_points.map_model.predict(LAND.grid[::-1]), "different points"),
        (number, write("v.tif", np.ones((2, 2)), *LONLAT), "different grids"),
        (number, LAND.rasters, "after: the rasters have no band 'prediction'"),
        (number, number.map_model.predict(LAND.rasters, layers="mess"), "'prediction'"),
    ]
    for before, after, message in cases:
        with pytest.raises(ValueError, match=message):
            gs.map_change(before, after)
    other_cut = mapped(GaussianNB(), LAND.rasters, "forest", threshold=0.2)
    assert "different thresholds" in repr(gs.map_change(forest, other_cut))
