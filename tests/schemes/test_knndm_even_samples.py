import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import geosample as gs

LAND = gs.datasets.make_landscape(resolution=60)
PLOTS = LAND.sample(120).assign(plot=range(120))


def revisited(seed, share=1.0):
    again = PLOTS.sample(frac=share, random_state=seed)
    return pd.concat([PLOTS, again]).sample(frac=1, random_state=seed).reset_index(drop=True)


def parted(data, folds):
    return int((folds.labels().groupby(data["plot"]).nunique() > 1).sum())


@settings(derandomize=True, deadline=None, max_examples=12)
@given(
    st.integers(0, 99),
    st.floats(0.02, 1),
    st.sampled_from([{"n_splits": 5}, {"test_size": 0.3}, {"features": LAND.features}]),
)
def test_visits_to_one_plot_share_a_fold(seed, share, options):
    data = revisited(seed, share)
    assert parted(data, gs.spatial_knndm_cv(data, LAND.grid, random_state=seed, **options)) == 0


def test_a_presence_and_background_at_one_place_share_a_fold():
    data = revisited(0).assign(occ=np.arange(240) % 3 == 0)
    assert parted(data, gs.spatial_knndm_cv(data, LAND.area, presence="occ", random_state=0)) == 0


def test_visits_are_parted_when_the_same_plots_are_what_is_predicted():
    data = revisited(0)
    assert parted(data, gs.spatial_knndm_cv(data, PLOTS, n_splits=5, random_state=0)) > 60


def test_a_plot_that_holds_most_rows_draws_a_caution():
    data = pd.concat([PLOTS, PLOTS.iloc[[0] * 200]], ignore_index=True)
    with pytest.warns(UserWarning, match="rows at one place stay together"):
        folds = gs.spatial_knndm_cv(data, LAND.area, n_splits=5, random_state=0)
    assert parted(data, folds) == 0


@pytest.mark.parametrize("design", ["random", "clustered"])
def test_the_search_is_skipped_only_where_it_would_gain_nothing(design, monkeypatch):
    land = gs.datasets.make_landscape(resolution=300)
    data = land.sample(1_500, design=design)

    def mismatch():
        folds = gs.spatial_knndm_cv(data, land.area, n_splits=5, random_state=0)
        return gs.fold_distances(folds, land.area).wasserstein, "dealt at random" in repr(folds)

    quick, is_skipped = mismatch()
    monkeypatch.setattr("geosample.schemes.knndm_search._ONE_SIDED", 2)
    assert is_skipped == (design == "random")
    assert quick <= 1.1 * mismatch()[0]
