import geopandas as gpd
import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from scipy.stats import wasserstein_distance

import geosample as gs
from geosample.domain.opening import open_domain
from geosample.schemes import nndm
from geosample.space.sites import Sites
from tests.support import (
    CORNER,
    EXPECTED,
    UTM,
    distance_table,
    landscape,
    points,
    reference,
    scattered,
    study_area,
)


def test_nndm_matches_cast():
    folds = gs.spatial_nndm_cv(reference("clustered_300"), reference("prediction_grid"))
    assert [len(fold.train) for fold in folds] == EXPECTED["nndm_n_train"]


def nndm_by_the_book(data, domain, min_train, max_distance):
    n, apart = len(data), distance_table(data).round(6)
    wanted = domain.distance(data.union_all()).to_numpy().round(6)
    np.fill_diagonal(apart, np.inf)
    final = np.zeros(n, dtype=bool)
    while not final.all():
        nearest = apart.min(axis=1)
        row = np.where(final, np.inf, nearest).argmin()
        r = nearest[row]
        left = np.isfinite(apart[row]).sum() - (apart[row] == r).sum()
        enough = ((nearest <= r).sum() - 1) * len(wanted) >= (wanted <= r).sum() * n
        if enough and left + 1 > min_train * n and left and r <= max_distance:
            apart[row, apart[row] == r] = np.inf
        else:
            final |= nearest == r
    return [np.isfinite(row).nonzero()[0].tolist() for row in apart]


@given(
    st.integers(0, 10_000),
    st.sampled_from([6, 30, 100_000]),
    st.sampled_from([0, 0.5, 0.8]),
    st.sampled_from([0.3, 100]),
    st.booleans(),
)
def test_nndm_equals_its_definition_with_ties_and_polygons(
    seed, span, min_train, reach, as_polygons
):
    rng = np.random.default_rng(seed)
    data = points(rng.integers(0, span, (30, 2)))
    if as_polygons:
        data = data.buffer(span // 12 + 0.25, cap_style="square")
    domain = points(rng.integers(-span // 2, 2 * span, (25, 2)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(nndm, "_PAIRS_AT_ONCE", 0)
        patch.setattr(nndm, "_PAIRS_PER_ROW", 4)
        folds = gs.spatial_nndm_cv(data, domain, min_train=min_train, max_distance=reach * span)
    assert [fold.train.tolist() for fold in folds] == nndm_by_the_book(
        data, domain, min_train, reach * span
    )


def test_a_polygon_domain_is_sampled_evenly_inside():
    shape = (
        shapely.box(0, 0, 100, 100) - shapely.box(40, 40, 100, 100) - shapely.box(10, 10, 30, 30)
    )
    domain = gpd.GeoSeries([shape], crs=UTM).scale(1e3, 1e3, origin=(0, 0)).translate(*CORNER)
    data = points(np.random.default_rng(0).uniform(0, 9_000, (80, 2)))
    xy = open_domain(domain.to_crs(4326), Sites(data)).matching_points(None)
    assert shapely.contains_xy(domain[0], *xy.T).sum() == len(xy) == 1_000
    assert xy.mean(axis=0) == pytest.approx(domain[0].centroid.coords[0], abs=1_000)
    assert gs.spatial_nndm_cv(data, domain).summary()["n_excluded"].mean() > 10


@pytest.mark.parametrize("scheme", [gs.spatial_nndm_cv, gs.spatial_knndm_cv])
def test_distant_empty_and_missing_domains(scheme):
    data = scattered(80)
    with pytest.warns(UserWarning, match="very far from"):
        assert scheme(data, study_area().translate(0, 9e5)).summary()["n_train"].min() >= 40
    for domain, message in (
        (data[:0], "empty"),
        (None, "required"),
        (scattered(9, "line"), "points or all polygons"),
    ):
        with pytest.raises(ValueError, match=message):
            scheme(data, domain)


def test_nndm_refuses_what_would_take_quadratic_time():
    with pytest.raises(gs.FoldError, match="spatial_knndm_cv"):
        gs.spatial_nndm_cv(scattered(30_000), study_area().translate(0, 9e5))


def test_knndm_beats_blockcv():
    domain, ratios = reference("prediction_grid"), []
    for name, theirs in EXPECTED["knndm_wasserstein"].items():
        data = reference(name)
        xy = data.get_coordinates().to_numpy()
        folds = gs.spatial_knndm_cv(data, domain, n_splits=5, random_state=0)
        found = np.concatenate([cdist(xy[fold.test], xy[fold.train]).min(axis=1) for fold in folds])
        distance = wasserstein_distance(found, cdist(domain.get_coordinates(), xy).min(axis=1))
        assert gs.fold_distances(folds, domain).wasserstein == pytest.approx(distance)
        assert folds.summary()["n_test"].between(0.08 * len(data), 0.5 * len(data)).all()
        ratios.append(distance / min(theirs.values()))
    assert max(ratios) < 1
    assert np.mean(ratios) < 0.6


def test_knndm_is_as_good_as_random_folds_on_an_even_sample():
    data, area = landscape().sample(800), landscape().area
    ours, random = (
        gs.spatial_knndm_cv(data, area, random_state=0),
        gs.vfold_cv(data, random_state=0),
    )
    assert (
        gs.fold_distances(ours, area).wasserstein
        < 1.2 * gs.fold_distances(random, area).wasserstein
    )


def test_knndm_keeps_to_max_fold():
    data = landscape().sample(300, design="clustered", n_clusters=3)
    folds = gs.spatial_knndm_cv(data, landscape().area, n_splits=5, max_fold=0.25, random_state=0)
    assert folds.summary()["n_test"].max() <= 75
    with pytest.raises(gs.FoldError, match="cannot contain all the rows"):
        gs.spatial_knndm_cv(data, landscape().area, n_splits=2, max_fold=0.3)
