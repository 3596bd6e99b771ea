from itertools import pairwise

import geopandas as gpd
import joblib
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pyproj
import pytest
import rasterio
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import LinearRegression
from sklearn.naive_bayes import GaussianNB

import geosample as gs
from geosample.files.styles import Ramp
from geosample.mapping.zones.sums import sum_points
from geosample.space.sites import Sites

LAND = gs.datasets.make_landscape(resolution=40)
STUDY = {"features": ["elevation", "rainfall"], "random_state": 0}
X0, Y0, X1, Y1 = LAND.grid.total_bounds
GEOD = pyproj.Geod(ellps="WGS84")


def strips(n):
    edges = np.linspace(X0 - 1e4, X1 + 1e4, n + 1)
    shapes = shapely.box(edges[:-1], Y0 - 1e4, edges[1:], Y1 + 1e4)
    return gpd.GeoDataFrame(geometry=shapes, index=list("abcdefghijkl"[:n]), crs=LAND.grid.crs)


def write(path, values, transform, crs):
    profile = {"height": len(values), "width": values.shape[1], "count": 1, "dtype": "float32"}
    with rasterio.open(path, "w", transform=transform, crs=crs, nodata=np.nan, **profile) as file:
        file.write(values.astype("float32"), 1)
        file.set_band_description(1, "v")
    return path


def identity_map(path, **options):
    """A map whose prediction is the raster's value."""
    rows = gpd.GeoDataFrame(
        {"v": [0.0, 1.0], "y": [0.0, 1.0]}, geometry=shapely.points([(0, 0), (1, 1)]), crs=4326
    )
    return gs.predict_map(
        LinearRegression(), rows, path, target="y", layers="prediction", **options
    )


def geodesic_km2(shape, crs):
    dense = gpd.GeoSeries([shape], crs=crs).segmentize(shape.length / 2_000).to_crs(4326)
    return abs(GEOD.geometry_area_perimeter(dense[0])[0]) / 1e6


@pytest.fixture(scope="module")
def biomass():
    return gs.predict_map(
        LinearRegression(), LAND.sample(80), LAND.rasters, target="biomass", **STUDY
    )


@pytest.fixture(scope="module")
def forest():
    return gs.predict_map(GaussianNB(), LAND.sample(80), LAND.rasters, target="forest", **STUDY)


@pytest.mark.parametrize(
    ("crs", "west", "north", "size"),
    [(4326, 170, 80, 1.5), (3857, 0, 1.1e7, 1e5), (32633, 1e5, 6e6, 1e4), (2263, 9e5, 3e5, 2e3)],
)
def test_areas_are_geodesic(crs, west, north, size):
    transform = rasterio.Affine(size, 0, west, 0, -size, north)
    mapped = identity_map(write("v.tif", np.full((40, 40), 2), transform, crs))
    whole = shapely.box(west, north - 40 * size, west + 40 * size, north)
    zone = shapely.Point(west + 17.3 * size, north - 21.1 * size).buffer(11.4 * size)
    table = mapped.aggregate(gpd.GeoSeries([zone], crs=crs), per="ha").summary()
    assert table["area_km2"].item() == pytest.approx(geodesic_km2(zone, crs), rel=1e-3)
    assert table["mapped"].item() == pytest.approx(200 * table["area_km2"].item())
    assert list(table) == ["area_km2", "mapped"]
    area = mapped.aggregate().summary()["area_km2"].item()
    assert area == pytest.approx(geodesic_km2(whole, crs), rel=1e-3)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    values = np.random.default_rng(0).integers(1, 99, (6, 7)).astype(float)
    values[2, 3] = np.nan
    path = tmp_path_factory.mktemp("zones") / "v.tif"
    transform = rasterio.Affine(100, 0, 0, 0, -100, 600)
    return values, identity_map(write(path, values, transform, 6933))


@settings(max_examples=15)
@given(
    st.lists(
        st.tuples(st.floats(0, 700), st.floats(0, 600), st.floats(90, 400)), min_size=1, max_size=3
    )
)
def test_means_match_intersections_with_each_cell(small, circles):
    values, mapped = small
    zones = gpd.GeoSeries([shapely.Point(x, y).buffer(r) for x, y, r in circles], crs=6933)
    rows, columns = np.nonzero(~np.isnan(values))
    cells = shapely.box(100 * columns, 500 - 100 * rows, 100 * columns + 100, 600 - 100 * rows)
    areas = shapely.area(shapely.intersection(np.asarray(zones)[:, None], cells))
    table = mapped.aggregate(zones).summary()
    assert table["area_km2"].tolist() == pytest.approx(areas.sum(axis=1) / 1e6, rel=1e-4)
    means = areas @ values[rows, columns] / areas.sum(axis=1)
    assert table["mapped"].tolist() == pytest.approx(means, rel=1e-4)


def test_totals_add_up_and_intervals_are_narrower_than_averaged_bounds(biomass):
    by_zone, whole = (biomass.aggregate(z, per="ha").summary() for z in (strips(4), None))
    assert by_zone.index.tolist() == list("abcd")
    for column in ("area_km2", "mapped", "estimate"):
        assert by_zone[column].sum() == pytest.approx(whole[column].item(), rel=1e-6)
    width = (whole["high"] - whole["low"]).item()
    cell_widths = (biomass["upper"] - biomass["lower"]).ravel()
    hectares = 100 * whole["area_km2"].item()
    independent = hectares * np.nanmean(cell_widths) / np.sqrt(np.isfinite(cell_widths).sum())
    assert 2 * independent < width < 0.3 * hectares * np.nanmean(cell_widths)
    assert width < (by_zone["high"] - by_zone["low"]).sum()
    half = biomass.aggregate(level=0.5, per="ha").summary()
    assert (half["high"] - half["low"]).item() == pytest.approx(width * 0.6745 / 1.6449, rel=1e-3)


def test_estimates_correct_a_model_without_skill():
    plots, zones = LAND.sample(150), strips(6)
    mapped = gs.predict_map(DummyRegressor(), plots, LAND.grid, target="biomass", **STUDY)
    table = mapped.aggregate(zones).summary()
    truth = LAND.grid.sjoin(zones).groupby("index_right")["biomass"].mean()
    assert table["area_km2"].isna().all()
    assert (table["estimate"] - truth).abs().mean() < 0.4 * (table["mapped"] - truth).abs().mean()
    assert truth.between(table["low"], table["high"]).sum() >= 4


def test_a_scenario_is_not_pulled_back_to_the_training_data():
    noise = np.random.default_rng(0).normal(0, 2, len(LAND.grid))
    places = LAND.grid.assign(y=40 + 3 * LAND.grid["temperature"] + noise)
    plots = places.sample(80, random_state=0)
    fitted = gs.fit_map(
        LinearRegression(), plots, places, target="y", features="temperature", random_state=0
    )
    assert 50 < plots["y"].max() < 100
    for warming in (4, 15):
        warmer = places.assign(temperature=places["temperature"] + warming)
        row = fitted.predict(warmer, layers="prediction").aggregate().summary().iloc[0]
        truth = places["y"].mean() + 3 * warming
        assert row["estimate"] == pytest.approx(truth, rel=0.03)
        assert row["low"] < truth < row["high"]


@pytest.mark.parametrize("dtype", [float, "Int64"])
def test_intervals_allow_for_points_that_lack_the_main_feature(dtype):
    grid, zones = LAND.grid.assign(height=LAND.grid["elevation"]), strips(8)
    plots = grid.sample(150, random_state=0).assign(elevation=lambda rows: rows["height"] + 0.1)
    model = RandomForestRegressor(10, random_state=0)
    fitted = gs.fit_map(model, plots, grid, target="height", **STUDY)
    in_the_west = grid["elevation"].round().where(grid.geometry.x < (X0 + X1) / 2)
    table = fitted.predict(grid.assign(elevation=in_the_west.astype(dtype))).aggregate(zones)
    table, complete = table.summary(), fitted.predict(grid).aggregate(zones).summary()
    truth = grid.sjoin(zones).groupby("index_right")["height"].mean()
    assert truth.between(table["low"], table["high"])[4:].all()
    pd.testing.assert_frame_equal(table[:3], complete[:3], rtol=0.02)


def test_a_selective_sample_is_named_as_a_risk(forest):
    plots = LAND.grid.nsmallest(300, "elevation").sample(60, random_state=0)
    mapped = gs.predict_map(GaussianNB(), plots, LAND.rasters, target="soil", **STUDY)
    assert "clear examples" in repr(mapped)
    assert "clear examples" in repr(mapped.aggregate())
    assert "clear examples" not in repr(forest) + repr(forest.aggregate())


def test_negative_totals_of_a_positive_target_are_reported():
    mapped = identity_map(
        write("v.tif", np.array([[-5, 1]]), rasterio.Affine(1, 0, 9, 0, -1, 9), 4326)
    )
    assert "negative in 50% of the map (down to -5.000)" in repr(mapped)
    assert "negative" in repr(mapped.aggregate(per="ha"))


def test_the_share_of_slightly_negative_predictions_is_by_area():
    values = np.array([[-0.01], [1.0]])
    mapped = identity_map(write("v.tif", values, rasterio.Affine(1, 0, 9, 0, -45, 75), 4326))
    share = (np.sin(np.radians(75)) - 0.5) / (np.sin(np.radians(75)) + np.sin(np.radians(15)))
    assert f"negative in {share:.0%} of the map" in repr(mapped)


def test_class_areas_fill_each_zone(forest):
    zones = strips(3).set_axis(pd.MultiIndex.from_tuples([("n", 1), ("n", 1), ("s", 2)]))
    table = forest.aggregate(zones.to_crs(4326)).summary()
    assert table.index.tolist()[:2] == [("n", 1, "no"), ("n", 1, "yes")]
    for column in ("mapped", "estimate"):
        totals = table[column].to_numpy().reshape(3, 2).sum(axis=1)
        assert totals == pytest.approx(table["area_km2"].to_numpy()[::2])
    assert (table["low"].ge(0) & table["estimate"].between(table["low"], table["high"])).all()
    whole = forest.aggregate().summary()
    share = whole.loc[("whole map", "yes"), "mapped"] / whole["area_km2"].iloc[0]
    assert share == pytest.approx(np.nanmean(forest["prediction"]), abs=1e-3)


def test_tiles_files_and_samples_change_little(biomass, monkeypatch):
    expected = biomass.aggregate(strips(2)).summary()
    streamed = biomass.map_model.predict(LAND.rasters, out="map.tif")
    monkeypatch.setattr("geosample.mapping.zones.sums._SAMPLED_PLACES", 600)
    sampled = streamed.aggregate(strips(2)).summary()
    quarters = [(slice(a, a + 20), slice(b, b + 20)) for a in (0, 20) for b in (0, 20)]
    monkeypatch.setattr("geosample.domain.cells.RasterDomain.parts", lambda _: quarters)
    with joblib.parallel_config(n_jobs=2):
        pd.testing.assert_frame_equal(biomass.aggregate(strips(2)).summary(), sampled, rtol=1e-6)
    assert sampled["mapped"].tolist() == pytest.approx(expected["mapped"].tolist())
    width = expected["high"] - expected["low"]
    assert ((sampled["estimate"] - expected["estimate"]).abs() < 0.25 * width).all()


def test_a_point_on_a_border_is_shared():
    points = gpd.GeoDataFrame(
        {"v": [0.0, 1, 2], "y": list("aab")}, geometry=shapely.points([0, 1, 2], 0.5), crs=6933
    )
    mapped = gs.predict_map(
        GaussianNB(), points, points, target="y", features="v", layers="prediction"
    )
    zones = gpd.GeoSeries(shapely.box([-1, 1], 0, [1, 3], 1), crs=6933)
    assert mapped.aggregate(zones).summary()["mapped"].tolist() == [1.5, 0, 0.5, 1]


def test_zones_beyond_the_map_are_named(biomass):
    zones = pd.concat([strips(2).translate(5e4), strips(1).translate(1e6).set_axis(["far"])])
    result = biomass.aggregate(zones, per="ha")
    assert result.summary().loc["far"].isna().tolist() == [False, True, True, True, True]
    assert "no values in 1 zone (index 'far')" in repr(result)
    assert "only the mapped part" in repr(result)


def test_a_presence_map_has_no_estimates():
    plots = LAND.sample(60).assign(seen=lambda rows: rows["forest"] == "yes")
    options = {"target": "seen", "presence": "seen", "layers": ["prediction", "expected_error"]}
    result = gs.predict_map(GaussianNB(), plots, LAND.rasters, **options, **STUDY).aggregate()
    assert list(result.summary()) == ["area_km2", "mapped"]


def test_bad_input(biomass, forest):
    cases = [
        (biomass, {"zones": strips(2).set_crs(None, allow_override=True)}, "no CRS"),
        (biomass, {"zones": strips(2).centroid}, "not a polygon"),
        (biomass, {"zones": gpd.GeoSeries([None], crs=4326)}, "geometry"),
        (biomass, {"zones": strips(2).translate(1e6)}, "do not overlap"),
        (biomass, {"level": 90}, "level"),
        (biomass, {"per": "hectares"}, "'ha'"),
        (forest, {"per": "ha"}, "classes"),
        (biomass.map_model.predict(LAND.grid, layers="prediction"), {"per": "ha"}, "points"),
        (biomass.map_model.predict(LAND.rasters, layers="mess"), {}, "'prediction'"),
    ]
    for mapped, options, message in cases:
        with pytest.raises(ValueError, match=message):
            mapped.aggregate(**options)


def test_changed_rasters_are_noticed():
    transform, rng = rasterio.Affine(100, 0, 0, 0, -100, 900), np.random.default_rng(0)
    path = write("v.tif", rng.random((9, 9)), transform, 6933)
    plots = gs.sample_domain(path, 40, random_state=0).assign(y=rng.random(40))
    mapped = gs.predict_map(
        LinearRegression(), plots, path, target="y", layers=["prediction", "lower"]
    )
    write(path, rng.random((10, 9)), transform, 6933)
    with pytest.raises(OSError, match="changed"):
        mapped.aggregate()


def test_the_error_model_is_built_once(biomass, monkeypatch):
    mapped = biomass.map_model.predict(LAND.rasters, layers="prediction")
    first = mapped.aggregate().summary()
    monkeypatch.delattr("geosample.mapping.state.FittedState.error_model")
    pd.testing.assert_frame_equal(mapped.aggregate().summary(), first)


def test_zones_are_named_where_there_is_room():
    mapped = identity_map(write("v.tif", np.eye(9), rasterio.Affine(1, 0, 9, 0, -1, 9), 4326))
    shapes = shapely.box([9, 13, 13.1], 0, [13, 13.1, 13.3], 9)
    ax = mapped.aggregate(gpd.GeoSeries(shapes, ["West", "Thin", "Wider"], 4326)).plot()
    ax.figure.draw_without_rendering()
    assert [text.get_text() for text in ax.texts if text.drawn_box] == ["West", "Wider"]


def test_the_ticks_of_large_totals_do_not_collide(biomass):
    _, ax = plt.subplots(figsize=(3.5, 2))
    biomass.aggregate(per="m2").plot(ax=ax).figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_xticklabels()]
    assert boxes
    assert all(left.x1 < right.x0 for left, right in pairwise(boxes))


def test_plot_and_file(forest):
    result = forest.aggregate(strips(3).rename_axis("district"))
    assert "3 zones" in result.plot(label="no").get_title()
    whole = forest.aggregate()
    dots = whole.plot().collections[1].get_offsets()[:, 0]
    assert dots.tolist() == sorted(whole.summary()["estimate"])
    result.to_file("zones.gpkg")
    stored = gpd.read_file("zones.gpkg", layer="zones").set_index("district")
    expected = result.summary().xs("yes", level="class")["estimate"]
    assert stored["estimate_yes"].to_dict() == expected.to_dict()
    with pytest.raises(FileExistsError):
        result.to_file("zones.gpkg")
    result.to_file("zones.gpkg", overwrite=True)


def test_the_sample_of_all_zones_together_does_not_favour_small_zones(monkeypatch):
    monkeypatch.setattr("geosample.mapping.zones.sums._SAMPLED_PLACES", 100)
    x = np.arange(10_000) + 0.5
    edges = np.array([*range(0, 1_001, 50), 10_000])
    shapes = shapely.points(x, x * 0), shapely.box(edges[:-1], -1, edges[1:], 1)
    points, zones = (Sites(gpd.GeoSeries(each, crs=32633).translate(5e5, 5e6)) for each in shapes)
    sample = sum_points(points, x, None, zones).combined().sample
    assert np.average(sample.place < 1_000, weights=sample.area) == pytest.approx(0.1, abs=0.08)


def test_the_colours_of_a_few_zones_span_all_their_values():
    assert Ramp.of("area", [6.68, 11.87, 12.02, 14.61]).limits == (6.68, 14.61)
