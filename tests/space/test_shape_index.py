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


@settings(max_examples=12)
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


def test_a_line_of_zero_length_is_excluded():
    x, y = CORNER
    shapes = [shapely.box(x - 1, y - 1, x, y), shapely.LineString([(x + 5, y)] * 2)]
    data = gpd.GeoSeries([*shapes, shapely.Point(x + 900, y)], crs=UTM)
    folds = gs.spatial_buffer_vfold_cv(data, buffer=100, n_splits=None)
    assert [fold.excluded.tolist() for fold in folds] == [[1], [0], []]


def test_shapes_that_share_their_bounds_are_distinguished():
    rising, falling = shapely.LineString([(0, 0), (9, 9)]), shapely.LineString([(0, 9), (9, 0)])
    data = gpd.GeoSeries([rising, falling] * 3, crs=UTM).translate(*CORNER)
    kept, shape_of = Sites(data).neighbours.shape_index.distinct
    assert (kept.tolist(), shape_of.tolist()) == ([0, 1], [0, 1] * 3)


@pytest.mark.parametrize("kind", ["odd", "detailed", "unequal", "tiles", "long lines", "points"])
def test_many_nearest_distances_equal_brute_force(kind):
    rng = np.random.default_rng(0)
    xy, corners = CORNER + rng.uniform(0, 4_000, (529, 2)), np.mgrid[:23, :23].reshape(2, -1).T
    shapes = {
        "odd": odd_shapes(2, 529, 5).to_numpy(),
        "detailed": np.append(odd_shapes(2, 528, 5), odd_shapes(0, 9, 5).union_all().segmentize(1)),
        "unequal": shapely.buffer(shapely.points(xy), rng.lognormal(1, 1.8, 529), quad_segs=1),
        "tiles": shapely.box(*(CORNER + 50 * corners).T, *(CORNER + 50 * corners + 50).T),
        "long lines": shapely.linestrings(np.stack([xy, xy + 3_000], axis=1)),
        "points": shapely.multipoints(xy.round(-2)[:, None]),
    }[kind]
    sites = Sites(gpd.GeoSeries(shapes, crs=UTM))
    for is_test in (rng.random(529) < 0.5, sites.xy[:, 0] < np.median(sites.xy[:, 0])):
        test, train = is_test.nonzero()[0], (~is_test).nonzero()[0]
        table = shapely.distance(shapes[test, None], shapes[train])
        for limit in (np.inf, 60, 0):
            found, rows = sites.neighbours[train].nearest(sites.neighbours[test], limit)
            is_near = table.min(axis=1) <= limit
            assert found[is_near] == pytest.approx(table.min(axis=1)[is_near], abs=1e-9)
            assert found[is_near] == pytest.approx(table[is_near, rows[is_near]], abs=1e-9)
            assert (found[~is_near] > limit).all()


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_bow_ties_and_bad_vertices_are_found_among_many_shapes(bad):
    shapes = np.full(5_000, shapely.box(0, 0, 4, 4))
    shapes[-1] = shapely.Polygon([(0, 0), (4, 4), (4, 0), (0, 4.1)])
    assert Sites(gpd.GeoSeries(shapes)).xy[-2:] == pytest.approx(np.full((2, 2), 2), abs=0.1)
    with np.errstate(invalid="ignore"):
        shapes[-1] = shapely.Polygon(shapes[0].exterior, [[(1, 1), (2, 1), (2, bad), (1, 2)]])
    with pytest.raises(ValueError, match="non-finite"):
        Sites(gpd.GeoSeries(shapes))
