"""design_sample draws points with the probabilities that it states, from every kind of domain."""

import geopandas as gpd
import numpy as np
import pandas as pd
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal
from hypothesis import given
from hypothesis import strategies as st
from pyproj import Geod
from rasterio import Affine
from scipy.spatial import KDTree
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import geosample as gs
from geosample.survey import candidates
from geosample.survey.design import SpreadDesign
from geosample.survey.domains import find_candidates
from tests.raster.rasters import TILED, write
from tests.support import UTM, peak_megabytes
from tests.survey.maps import points

HECTARE_CELLS = Affine(100, 0, 500_000, 0, -100, 5_000_000)
SCALE = 1 / 0.9996**2  # Ground area over map area, on UTM's central meridian.


def cover_raster(path="cover.tif", **options):
    codes = np.full((40, 50), 10, dtype="uint8")
    codes[:10], codes[-2:, :10], codes[20, :3], codes[:, -1] = 20, 30, 40, 255
    return write(path, codes, HECTARE_CELLS, nodata=255, **options)


@pytest.fixture
def few_candidates(monkeypatch):
    """Small domains then take the path of large ones."""
    monkeypatch.setattr(candidates, "_MIN_CANDIDATES", 300)
    monkeypatch.setattr(candidates, "_CANDIDATES_PER_POINT", 10)


def test_classes_of_a_geotiff_are_strata_with_their_ground_areas():
    sample = gs.design_sample(cover_raster(), 60, min_per_class=8, random_state=0)
    areas = sample.groupby("stratum")["area"].sum()
    assert areas.to_dict() == pytest.approx(
        {10: 14.47 * SCALE, 20: 4.9 * SCALE, 30: 0.2 * SCALE, 40: 0.03 * SCALE}, rel=1e-4
    )
    assert sample["stratum"].value_counts().to_dict() == {10: 37, 20: 12, 30: 8, 40: 3}
    assert sample["mapped"].tolist() == gs.extract(sample.geometry, "cover.tif")["cover"].tolist()
    assert sample["inclusion"][sample["stratum"] == 40].tolist() == pytest.approx([1, 1, 1])
    assert sample["point"].tolist() == list(range(1, 61))
    assert (sample["stratum"].diff() != 0).sum() > 15  # Shuffled.
    assert not sample.geometry.duplicated().any()


def test_the_seed_is_recorded_and_the_layout_of_the_file_does_not_matter(few_candidates):
    first = gs.design_sample(cover_raster(), 20)
    seed = int(first["seed"][0])
    tiled = cover_raster("tiled.tif", **TILED)
    assert_geodataframe_equal(gs.design_sample(tiled, 20, random_state=seed), first)
    assert not gs.design_sample(tiled, 20, random_state=seed + 1).geometry.equals(first.geometry)


@pytest.mark.parametrize("mapped", ["cover", "height"])
def test_every_row_is_drawn_as_often_as_its_stated_probability(mapped):
    domain = points().rename(columns={"error": "expected_error"}).iloc[::7]
    found = find_candidates(domain, mapped, None, 0, False, 40)
    design, rng = SpreadDesign(found, 40), np.random.default_rng(0)
    draws = np.array([design._groups.draw(found.weights, rng) for _ in range(3_000)])
    represented = np.bincount(draws.ravel(), np.tile(design.areas, 3_000), len(domain)) / 3_000
    assert represented == pytest.approx(np.ones(len(domain)), abs=0.3)


def test_candidates_of_unequal_areas_give_unbiased_totals(few_candidates):
    areas, totals = np.geomspace(0.01, 1, 700), []
    for seed in range(200):
        reservoir, draws = (
            candidates.Reservoir(2),
            np.random.default_rng(seed).exponential(size=700),
        )
        for part in np.array_split(np.arange(700), 3):
            reservoir.add(part, areas[part], part % 2.0, np.zeros(len(part)), draws[part])
        kept = reservoir.kept()
        assert len(kept) == 300
        totals.append(kept["weight"][kept.index < 400].sum())
    assert np.mean(totals) == pytest.approx(areas[:400].sum(), rel=0.02)


def test_cells_count_by_ground_area(few_candidates):
    latitudes = np.arange(79.5, 0, -1)[:, None].repeat(40, axis=1)
    path = write("north.tif", latitudes, Affine(1, 0, 160, 0, -1, 80), 4326)
    sample = gs.design_sample(path, 100, random_state=0)
    outline = shapely.segmentize(shapely.box(0, 0, 40, 80), 0.05)
    total = Geod(ellps="WGS84").geometry_area_perimeter(outline)[0] / 1e6
    assert sample["area"].sum() == pytest.approx(total, rel=1e-3)
    assert (sample.geometry.y > 40).mean() == pytest.approx(0.35, abs=0.07)
    mean = gs.assess_map(sample, observed="mapped").summary().loc["mean"]
    exact = np.average(latitudes, weights=np.cos(np.radians(latitudes)))
    assert mean["estimate"] == pytest.approx(exact, rel=5e-3)
    assert mean["std_err"] < 1e-9


def test_points_are_spread_and_denser_where_the_error_is_high():
    domain = points()
    even = gs.design_sample(domain.geometry, 100, random_state=0)

    def gap(sample):
        return KDTree(sample.get_coordinates()).query(domain.get_coordinates())[0].mean()

    assert gap(even) < 0.93 * np.mean([gap(domain.sample(100, random_state=s)) for s in range(5)])
    guided = gs.design_sample(
        domain.rename(columns={"error": "expected_error"}), 100, mapped="height", random_state=0
    )
    assert (even.geometry.x > 502_450).mean() == pytest.approx(0.5, abs=0.05)
    assert (guided.geometry.x > 502_450).mean() > 0.58


def test_points_are_spread_over_predictors():
    domain = points()[["geometry"]].assign(patchy=np.random.default_rng(0).random(2_000))
    samples = [gs.design_sample(domain, 60, random_state=seed) for seed in range(12)]
    means = [np.average(sample["patchy"], weights=sample["area"]) for sample in samples]
    assert np.std(means) < 0.5 * domain["patchy"].std() / np.sqrt(60)
    assert samples[0]["mapped"].isna().all()


def test_rows_of_points_keep_their_index_and_columns():
    domain = points().set_axis([f"plot {n % 1_500}" for n in range(2_000)]).assign(area=7)
    domain = domain.rename_geometry("shape")
    domain.iloc[:100, 0] = None
    before = domain.copy()
    sample = gs.design_sample(domain, 50, mapped="cover", random_state=0)
    assert_geodataframe_equal(domain, before)
    assert sample["area"].sum() == 1_900
    assert set(sample["area_domain"]) == {7}
    rows = pd.Index(domain["true_height"]).get_indexer(sample["true_height"])
    assert sample.index.equals(domain.index[rows])
    assert sample.geometry.equals(domain.geometry.iloc[rows])


@given(st.integers(2, 40), st.integers(1, 4), st.integers(0, 30), st.booleans())
def test_any_small_domain_gives_distinct_rows_that_represent_it(n, n_classes, spare, coincident):
    n = max(n, 2 * n_classes)
    domain = points().iloc[: n + spare].assign(cover=np.arange(n + spare) ** 2 % 7 % n_classes)
    if coincident:
        domain.geometry = [domain.geometry[0]] * len(domain)
    sample = gs.design_sample(domain, n, mapped="cover", random_state=0)
    assert sample.index.nunique() == n
    expected = domain["cover"].value_counts().to_dict()
    assert sample.groupby("stratum")["area"].sum().to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("crs", [UTM, 4326, 3857])
def test_polygons_are_sampled_by_ground_area(crs, few_candidates):
    ring = shapely.box(495_000, 5e6, 505_000, 5_010_000) - shapely.box(498e3, 5_001e3, 5e5, 5_006e3)
    area = gpd.GeoDataFrame(
        {"use": ["farm", "town"]}, geometry=[ring, ring.envelope - ring], crs=UTM
    )
    sample = gs.design_sample(area[:1].to_crs(crs), 30, random_state=0)
    assert sample["area"].sum() == pytest.approx(90 * SCALE, rel=1e-4)
    assert sample.to_crs(UTM).within(ring.buffer(5)).all()
    by_use = gs.design_sample(area.to_crs(crs), 30, mapped="use", random_state=0)
    areas = by_use.groupby("stratum")["area"].sum().to_dict()
    assert areas == pytest.approx({"farm": 90 * SCALE, "town": 10 * SCALE}, rel=1e-4)
    valued = gs.design_sample(area.assign(use=[0.5, 2.5]), 30, mapped="use", random_state=0)
    assert (valued["mapped"] == np.where(valued.within(ring), 0.5, 2.5)).all()
    assert valued["map_mean"][0] == pytest.approx(0.7, rel=1e-4)


def test_within_limits_the_sample_and_its_area(few_candidates):
    part = gpd.GeoSeries([shapely.box(500_000, 4_998_000, 501_000, 5_000_000)], crs=UTM)
    for domain in (cover_raster(), part.buffer(5_000)):
        sample = gs.design_sample(domain, 20, within=part.to_crs(4326), random_state=0)
        assert sample.within(part[0].buffer(1)).all()
        assert sample["area"].sum() == pytest.approx(2 * SCALE, rel=1e-3)
    rows = gs.design_sample(points(), 20, within=shapely.box(499_950, 4e6, 500_950, 6e6))
    assert rows["area"].sum() == pytest.approx(400)


def test_gaps_in_the_error_layer_exclude_no_cell():
    values = np.random.default_rng(0).random((2, 20, 20))
    values[1, :10], values[1, 10:12] = np.nan, 0
    path = write(
        "m.tif", values, HECTARE_CELLS, after={"descriptions": ["prediction", "expected_error"]}
    )
    sample = gs.design_sample(path, 40, random_state=0)
    assert sample["area"].sum() == pytest.approx(4 * SCALE, rel=1e-4)
    assert "expected error" in sample["spread_by"][0]


def test_many_codes_are_numbers_unless_they_are_declared_classes():
    path = write("codes.tif", np.arange(30, dtype="int16").repeat(40).reshape(60, 20), **TILED)
    assert set(gs.design_sample(path, 70)["stratum"]) == {"all"}
    declared = gs.design_sample(gs.Rasters(path, categorical="codes"), 70)
    assert set(declared["stratum"]) == set(range(30))


@pytest.mark.parametrize("target", ["forest", "biomass"])
def test_our_map_and_its_file_give_the_same_sample(target):
    land = gs.datasets.make_landscape(resolution=30)
    model = make_pipeline(StandardScaler(), LogisticRegression() if target == "forest" else Ridge())
    study = {
        "target": target,
        "features": land.features,
        "layers": ["prediction", "expected_error"],
    }
    fitted = gs.fit_map(model, land.sample(60), land.rasters, random_state=0, **study)
    mapped = fitted.predict(land.rasters, out="map.tif")
    sample = gs.design_sample(mapped, 40, random_state=0)
    assert_geodataframe_equal(gs.design_sample("map.tif", 40, random_state=0), sample)
    assert set(sample["stratum"]) == ({"no", "yes"} if target == "forest" else {"all"})
    assert sample["area"].sum() == pytest.approx(100 * len(land.grid), rel=2e-3)
    labelled = sample.sjoin_nearest(land.grid[[target, "geometry"]])
    pd.testing.assert_frame_equal(
        gs.assess_map(labelled, observed=target, mapped=mapped).summary(),
        gs.assess_map(labelled, observed=target).summary(),
    )
    if target == "forest":
        gs.map_change(mapped, mapped).to_file("change.tif")
        before = fitted.predict(land.grid, layers="prediction")
        for change in (gs.map_change(mapped, mapped), "change.tif", gs.map_change(before, before)):
            assert gs.design_sample(change, 20)["stratum"].nunique() == 2
    on_points = fitted.predict(land.grid, layers="prediction")
    rows = gs.design_sample(on_points, 40, random_state=0)
    assert rows["mapped"].tolist() == on_points["prediction"][rows.index].tolist()


def test_a_margin_sets_the_size():
    domain = points().rename(columns={"error": "expected_error"})
    sample = gs.design_sample(domain, margin=0.5, mapped="height", random_state=0)
    mean = gs.assess_map(sample, observed="true_height").summary().loc["mean"]
    assert 0.35 < (mean["high"] - mean["low"]) / 2 < 0.55
    one_class = points().assign(cover="forest")
    assert (
        len(gs.design_sample(one_class, margin=0.05, mapped="cover")) == 385
    )  # Cochran's formula.
    assert len(gs.design_sample(one_class[:100], margin=0.001, mapped="cover")) == 100


@pytest.mark.slow
def test_memory_is_bounded_and_progress_is_shown(capsys):
    codes = np.tile(np.arange(4, dtype="uint8").repeat(750), (3_000, 1))
    path = write("large.tif", codes, HECTARE_CELLS, tiled=True, compress="deflate")
    assert peak_megabytes(lambda: gs.design_sample(path, 50, progress=True)) < 70
    assert "tile" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either n or margin"),
        ({"n": 10, "margin": 0.1}, "either n or margin"),
        ({"n": 1.5}, "whole number"),
        ({"n": 2_001}, "more than the 2,000 locations"),
        ({"n": 7, "mapped": "cover"}, "4 mapped classes with 2 points each need 8"),
        ({"n": 50, "mapped": "cover", "min_per_class": 20}, "need 80"),
        ({"n": 50, "mapped": "height", "min_per_class": 5}, "min_per_class"),
        ({"n": 50, "mapped": "hieght"}, "height"),
        ({"margin": 0.1}, "needs a map"),
        ({"margin": 5, "mapped": "cover"}, "0.05 for 5 percentage points"),
        ({"margin": -1, "mapped": "height"}, "positive number"),
        ({"n": 10, "within": shapely.box(0, 0, 1e5, 1e5)}, "no mapped location inside within"),
    ],
)
def test_bad_options_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        gs.design_sample(points(), **options)


def test_bad_domains_are_refused():
    with pytest.raises(ValueError, match="no valid cell"):
        gs.design_sample(write("empty.tif", np.full((3, 3), np.nan)), 2)
    with pytest.raises(ValueError, match="no valid cell inside within"):
        gs.design_sample(cover_raster(), 10, within=shapely.box(4e5, 4e6, 4.1e5, 4.1e6))
    with pytest.raises(gs.CRSError, match="no CRS"):
        gs.design_sample(gpd.GeoSeries([shapely.box(0, 0, 1, 1)]), 10)
    discs = points()[:2].assign(cover=["a", "b"], geometry=lambda rows: rows.buffer(90))
    with pytest.raises(ValueError, match="overlap"):
        gs.design_sample(discs, 10, mapped="cover")
    broken = points()
    broken.loc[4, "geometry"] = None
    with pytest.raises(ValueError, match="index 4"):
        gs.design_sample(broken, 10)


def test_polygons_may_cover_the_world_or_cross_the_antimeridian(few_candidates):
    world = gpd.GeoSeries([shapely.box(-180, -90, 180, 90)], crs=4326)
    assert gs.design_sample(world, 10)["area"].sum() == pytest.approx(510_065_622, rel=1e-5)
    fiji = gpd.GeoSeries([shapely.box(179, 0, 180, 1), shapely.box(-180, 0, -179, 1)], crs=4326)
    assert gs.design_sample(fiji, 10)["area"].sum() == pytest.approx(2 * 12_308.5, rel=1e-4)


def test_fill_values_are_not_part_of_the_map():
    domain = points().assign(expected_error=np.inf)
    domain.loc[:49, "height"] = -32768
    path = write("filled.tif", domain["height"].to_numpy().reshape(40, 50), HECTARE_CELLS)
    for source, mapped in [(domain, "height"), (path, None)]:
        with pytest.warns(UserWarning, match="-32768"):
            sample = gs.design_sample(source, 30, mapped=mapped)
        assert sample["map_mean"].iloc[0] == pytest.approx(domain["height"][50:].mean())
