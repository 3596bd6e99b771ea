import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st

import geosample as gs
from geosample.space.sites import Sites
from tests.support import CORNER, UTM, distance_table

pytestmark = pytest.mark.filterwarnings("ignore:The buffer of")


def odd_shapes(seed, n, n_vertices):
    """Shapes of every kind, some nested, some collapsed, and some on several rows."""
    rng = np.random.default_rng(seed)
    turn = np.linspace(0, 2 * np.pi, n_vertices, endpoint=False)
    shapes = []
    for centre in CORNER + rng.uniform(0, 3_000, (n, 2)):
        radii = rng.choice([20, 300]) * rng.uniform(0.7, 1, (n_vertices, 1))
        ring = centre + radii * np.column_stack([np.cos(turn), np.sin(turn)])
        dot, polygon = shapely.LineString([centre + 400] * 2), shapely.Polygon(ring)
        kinds = [
            polygon,
            shapely.Polygon(ring, [centre + (ring - centre) / 2]),
            shapely.LineString(ring),
            shapely.Point(centre),
            dot,
            shapely.Polygon([centre] * 4),
            shapely.MultiLineString([dot, shapely.LineString(ring)]),
            shapely.GeometryCollection([polygon, shapely.MultiLineString([dot])]),
        ]
        shapes.append(kinds[rng.integers(len(kinds))])
    rows = rng.integers(n, size=2 * n) if seed % 2 else np.arange(n)
    return gpd.GeoSeries(shapely.from_wkb(shapely.to_wkb(shapes)[rows]), crs=UTM)


@settings(max_examples=20)
@given(st.integers(0, 999), st.sampled_from([5, 70]), st.sampled_from([2, 9]))
def test_buffers_and_nearest_distances_equal_brute_force(seed, n_vertices, n_folds):
    data = odd_shapes(seed, 40, n_vertices)
    table, labels = distance_table(data), np.arange(len(data)) % n_folds
    neighbours = Sites(data).neighbours
    for buffer in (0, 100):
        for fold in gs.Folds.from_labels(data, labels, buffer=buffer):
            gaps = table[fold.test].min(axis=0)
            assert fold.train.tolist() == (gaps > buffer).nonzero()[0].tolist()
    found, rows = neighbours[fold.test].nearest(neighbours)
    assert found == pytest.approx(gaps, abs=1e-6)
    assert table[fold.test[rows], np.arange(len(data))] == pytest.approx(gaps, abs=1e-6)
    left, right, distances = neighbours.pairs(np.arange(len(data)), 200)
    assert len(left) == (table <= 200).sum() - len(data)
    assert distances == pytest.approx(table[left, right], abs=1e-6)
    assert not shapely.is_prepared(data.to_numpy()).any()


def test_a_line_of_no_length_is_excluded():
    x, y = CORNER
    shapes = [shapely.box(x - 1, y - 1, x, y), shapely.LineString([(x + 5, y)] * 2)]
    data = gpd.GeoSeries([*shapes, shapely.Point(x + 900, y)], crs=UTM)
    folds = gs.spatial_buffer_vfold_cv(data, buffer=100, n_splits=None)
    assert [fold.excluded.tolist() for fold in folds] == [[1], [0], []]


def test_shapes_that_share_their_bounds_are_told_apart():
    rising, falling = shapely.LineString([(0, 0), (9, 9)]), shapely.LineString([(0, 9), (9, 0)])
    data = gpd.GeoSeries([rising, falling] * 3, crs=UTM).translate(*CORNER)
    kept, shape_of = Sites(data).neighbours.shape_index.distinct
    assert (kept.tolist(), shape_of.tolist()) == ([0, 1], [0, 1] * 3)
