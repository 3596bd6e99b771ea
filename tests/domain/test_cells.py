"""Rasters as a domain: windows, chunks and samples."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import rasterio
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from rasterio import Affine
from shapely import box

import geosample as gs
from tests.raster.rasters import NINE, TEN_METRES, TILED, all_cells, at, domain_of, write
from tests.support import UTM, landscape

LAYOUTS = [{}, TILED, {"tiled": True, "blockxsize": 512, "blockysize": 512, "sparse_ok": True}]


def patchy(layout):
    values = np.random.default_rng(0).integers(0, 9, (3, 600, 1_100)).astype("uint8")
    values[:, :512, :512] = 0
    after = {"descriptions": tuple("abc")}
    return values, write(values=values, nodata=0, after=after, **layout)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_chunks_contain_the_cells_where_every_used_band_has_data(layout):
    values, path = patchy(layout)
    domain = pickle.loads(pickle.dumps(domain_of(path, ["c", "a"])))
    cells = all_cells(domain)
    expected = np.flatnonzero(values[0] * values[2])
    assert_array_equal(cells.index, expected)
    assert_array_equal(cells[["c", "a"]].T, values[[2, 0]].reshape(2, -1)[:, expected])
    assert_array_equal(cells["x"], expected % 1_100 * 10 + 5)
    assert list(cells) == ["c", "a", "x", "y"]
    assert all(side.start % 256 == 0 for part in domain.parts() for side in part)
    with ThreadPoolExecutor(3) as pool:
        assert sum(map(len, pool.map(domain.read, domain.parts()))) == len(expected)


@pytest.mark.parametrize("n", [50, 30_000])
def test_a_sample_is_the_same_in_any_layout(n):
    first, *others = (gs.sample_domain(patchy(each)[1], n, random_state=1) for each in LAYOUTS)
    assert all(first.equals(other) for other in others)
    assert not first.get_coordinates().duplicated().any()
    assert_frame_equal(gs.extract(first.geometry, "g.tif")[first.columns], first)


def test_a_missing_or_repeated_feature_is_refused():
    for features, words in ((["h"], "no band 'h'"), (["g", "g"], "repeats 'g'")):
        with pytest.raises(ValueError, match=words):
            domain_of(write(), features)


def test_layers_shifted_by_rounding_share_a_grid():
    shifted = write("h.tif", transform=Affine(10, 0, 1e-7, 0, -10, 30))
    assert list(all_cells(domain_of([write(), shifted]))["h"]) == list(range(1, 10))


@pytest.mark.parametrize(
    ("transform", "crs"),
    [
        (Affine(10, 0, 5, 0, -10, 30), UTM),
        (
            Affine(10, 0, 1_003, 0, -10, 30),
            "+proj=tmerc +lon_0=15 +k=0.9996 +x_0=501000 +datum=WGS84",
        ),
    ],
)
def test_other_grids_are_read_only_with_resample(transform, crs):
    paths = [write(), write("h.tif", 10 * NINE, transform, crs)]
    with pytest.raises(ValueError, match="resample=True"):
        domain_of(paths)
    assert domain_of(paths, ["g"]).grid.transform == TEN_METRES
    cells = all_cells(domain_of(gs.Rasters(paths, categorical="h", resample=True), ["h", "g"]))
    found = gs.extract(at(*zip(cells["x"], cells["y"], strict=True)), paths)
    assert_array_equal(cells[["h", "g"]], found[["h", "g"]])
    assert list(cells["h"]) == list(range(10, 100, 10))


def test_named_classes_are_the_same_in_every_chunk():
    classes = {"b": {code: f"class {9 - code}" for code in range(1, 10)}}
    domain = domain_of(gs.Rasters(patchy(LAYOUTS[2])[1], categorical=classes))
    for part in domain.parts():
        assert list(domain.read(part).table["b"].cat.categories) == list(classes["b"].values())


@pytest.mark.parametrize("crs", [4326, 3857])
@pytest.mark.parametrize("weighted", [False, True])
def test_samples_and_areas_go_by_ground_area(crs, weighted):
    top = at((0, 80), crs=4326).to_crs(crs).geometry.y[0]
    path = write(
        "g.tif", np.ones((800, 400), "uint8"), Affine(top / 800, 0, 0, 0, -top / 800, top), crs
    )
    north = 1 - np.sin(np.radians(40)) / np.sin(np.radians(80))
    drawn = gs.sample_domain(path, 5_000, weights="g" if weighted else None, random_state=0)
    assert (drawn.to_crs(4326).geometry.y > 40).mean() == pytest.approx(north, abs=0.02)
    domain = domain_of(path, crs=4326)
    chunks = [domain.read(part) for part in domain.parts()]
    areas, xy = (np.concatenate([getattr(c, key) for c in chunks]) for key in ("areas", "xy"))
    assert np.average(xy[:, 1] > 40, weights=areas) == pytest.approx(north, abs=0.004)


def test_even_grids_have_no_areas():
    domain = domain_of(write())
    assert domain.read(domain.parts()[0]).areas is None


@pytest.mark.slow
def test_a_huge_sparse_raster():
    side, transform = 50_000, Affine(1, 0, 450_000, 0, -1, 5_050_000)
    options = {"tiled": True, "sparse_ok": True, "nodata": 0, "compress": "deflate"}
    with rasterio.open(
        "g.tif", "w", "GTiff", side, side, 1, UTM, transform, "uint8", **options
    ) as out:
        out.write(NINE.astype("uint8"), 1, window=((side - 3, side), (side - 3, side)))
    tracemalloc.start()
    drawn = gs.sample_domain("g.tif", 9, random_state=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6
    assert list(drawn["g"]) == list(range(1, 10))
    assert_array_equal(drawn.get_coordinates().iloc[-1], (499_999.5, 5_000_000.5))
    corner = at(box(499_998, 5_000_000, 500_000, 5_000_001))
    assert list(gs.extract(corner, "g.tif", how="cells")["g"]) == [8, 9]


def test_more_points_than_cells_are_refused():
    with pytest.raises(ValueError, match="only 10 cells"):
        gs.sample_domain(write(values=np.eye(10), nodata=0), 20)
    with pytest.raises(ValueError, match="only 0 cells"):
        gs.sample_domain("g.tif", 1, within=box(500, 500, 600, 600))


@pytest.mark.parametrize("n", [100, 15_000])
def test_within(n):
    path = write("g.tif", np.ones((600, 600), "uint8"), Affine(10, 0, 5e5, 0, -10, 5e6))
    circle = at((503_000, 4_997_000)).buffer(800)
    drawn = gs.sample_domain(path, n, within=circle.to_crs(4326), random_state=0)
    radii = drawn.distance(circle.centroid[0])
    assert radii.max() <= 800
    assert (radii**2).mean() == pytest.approx(800**2 / 2, rel=1.5 / np.sqrt(n))


def test_weights_from_a_raster_a_band_or_a_column():
    effort = np.repeat([[0.0, 1, 3]], 100, axis=1).repeat(300, axis=0)
    path = write(values=effort)
    coarse = write("effort.tif", np.array([[np.nan, 1, 3]]), Affine(1_000, 0, 0, 0, -3_000, 30))
    rows = gs.sample_domain(path, effort.size)
    for domain, weights in (
        *((path, "g"), (path, coarse)),
        *((rows, "g"), (rows, coarse), (rows, rows["g"]), (rows, effort.ravel())),
    ):
        drawn = gs.sample_domain(domain, 2_000, weights=weights, random_state=0)
        assert_allclose(np.bincount(drawn["g"].astype(int)) / 2_000, [0, 0.25, 0, 0.75], atol=0.03)
    with pytest.raises(ValueError, match="negative"):
        gs.sample_domain(path, 5, weights=write("minus.tif", -effort))


def test_points_and_polygons_as_the_domain():
    land = landscape()
    west = box(0, 0, 500_000, 6e6)
    rows = gs.sample_domain(land.grid, 50, within=west, random_state=0)
    assert_frame_equal(rows, land.grid.loc[rows.index])
    assert rows.within(west).all()
    drawn = gs.sample_domain(land.area, 200, within=west, random_state=0)
    assert drawn.within(land.area.geometry[0] & west).all()
    drawn = gs.sample_domain(at(box(0, 0, 10, 80), crs=4326), 5_000, random_state=0)
    assert (drawn.geometry.y > 40).mean() == pytest.approx(0.347, abs=0.02)


def test_rasters_are_a_domain_for_matching():
    land = landscape()
    plots = land.sample(80, design="clustered")
    folds = gs.spatial_knndm_cv(plots, land.rasters, n_splits=3, random_state=0)
    assert len(gs.spatial_nndm_cv(plots, land.rasters)) == 80
    from_cells = gs.fold_distances(folds, land.rasters, n_points=len(land.grid)).domain
    assert_allclose(np.sort(from_cells), np.sort(gs.fold_distances(folds, land.grid).domain))
