"""The same awkward and bad rows through every function that is not a scheme."""

from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal
from sklearn.linear_model import Ridge

import geosample as gs
from tests.support import scattered

STUDY = {"target": "u", "features": ["v", "year"]}


def random_folds(data):
    return gs.vfold_cv(data, n_splits=3, random_state=0)


def evaluated(data, good):
    return gs.evaluate(Ridge(), data, random_folds(good), **STUDY)


def compared(data, good):
    schemes = {"random": random_folds(good), "groups": gs.Folds.from_labels(good, "group")}
    return gs.compare({"ridge": Ridge()}, data, schemes, **STUDY)


# By "function" or "function: argument". Each takes the rows under test, `d`, which go to that
# function alone, and valid rows, `good`, for the set-up and the other arguments.
ON_ROWS = {
    "project": lambda d, good: gs.project(d.to_crs(4326)).centroid.x,
    "evaluate": lambda d, good: evaluated(d, good).predictions.sort_values("row")["residual"],
    "compare": lambda d, good: compared(d, good).gaps("random"),
    "estimate_map_error: data": lambda d, good: (
        gs.estimate_map_error(Ridge(), d, good, random_state=0, **STUDY).expected_error
    ),
    "estimate_map_error: domain": lambda d, good: (
        gs.estimate_map_error(Ridge(), good, d, random_state=0, **STUDY).expected_error
    ),
    "area_of_applicability: data": lambda d, good: (
        gs.area_of_applicability(
            d, good.assign(u=good["v"]), random_folds(good), features=["u", "kind"]
        ).dissimilarity
    ),
    "area_of_applicability: new_data": lambda d, good: (
        gs.area_of_applicability(
            good[::2], d, random_folds(good[::2]), features=["u", "kind"]
        ).dissimilarity
    ),
    "spatial_sorting_bias: presence": lambda d, good: (
        gs.spatial_sorting_bias(d.iloc[:9], good.iloc[9:30], good.iloc[30:]).ssb
    ),
    "spatial_sorting_bias: reference": lambda d, good: (
        gs.spatial_sorting_bias(good.iloc[30:40], good.iloc[40:], d.iloc[:30]).ssb
    ),
    "match_absences": lambda d, good: gs.match_absences(
        good.iloc[21:30], d.iloc[:21], good.iloc[30:], random_state=0
    ),
    "fold_distances": lambda d, good: (
        gs.fold_distances(random_folds(good[30:]), d.iloc[:30].representative_point()).wasserstein
    ),
    "morans_i": lambda d, good: gs.morans_i(d, "u").table["I"],
    "correlogram": lambda d, good: gs.correlogram(d, "u").table,
    "variogram": lambda d, good: gs.variogram(d, "u").table,
    "autocorrelation_range": lambda d, good: gs.autocorrelation_range(d, ["u", "v"])["sill"],
    "block_bootstrap": lambda d, good: gs.block_bootstrap(
        d, lambda rows: rows["v"].mean(), cellsize="50 km", n_resamples=9, random_state=0
    ).summary(),
}
# These take folds or a result, so bad rows never reach them.
ON_RESULTS = {
    "Evaluation.scores_by": lambda d, good: evaluated(d, good).scores_by("kind")["mae"],
    "permutation_importance": lambda d, good: (
        gs.permutation_importance(evaluated(d, good), random_state=0).table
    ),
    "model_importance": lambda d, good: gs.model_importance(evaluated(d, good)).table,
    "fold_sorting_bias": lambda d, good: gs.fold_sorting_bias(random_folds(d), d["kind"] == "a"),
}
FUNCTIONS = ON_ROWS | ON_RESULTS
ON_THE_INDEX = {
    "project",
    "evaluate",
    "estimate_map_error: domain",
    "area_of_applicability: new_data",
}
# These compare their rows with the folds', so they report a mismatch before broken geometry.
BESIDE_FOLDS = {"evaluate", "compare", "area_of_applicability: data"}
IN_FEATURE_SPACE = {"area_of_applicability: new_data"}


@contextmanager
def refused_by(name, match):
    """The error must come from inside the function named, and not from the set-up."""
    with pytest.raises(ValueError, match=match) as caught:
        yield
    assert name.partition(":")[0] in [frame.name for frame in caught.traceback]


@pytest.mark.parametrize("kind", ["point", "mixed"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_index_dtypes_and_spare_columns_change_nothing(name, kind):
    data = scattered(60, kind)
    expected = np.asarray(FUNCTIONS[name](data, data), dtype=float)
    assert np.nansum(np.abs(expected)) > 0
    assert_geodataframe_equal(data, scattered(60, kind))
    for index in (
        np.arange(60)[::-1],
        ["a", "b"] * 30,
        pd.MultiIndex.from_product([range(30), [1, 2]]),
    ):
        other = data.astype({"v": "Float64", "year": "Int64", "kind": "category"})
        other = other.set_axis(index).rename_geometry("shape").assign(spare=np.nan)
        found = FUNCTIONS[name](other, other)
        np.testing.assert_allclose(np.asarray(found, dtype=float), expected, atol=1e-9)
        assert name not in ON_THE_INDEX or found.index.equals(other.index)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_other_rows_give_other_numbers(name):
    first, second = (
        np.asarray(FUNCTIONS[name](data, data), dtype=float)
        for data in (scattered(60), scattered(60, seed=1))
    )
    assert not np.array_equal(first, second, equal_nan=True)


@pytest.mark.parametrize("name", sorted(ON_ROWS.keys() - IN_FEATURE_SPACE))
@pytest.mark.parametrize("broken", [None, shapely.Polygon()])
def test_broken_geometry_is_listed(name, broken):
    data = scattered(60)
    data.loc[4, "geometry"] = broken
    listed = r"geometry in 1 row \(index 4\)"
    with refused_by(name, "differs from the folds'" if name in BESIDE_FOLDS else listed):
        FUNCTIONS[name](data, scattered(60))


@pytest.mark.parametrize("name", ON_ROWS)
def test_no_rows(name):
    with refused_by(name, "60 rows, but data has 0" if name in BESIDE_FOLDS else "empty"):
        FUNCTIONS[name](scattered(60)[:0], scattered(60))
