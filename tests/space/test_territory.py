import geopandas as gpd
import numpy as np
import pytest
import shapely
from scipy.spatial import KDTree

import geosample as gs
from geosample.core.arrays import members
from geosample.space.sites import Sites
from geosample.space.territory import Territories
from tests.support import CORNER, UTM, points

RNG = np.random.default_rng(0)
UNIFORM = RNG.uniform(0, 1e4, (9_000, 2))
LATTICE = 100.0 * np.mgrid[:90, :90].reshape(2, -1).T
LAYOUTS = {
    "uniform": UNIFORM,
    "lake": UNIFORM[np.hypot(*(UNIFORM - 4_000).T) > 1_200],
    "clumps": UNIFORM[RNG.integers(2, size=9_000)] + RNG.normal(0, 200, (9_000, 2)),
    "lattice": LATTICE,
    "turned lattice": LATTICE @ [[0.8, 0.6], [-0.6, 0.8]],
    "visits": np.tile(UNIFORM[:4_000], (2, 1)),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_territories_contain_the_area_nearest_to_their_rows(layout):
    rng, xy = np.random.default_rng(1), CORNER + LAYOUTS[layout]
    first = (xy @ [1, 0.3] > np.quantile(xy @ [1, 0.3], 0.3)).astype(int)
    first[rng.integers(len(xy), size=4)] = 2
    second = (xy[:, 1] > np.quantile(xy[:, 1], 0.8)).astype(int)
    territories = Territories(Sites(gpd.GeoSeries.from_xy(*xy.T, crs=UTM)), [first, second])
    assert (territories._cell_of < 0).any()
    pairs = rng.integers(len(xy), size=(2, 8_000))
    probes = xy[pairs[0]] + rng.uniform(size=(8_000, 1)) ** 3 * (xy[pairs[1]] - xy[pairs[0]])
    nearest, points = KDTree(xy).query(probes)[0], shapely.points(probes)
    groups = [*members(first, 3), *members(second, 2)]
    for rows, region in zip(groups, territories.of(groups), strict=True):
        assert region.is_valid
        assert shapely.intersects_xy(region, *xy[rows].T).all()
        boundary = region.boundary
        shapely.prepare([boundary, region])
        is_clear = ~shapely.dwithin(boundary, points, 0.01)
        is_nearest = KDTree(xy[rows]).query(probes)[0] == nearest
        assert (shapely.intersects_xy(region, *probes.T) == is_nearest)[is_clear].all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("stripe", [1, pytest.param(4_000, marks=pytest.mark.slow)])
def test_territories_equal_the_overlay_of_every_cell(layout, stripe):
    xy = CORNER + LAYOUTS[layout][: 400 if stripe == 1 else 4_500]
    sites, labels = Sites(gpd.GeoSeries.from_xy(*xy.T, crs=UTM)), xy @ [1, 0.37] // stripe % 2
    groups, each = members(labels, 2), np.arange(len(xy))
    cells = Territories(sites, [each]).of(list(each[:, None]))
    for rows, region in zip(groups, Territories(sites, [labels]).of(groups), strict=True):
        expected = shapely.union_all(cells[rows])
        assert region.symmetric_difference(expected).area < 1e-3
        assert region.length <= expected.length + 1e-3  # No cracks between cells.


@pytest.mark.parametrize(("crs", "west"), [(4326, 177), (3857, 177), (4326, 170)])
def test_regions_across_the_antimeridian_are_compact(crs, west):
    rng = np.random.default_rng(0)
    lon = np.append(rng.uniform(west, 183, 298), [179.999, 180.001])
    shapes = shapely.points((lon + 180) % 360 - 180, rng.uniform(-19, -16, 300))
    data = gpd.GeoSeries(shapes, crs=4326).to_crs(crs)
    folds = gs.vfold_cv(data, n_splits=4, random_state=0)
    regions = folds.regions.geometry
    assert regions.is_valid.all()
    assert regions[folds.labels()].covers(data, align=False).all()
    in_degrees = regions.to_crs(4326).explode().to_numpy()
    assert shapely.area(in_degrees).sum() == pytest.approx(3 * (183 - west), rel=0.15)
    assert np.abs(shapely.bounds(in_degrees)[:, ::2]).max() <= 180


@pytest.mark.parametrize("layout", ["random", "strips", "one each"])
def test_too_many_cells_give_coarser_regions_that_cover_their_rows(layout, monkeypatch):
    monkeypatch.setattr("geosample.space.territory.MAX_CELLS", 1_500)
    xy = np.random.default_rng(0).normal(0, 10_000, (1_600 if layout == "one each" else 6_000, 2))
    data, rows = points(xy), np.arange(len(xy))
    labels = {"random": rows % 5, "strips": np.digitize(xy[:, 0], [-4e3, 4e3]), "one each": rows}
    folds = gs.Folds.from_labels(data, labels[layout])
    regions = folds.regions.geometry.to_numpy()
    shapely.prepare(regions)
    assert shapely.is_valid(regions).all()
    assert shapely.covers(regions[folds.labels()], data.geometry.to_numpy()).all()
    if layout == "random":
        assert shapely.get_num_coordinates(regions).sum() < 2_000
    if layout == "strips":
        assert shapely.area(regions).sum() < 1.2 * shapely.union_all(regions).area
