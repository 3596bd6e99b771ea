import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial import KDTree

import geosample as gs
from geosample.space.units import Unit
from tests.support import points, scattered


@settings(max_examples=10)
@given(
    st.integers(0, 1_000),
    st.sampled_from([0, 1, 5, 13, 40]),
    st.sampled_from([(300, 300), (5_000, 1)]),
)
def test_the_coarse_grid_changes_no_answer(seed, buffer, shape):
    # Whole-number coordinates put many rows exactly at the buffer distance.
    xy = np.random.default_rng(seed).integers(0, shape, (5_000, 2))
    labels = (xy[:, 0] // 100) % 3
    for fold in gs.Folds.from_labels(points(xy), labels, buffer=buffer):
        assert (
            fold.train.tolist()
            == (KDTree(xy[fold.test]).query(xy)[0] > buffer).nonzero()[0].tolist()
        )


def test_the_coarse_grid_allows_for_the_size_of_shapes():
    data = scattered(2_000, "mixed")
    for fold in gs.spatial_block_cv(data, grid=(3, 3), n_splits=3, buffer="9 km", random_state=0):
        gaps = shapely.distance(fold.assessment.union_all(), data.geometry.to_numpy())
        assert fold.train.tolist() == (gaps > 9_000).nonzero()[0].tolist()


def test_a_row_exactly_at_the_buffer_is_excluded_despite_rounding():
    data = points([(0.1 * n, 0) for n in range(40)])
    folds = gs.spatial_buffer_vfold_cv(data, buffer=0.3, n_splits=None)
    assert set(folds.summary()["n_excluded"][3:-3]) == {6}


def test_zero_removes_coincident_rows_and_none_removes_nothing():
    data = points([(0, 0), (0, 0), (1, 0)])
    assert gs.spatial_buffer_vfold_cv(data, buffer=0, n_splits=None)[0].train.tolist() == [2]
    assert gs.spatial_buffer_vfold_cv(data, buffer=None, n_splits=None)[0].train.tolist() == [1, 2]


def test_one_untrainable_fold_among_many_is_found():
    with pytest.raises(gs.FoldError, match="Fold 100 has no training rows"):
        gs.spatial_buffer_vfold_cv(points([(n, 0) for n in range(201)]), buffer=100, n_splits=None)


@pytest.mark.parametrize(
    ("text", "metres"),
    [("10 km", 1e4), ("2mi", 3218.688), (" 300 FT", 91.44), ("1e3", 1e3), (7, 7)],
)
def test_distances_as_written(text, metres):
    assert Unit().parse("buffer", text) == pytest.approx(metres)


@pytest.mark.parametrize("text", ["1,5 km", "ten km", "", "5 parsecs", True, np.nan, np.inf, [1]])
def test_unreadable_distances(text):
    with pytest.raises(ValueError, match="buffer must be a distance"):
        Unit().parse("buffer", text)
