import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.model_selection import StratifiedGroupKFold

import geosample as gs
from geosample.schemes.balance import balance, cover_classes
from tests.support import landscape, lattice, scattered


@pytest.mark.parametrize("seed", range(5))
def test_eight_presences_in_eight_blocks_go_two_to_a_fold(seed):
    data = lattice(10).assign(present=0)
    data.loc[[0, 2, 4, 26, 48, 60, 84, 88], "present"] = 1
    folds = gs.spatial_block_cv(data, cellsize=2, n_splits=4, stratify="present", random_state=seed)
    assert folds.summary("present")["n_test_1"].tolist() == [2] * 4


def gaps(counts, fold_of, k):
    return sum((counts[np.array(fold_of) == fold].sum(axis=0) == 0).sum() for fold in range(k))


@given(st.integers(0, 10_000), st.integers(2, 3))
def test_no_class_is_left_out_where_some_assignment_avoids_it(seed, k):
    rng = np.random.default_rng(seed)
    counts = rng.integers(1, 30, (6, 5)) * (rng.random((6, 5)) < 0.35)
    counts[np.arange(6), rng.integers(5, size=6)] += 1
    fewest = min(
        gaps(counts, f, k) for f in itertools.product(range(k), repeat=6) if len(set(f)) == k
    )
    for found in (
        balance(counts, np.ones(k), rng),
        cover_classes(counts > 0, np.arange(6) % k, k, 1_000),
    ):
        assert set(found) == set(range(k))
        assert gaps(counts, found, k) == fewest


@pytest.mark.parametrize("grid", [(8, 8), (30, 30)])
def test_classes_come_out_more_even_than_with_scikit_learn(grid):
    data = landscape().sample(2_000, design="preferential")
    blocks = gs.spatial_block_cv(data, grid=grid, n_splits=None).labels()
    ours = gs.spatial_block_cv(data, grid=grid, n_splits=5, stratify="soil", random_state=0)
    theirs = StratifiedGroupKFold(5, shuffle=True, random_state=0).split(data, data["soil"], blocks)

    def spread(pairs):
        return np.std(
            [data["soil"].iloc[test].value_counts().sort_index() for _, test in pairs], axis=0
        ).sum()

    assert spread(ours.split()) <= spread(theirs)
    assert (ours.labels().groupby(blocks).nunique() == 1).all()


def test_balanced_evens_out_row_counts():
    data = landscape().sample(1_000, design="preferential")
    folds = gs.spatial_block_cv(data, method="balanced", random_state=0)
    assert np.ptp(folds.summary()["n_test"]) <= 2


def test_quantities_are_stratified_by_quartile():
    data = scattered(160)
    summary = gs.vfold_cv(data, n_splits=4, stratify="u", random_state=0).summary("u")
    assert (summary.filter(like="n_test_q").to_numpy() == np.full((4, 4), 10)).all()


def test_a_pile_of_equal_values_and_dates_are_binned():
    data = scattered(100).assign(
        cover=[100.0] * 80 + list(np.arange(20.0)), day=np.arange(100).astype("datetime64[D]")
    )
    for column in ("cover", "day"):
        counts = gs.vfold_cv(data, n_splits=5, stratify=column).summary(column).filter(like="_q")
        assert counts.shape[1] > 1
        assert (counts.nunique() == 1).all()


def test_repeats_of_a_search_with_one_answer_raise():
    with pytest.raises(gs.FoldError, match="no randomness"):
        gs.spatial_leave_location_out_cv(
            scattered(6), list("aaaabc"), n_splits=2, stratify=[0] * 6, n_repeats=2
        )


@pytest.mark.parametrize(("n_classes", "n_rows"), [(200, 3_000), (75, 1_000)])
@pytest.mark.filterwarnings("ignore:The least populated class")
def test_many_classes_are_missing_from_fewer_folds_than_with_scikit_learn(n_classes, n_rows):
    data = scattered(n_rows)
    species = np.random.default_rng(0).integers(n_classes, size=n_rows)
    ours = gs.spatial_block_cv(data, stratify=species.astype(str), random_state=0).labels()
    blocks, theirs = gs.spatial_block_cv(data, n_splits=None).labels(), np.empty(n_rows, int)
    for fold, (_, test) in enumerate(StratifiedGroupKFold(10).split(data, species, blocks)):
        theirs[test] = fold
    classes = np.eye(n_classes)[species]
    assert gaps(classes, ours, 10) < gaps(classes, theirs, 10)


@pytest.mark.parametrize("seed", range(3))
def test_the_bounded_search_finds_a_planted_cover(seed):
    rng = np.random.default_rng(seed)
    present = np.zeros((40, 60), dtype=bool)
    for fold in range(5):
        present[8 * fold + rng.integers(8, size=(2, 60)), np.arange(60)] = True
    assert gaps(present, cover_classes(present, np.arange(40) % 5, 5, 1_000), 5) == 0
