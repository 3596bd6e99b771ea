import geopandas as gpd
import numpy as np
import pytest
import shapely
from scipy.spatial import KDTree

from geosample.core.arrays import members
from geosample.space.sites import Sites
from geosample.space.territory import Territories
from tests.support import CORNER, UTM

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
