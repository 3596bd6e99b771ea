"""What must hold for every scheme, on every kind of geometry."""

import copy
import pickle
from functools import cache
from itertools import cycle

import numpy as np
import pandas as pd
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone

import geosample as gs
from tests.support import (
    CORNER,
    SCHEMES,
    SCHEMES_WITH_MARGINS,
    TESTS_SOME_ROWS,
    distance_table,
    points,
    scattered,
    splits,
)


def with_kinds(schemes):
    """Every scheme on points, and on one other kind of geometry in turn."""
    others = zip(schemes, cycle(["mixed", "polygon", "line"]))
    return pytest.mark.parametrize(("scheme", "kind"), [*((s, "point") for s in schemes), *others])


@cache
def folds_of(scheme, kind):
    return SCHEMES[scheme](scattered(60, kind), random_state=0)


@cache
def distances_of(kind):
    return distance_table(scattered(kind=kind))


@with_kinds(SCHEMES)
def test_roles_partition_the_rows_and_the_seed_fixes_them(scheme, kind):
    data = scattered(60, kind)
    folds = SCHEMES[scheme](data, random_state=0)
    for fold in folds:
        assert sorted([*fold.train, *fold.test, *fold.excluded]) == list(range(len(data)))
        assert len(fold.train) > 0
        assert len(fold.test) > 0
        assert fold.assessment.geom_equals(data.geometry.iloc[fold.test]).all()
    tested = np.bincount(np.concatenate([fold.test for fold in folds]), minlength=len(data))
    assert set(tested) == ({0, 1} if scheme in TESTS_SOME_ROWS else {1 + ("repeats" in scheme)})
    assert splits(folds) == splits(folds_of(scheme, kind))
    assert splits(folds) == splits(pickle.loads(pickle.dumps(folds)))
    assert_geodataframe_equal(data, scattered(60, kind))


@with_kinds(SCHEMES_WITH_MARGINS)
def test_radius_and_buffer_equal_brute_force(scheme, kind):
    data = scattered(kind=kind)
    apart = distances_of(kind)
    plain = SCHEMES[scheme](data, random_state=2)
    folds = SCHEMES[scheme](data, random_state=2, radius="2 km", buffer=4_000)
    for seeds, fold, least in zip(plain, folds, folds.summary()["min_distance"], strict=True):
        test = (apart[seeds.test] <= 2_000).any(axis=0)
        assert fold.test.tolist() == test.nonzero()[0].tolist()
        assert fold.train.tolist() == (apart[test] > 4_000).all(axis=0).nonzero()[0].tolist()
        assert least == pytest.approx(apart[np.ix_(fold.test, fold.train)].min())


@with_kinds([s for s in SCHEMES if s != "grouped blocks"])
def test_a_region_covers_the_centroids_it_holds_out(scheme, kind):
    folds = folds_of(scheme, kind)
    assert folds.regions.is_valid.all()
    for fold, region in zip(folds, folds.regions.geometry, strict=True):
        assert fold.region.equals(region)
        assert (fold.assessment.centroid.distance(region) < 1e-6).all()


@pytest.mark.parametrize("scheme", SCHEMES)
def test_the_index_and_geometry_name_change_nothing(scheme):
    data = scattered(60)
    expected = splits(folds_of(scheme, "point"))
    for index in (
        np.random.default_rng(0).permutation(60),
        [f"plot {n % 7}" for n in range(60)],
        pd.MultiIndex.from_product([range(30), ["a", "b"]], names=["site", "visit"]),
    ):
        other = data.set_axis(index).rename_geometry("shape").assign(unused=np.nan)
        other["geometry"] = other.geometry.translate(5e4, 0).iloc[::-1].array
        folds = SCHEMES[scheme](other, random_state=0)
        assert splits(folds) == expected
        assert folds.labels().index.equals(other.index)
        assert folds[0].analysis.index.equals(other.index[folds[0].train])


@pytest.mark.parametrize("scheme", SCHEMES)
def test_broken_geometry_is_listed(scheme):
    data = scattered(60).set_axis([f"p{n}" for n in range(60)])
    non_finite = shapely.Point(np.inf, 0), shapely.Point(0, np.nan)
    for broken in (None, shapely.Point(), shapely.Polygon(), *non_finite):
        data.loc[["p3", "p9"], "geometry"] = broken
        with pytest.raises(ValueError, match=r"non-finite geometry in 2 rows \(index 'p3', 'p9'\)"):
            SCHEMES[scheme](data, random_state=0)


@pytest.mark.parametrize("scheme", SCHEMES)
def test_later_edits_do_not_reach_the_folds(scheme):
    data = scattered(60)
    folds = SCHEMES[scheme](data, random_state=0)
    data.loc[:, "geometry"] = shapely.Point(0, 0)
    folds[0].test[:] = 0
    next(folds.split())[1][:] = 0
    untouched = folds_of(scheme, "point")
    assert splits(folds) == splits(untouched)
    assert folds[0].assessment.equals(untouched[0].assessment)


@pytest.mark.parametrize("scheme", ["squares", "kmeans", "random", "knndm", "holdout"])
def test_an_unseeded_draw_is_recorded(scheme):
    data = scattered(60)
    folds = SCHEMES[scheme](data, random_state=None)
    assert clone(folds) is copy.deepcopy(folds) is folds
    assert splits(folds) == splits(SCHEMES[scheme](data, random_state=folds.seed))


@pytest.mark.parametrize("scheme", [s for s in SCHEMES if s not in ("own blocks", "checkerboard")])
def test_rows_on_one_line(scheme):
    data = scattered(60)
    data = data.set_geometry(points([(3_400 * (n // 2), 0) for n in range(60)]).geometry)
    folds = SCHEMES[scheme](data, random_state=0)
    assert all(len(fold.train) and len(fold.test) for fold in folds)
    assert (folds.regions.area > 0).all()


@pytest.mark.parametrize("scheme", ["hexagons", "kmeans", "leave-one-out", "nndm", "knndm"])
def test_geometric_schemes_refuse_lon_lat(scheme):
    with pytest.raises(gs.CRSError, match=r"EPSG:4326.*gs\.project"):
        SCHEMES[scheme](scattered().to_crs(4326), random_state=0)


@pytest.mark.parametrize(
    "scheme", ["random", "locations", "time folds", "periods", "forecast", "given splits"]
)
def test_other_schemes_take_any_crs(scheme):
    data = scattered()
    expected = splits(SCHEMES[scheme](data, random_state=0))
    for other in (data.to_crs(4326), data.set_crs(None, allow_override=True)):
        folds = SCHEMES[scheme](other, random_state=0)
        assert splits(folds) == expected
        assert len(folds.summary()) == len(folds.regions) == len(folds)


corners = st.tuples(st.integers(0, 12), st.integers(0, 12))
awkward = st.one_of(
    corners.map(shapely.Point),
    corners.map(lambda xy: shapely.Point(*xy, 50)),
    st.lists(corners, min_size=1, max_size=3).map(shapely.MultiPoint),
    st.lists(corners, min_size=2, max_size=3, unique=True).map(shapely.LineString),
    corners.map(lambda xy: shapely.box(*xy, xy[0] + 3, xy[1] + 3) - shapely.Point(xy).buffer(2)),
    corners.map(
        lambda xy: shapely.GeometryCollection([shapely.Point(xy), shapely.box(0, 0, 1, 1)])
    ),
)


@pytest.mark.filterwarnings("ignore:The buffer of")
@given(
    st.lists(awkward, min_size=3, max_size=40),
    st.integers(0, 4),
    st.sampled_from([(32633, CORNER), (2263, (1e6, 2e5)), (3031, (0, -1e6)), (2193, (16e5, 55e5))]),
)
def test_awkward_geometry_is_buffered_exactly_or_refused(shapes, buffer, place):
    import geopandas as gpd

    data = gpd.GeoSeries(shapes, crs=place[0]).translate(*place[1])
    labels = np.arange(len(data)) % 2
    apart = distance_table(data)
    expected = [
        (apart[labels == k] > buffer + 1e-7).all(axis=0).nonzero()[0].tolist() for k in (0, 1)
    ]
    if all(expected):
        folds = gs.Folds.from_labels(data, labels, buffer=buffer)
        assert [fold.train.tolist() for fold in folds] == expected
        assert (folds.regions.area > 0).all()
    else:
        with pytest.raises(gs.FoldError, match="no training rows"):
            gs.Folds.from_labels(data, labels, buffer=buffer)
