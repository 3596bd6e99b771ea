"""Cell areas against geodesic areas from pyproj."""

from functools import cache

import numpy as np
import pytest
import shapely
from pyproj import CRS, Geod, Transformer

from geosample.raster.grids import Grid

Affine = pytest.importorskip("affine").Affine

MODIS = "+proj=sinu +R=6371007.181 +units=m"
GRIDS = {
    "lon/lat, 10 degrees": (4326, Affine(10, 0, -180, 0, -10, 90), (18, 36)),
    "lon/lat, 1 second": (4326, Affine(1 / 3600, 0, 20, 0, -1 / 3600, 70), (3600, 3600)),
    "lon/lat, south-up": (4326, Affine(0.5, 0, 0, 0, 0.5, -80), (300, 720)),
    "lon/lat, rotated": (4326, Affine(0.08, 0.06, 10, 0.06, -0.08, 50), (300, 300)),
    "lon/lat in grads": (4807, Affine(0.1, 0, -5, 0, -0.1, 56), (100, 100)),
    "Mercator, world": (3857, Affine(1e4, 0, -5e5, 0, -1e4, 2e7), (4000, 100)),
    "Mercator, 1000 km": (3857, Affine(1e6, 0, -2e7, 0, -1e6, 2e7), (40, 40)),
    "UTM": (32633, Affine(30, 0, 1e5, 0, -30, 6e6), (30_000, 30_000)),
    "UTM, 1 cm": (32633, Affine(0.01, 0, 2e5, 0, -0.01, 6e6), (500, 500)),
    "UTM, rotated": (32633, Affine(80, 60, 3e5, 60, -80, 6e6), (2000, 3000)),
    "UTM, one row": (32633, Affine(100, 0, 1e5, 0, -100, 6e6), (1, 8000)),
    "equal-area": (3035, Affine(1000, 0, 2.5e6, 0, -1000, 5.5e6), (4000, 4000)),
    "MODIS": (MODIS, Affine(463.3, 0, 0, 0, -463.3, 7.8e6), (2400, 2400)),
    "US feet": (2263, Affine(100, 0, 9e5, 0, -100, 3e5), (2000, 2000)),
    "polar": (3031, Affine(5000, 0, -3e6, 0, -5000, 3e6), (1200, 1200)),
}


@cache
def to_wgs84(crs):
    return Transformer.from_crs(crs, 4326, always_xy=True)


def geodesic_km2(grid, row, column):
    """Tiny cells are measured in a square of several, since a geodesic area has rounding errors."""
    side = 1001 if grid.crs.is_projected and abs(grid.transform.determinant) < 1 else 1
    square = shapely.Point(column + 0.5, row + 0.5).buffer(side / 2, cap_style="square")
    columns, rows = shapely.get_coordinates(square.segmentize(side / 100)).T
    lon, lat = to_wgs84(grid.crs).transform(*grid.place(rows, columns).T)
    return abs(Geod(ellps="WGS84").polygon_area_perimeter(lon, lat)[0]) / 1e6 / side**2


@pytest.mark.parametrize(("crs", "transform", "shape"), GRIDS.values(), ids=GRIDS)
def test_cell_areas_match_geodesic_areas(crs, transform, shape):
    grid, rng = Grid(CRS(crs), transform, shape), np.random.default_rng(0)
    rows, columns = (np.append(rng.integers(n, size=20), [0, n - 1]) for n in shape)
    expected = [geodesic_km2(grid, *cell) for cell in zip(rows, columns, strict=True)]
    np.testing.assert_allclose(grid.areas_km2(rows, columns), expected, rtol=3e-4)


def test_windows_of_a_world_grid_add_up_to_the_area_of_the_earth():
    grid = Grid(CRS(4326), Affine(1, 0, -180, 0, -1, 90), (180, 360))
    north, south = (grid.window_areas_km2(np.s_[a:b, 0:360]) for a, b in [(0, 50), (50, 180)])
    assert north.shape == (50, 360)
    assert north.sum() + south.sum() == pytest.approx(510_065_622, rel=1e-5)


def test_cells_next_to_the_edge_of_a_world_map_have_their_area():
    grid = Grid(CRS("ESRI:54009"), Affine(5e4, 0, 1.2e7, 0, -5e4, 6e6), (120, 130))
    areas = grid.window_areas_km2(grid.whole)
    np.testing.assert_allclose(areas, 2500, rtol=0.01)
    assert areas[110, 115] == pytest.approx(geodesic_km2(grid, 110, 115), rel=1e-3)


def test_a_local_crs_has_planar_areas():
    crs = CRS('LOCAL_CS["site",UNIT["foot",0.3048]]')
    grid = Grid(crs, Affine(10, 0, 0, 0, -10, 0), (3, 4))
    np.testing.assert_allclose(grid.window_areas_km2(grid.whole), np.full((3, 4), 3.048**2 / 1e6))
    assert not grid.is_uneven
