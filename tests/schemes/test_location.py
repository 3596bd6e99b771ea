import numpy as np
import pandas as pd
import pytest

import geosample as gs
from tests.support import points, scattered, splits


@pytest.mark.parametrize("n_splits", [None, 2, 4])
def test_training_shares_neither_a_location_nor_a_period(n_splits):
    data = scattered()
    for fold in gs.spatial_leave_location_out_cv(
        data, "group", time="year", n_splits=n_splits, random_state=0
    ):
        test = data.iloc[fold.test]
        free = ~data["group"].isin(test["group"]) & ~data["year"].isin(test["year"])
        assert fold.train.tolist() == free.to_numpy().nonzero()[0].tolist()


def test_folds_come_in_sorted_order_without_unused_categories():
    group = pd.Categorical(list("ccaabb"), categories=list("zcba"))
    assert gs.spatial_leave_location_out_cv(scattered(6), group).labels().tolist() == [
        2,
        2,
        0,
        0,
        1,
        1,
    ]


def test_missing_misaligned_and_too_few_groups():
    data = scattered()
    with pytest.raises(ValueError, match=r"'group' is missing or infinite in 1 row \(index 4\)"):
        gs.spatial_leave_location_out_cv(
            data.assign(group=data["group"].mask(data.index == 4)), "group"
        )
    with pytest.raises(ValueError, match="another order"):
        gs.spatial_leave_location_out_cv(data, data["group"].sort_values())
    with pytest.raises(gs.FoldError, match="5 groups, but the data has 2"):
        gs.spatial_leave_location_out_cv(data, "kind", n_splits=5)
    with pytest.raises(gs.FoldError, match="2 groups, but the data has 1"):
        gs.spatial_leave_location_out_cv(data, np.zeros(150))


def test_where_holds_out_only_presences_and_the_background_within_the_radius():
    data = points([(0, 0), (10, 0), (30, 0), (100, 0), (200, 0)], present=[1, 0, 0, 1, 0])
    folds = gs.spatial_buffer_vfold_cv(data, where="present", radius=10, buffer=20, n_splits=None)
    assert splits(folds) == [([3, 4], [0, 1]), ([0, 1, 2, 4], [3])]
    with pytest.raises(ValueError, match="True/False or 1/0"):
        gs.spatial_buffer_vfold_cv(data, where=list("ynnyn"), buffer=1, n_splits=None)


def test_values_in_the_order_before_sorting_are_refused():
    data = scattered()
    with pytest.raises(ValueError, match="another order"):
        gs.spatial_leave_location_out_cv(data.sort_values("u"), data["group"])
