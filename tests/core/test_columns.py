import numpy as np
import pandas as pd
import pytest

from geosample.core.columns import lost_classes


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        (["a", "a", "b", "a", "c"], ["c"]),
        (pd.Categorical(["a", "a", "b", "d", "c"]), ["c", "d"]),
        (pd.array([1, 1, None, None, 2]), ["2"]),
        ([[1], "a", "a", "a", "b"], ["b"]),
        (["a", "a", "b", "a", "b"], []),
        (["id 1", "id 2", "id 3", "id 4", "id 5"], []),
        ([0.5, 0.5, 1.5, 2.0, 3.0], []),
        ([[1], [1], [2], [3], [4]], []),
    ],
)
def test_only_labels_that_no_kept_row_has_are_lost(values, expected):
    assert lost_classes(pd.Series(values), np.arange(5) < 3) == expected
