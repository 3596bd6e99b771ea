import numpy as np
import pandas as pd
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

import geosample as gs

LAND = gs.datasets.make_landscape(resolution=60)
PLOTS = LAND.sample(120).assign(plot=range(120))


def revisited(seed, share=1.0):
    again = PLOTS.sample(frac=share, random_state=seed)
    return pd.concat([PLOTS, again]).sample(frac=1, random_state=seed).reset_index(drop=True)


def count_split_plots(data, folds):
    return int((folds.labels().groupby(data["plot"]).nunique() > 1).sum())


@settings(derandomize=True, deadline=None, max_examples=6)
@given(
    st.integers(0, 99),
    st.floats(0.02, 1),
    st.sampled_from([{"n_splits": 5}, {"test_size": 0.3}, {"features": LAND.features}]),
)
def test_visits_to_one_plot_share_a_fold(seed, share, options):
    data = revisited(seed, share)
    assert (
        count_split_plots(data, gs.spatial_knndm_cv(data, LAND.grid, random_state=seed, **options))
        == 0
    )


def test_a_presence_and_background_at_one_place_share_a_fold():
    data = revisited(0).assign(occ=np.arange(240) % 3 == 0)
    assert (
        count_split_plots(
            data, gs.spatial_knndm_cv(data, LAND.area, presence="occ", random_state=0)
        )
        == 0
    )


@pytest.mark.parametrize("crs", [PLOTS.crs, 4326])
def test_visits_are_split_when_the_domain_is_the_same_plots(crs):
    data = revisited(0)
    assert (
        count_split_plots(
            data, gs.spatial_knndm_cv(data, PLOTS.to_crs(crs), n_splits=5, random_state=0)
        )
        > 60
    )


def test_a_plot_with_most_rows_gives_a_warning():
    data = pd.concat([PLOTS, PLOTS.iloc[[0] * 200]], ignore_index=True)
    with pytest.warns(UserWarning, match="rows at the same location stay together"):
        folds = gs.spatial_knndm_cv(data, LAND.area, n_splits=5, random_state=0)
    assert count_split_plots(data, folds) == 0


@pytest.mark.slow
@pytest.mark.parametrize("design", ["random", "clustered"])
def test_the_search_is_skipped_only_where_it_would_gain_nothing(design, monkeypatch):
    land = gs.datasets.make_landscape(resolution=200)
    data = land.sample(1_500, design=design)

    def mismatch():
        folds = gs.spatial_knndm_cv(data, land.area, n_splits=5, random_state=0)
        return gs.fold_distances(folds, land.area).wasserstein, "assigned at random" in repr(folds)

    quick, is_skipped = mismatch()
    monkeypatch.setattr("geosample.schemes.knndm_search._ONE_SIDED", 2)
    assert is_skipped == (design == "random")
    assert quick <= 1.1 * mismatch()[0]


def test_remote_rows_do_not_make_a_clustered_sample_look_even():
    rng, corner = np.random.default_rng(0), np.array([500_000, 5_000_000])
    clustered = rng.uniform(0, 5_000, (60, 2)).repeat(20, axis=0) + rng.normal(0, 15, (1_200, 2))
    xy = np.vstack([clustered, rng.uniform(-2e5, 2e5, (80, 2))]) + corner
    data = gs.from_xy(pd.DataFrame(xy, columns=["x", "y"]), crs=32633)
    area = shapely.box(*corner, *(corner + 5_000))
    labels = gs.spatial_knndm_cv(data, area, n_splits=5, random_state=0).labels().to_numpy()
    gaps = [cdist(xy[labels == k], xy[labels != k]).min(axis=1) for k in range(5)]
    assert np.median(np.concatenate(gaps)) > 150
