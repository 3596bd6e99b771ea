import numpy as np
import pandas as pd
import pytest

import geosample as gs
from geosample.folds.fold_warnings import class_warning
from geosample.folds.folds import rule_of
from tests.support import INPUTS, SCHEMES, lattice, scattered, study_area


def with_warning(build, message):
    with pytest.warns(UserWarning, match=message) as caught:
        result = build()
    assert [warning.filename for warning in caught] == [__file__]
    assert str(caught[0].message) in repr(result)
    return result


def test_a_class_in_one_block():
    table = pd.read_csv(INPUTS / "clustered_presences.csv")
    data = gs.project(gs.from_xy(table, crs=4326))
    with_warning(
        lambda: gs.spatial_block_cv(data, n_splits=5, stratify="present"), "class 1 is left"
    )


@pytest.mark.parametrize("scheme", SCHEMES)
def test_lacking_classes_by_brute_force(scheme):
    data = scattered()
    margins = {"buffer": "9 km"} if scheme == "leave-one-out" else {}
    folds = SCHEMES[scheme](data, random_state=0, **margins)
    for row in range(0, 150, 25):
        codes = (data.distance(data.geometry[row]) < 6_000).to_numpy(dtype=int)
        lacking = any(not codes[fold.train].any() for fold in folds)
        assert (class_warning(rule_of(folds), codes, ["common", "rare"]) is not None) == lacking


@pytest.mark.parametrize("n_splits", [2, 10, None])
def test_a_buffer_that_takes_most_training_rows(n_splits):
    data, buffer = lattice(20), {2: 1, 10: 2, None: 12}[n_splits]
    options = {"buffer": buffer, "n_splits": n_splits, "random_state": 0}
    folds = with_warning(lambda: gs.spatial_buffer_vfold_cv(data, **options), "excludes about")
    assert np.mean([len(fold.excluded) > len(fold.train) for fold in folds]) > 0.5
    with_warning(
        lambda: gs.Folds.from_labels(data, folds.labels(), buffer=buffer), "excludes about"
    )


def test_rows_lost_to_time_are_not_attributed_to_the_buffer():
    options = {"time": "year", "n_splits": 2, "buffer": 1, "random_state": 0}
    assert "Warning" not in repr(gs.spatial_leave_location_out_cv(scattered(), "group", **options))


def test_a_domain_nowhere_near_the_data():
    data, far = scattered(60), study_area().translate(0, 600_000)
    with_warning(lambda: gs.spatial_nndm_cv(data, far), "very far from")
    with_warning(lambda: gs.fold_distances(gs.vfold_cv(data), far), "very far from")
    folds = with_warning(lambda: gs.spatial_knndm_cv(data, far, n_splits=3), "very far from")
    assert "very far from" in repr(gs.fold_distances(folds, far))  # With no second warning.
    assert "Warning" not in repr(gs.spatial_nndm_cv(data, study_area().translate(0, 150_000)))
