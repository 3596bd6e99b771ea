"""The same awkward and bad rows through every function that is not a scheme."""

import numpy as np
import pandas as pd
import pytest
import shapely
from geopandas.testing import assert_geodataframe_equal
from sklearn.linear_model import Ridge

import geosample as gs
from tests.support import scattered, study_area

STUDY = {"target": "u", "features": ["v", "year"]}


def random_folds(data):
    return gs.vfold_cv(data, n_splits=3, random_state=0)


def evaluated(data):
    return gs.evaluate(Ridge(), data, random_folds(data), **STUDY)


def compared(data):
    schemes = {"random": random_folds(data), "groups": gs.Folds.from_labels(data, "group")}
    return gs.compare({"ridge": Ridge()}, data, schemes, **STUDY)


# Each gives numbers; those in ON_THE_INDEX give one per row.
FUNCTIONS = {
    "project": lambda d: gs.project(d.to_crs(4326)).centroid.x,
    "predictions": lambda d: evaluated(d).predictions.sort_values("row")["residual"],
    "scores_by": lambda d: evaluated(d).scores_by("kind")["mae"],
    "compare": lambda d: compared(d).gaps("random"),
    "permutation": lambda d: gs.permutation_importance(evaluated(d), random_state=0).table,
    "model_importance": lambda d: gs.model_importance(evaluated(d)).table,
    "map error": lambda d: (
        gs.estimate_map_error(Ridge(), d, d, random_state=0, **STUDY).expected_error
    ),
    "sorting bias": lambda d: gs.spatial_sorting_bias(d.iloc[:9], d.iloc[9:30], d.iloc[30:]).ssb,
    "fold sorting bias": lambda d: gs.fold_sorting_bias(random_folds(d), d["kind"] == "a"),
    "match_absences": lambda d: gs.match_absences(
        d.iloc[:9], d.iloc[9:30], d.iloc[30:], random_state=0
    ),
    "fold_distances": lambda d: gs.fold_distances(random_folds(d), study_area()).wasserstein,
    "morans_i": lambda d: gs.morans_i(d, "u").table["I"],
    "correlogram": lambda d: gs.correlogram(d, "u").table,
    "variogram": lambda d: gs.variogram(d, "u").table,
    "range": lambda d: gs.autocorrelation_range(d, ["u", "v"])["sill"],
    "applicability": lambda d: (
        gs.area_of_applicability(
            d[::2], d, random_folds(d[::2]), features=["u", "kind"]
        ).dissimilarity
    ),
}
ON_THE_INDEX = {"project", "predictions", "map error", "applicability"}


@pytest.mark.parametrize("kind", ["point", "mixed"])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_index_dtypes_and_spare_columns_change_nothing(name, kind):
    data = scattered(60, kind)
    expected = FUNCTIONS[name](data)
    assert_geodataframe_equal(data, scattered(60, kind))
    for index in (
        np.arange(60)[::-1],
        ["a", "b"] * 30,
        pd.MultiIndex.from_product([range(30), [1, 2]]),
    ):
        other = data.astype({"v": "Float64", "year": "Int64", "kind": "category"})
        other = other.set_axis(index).rename_geometry("shape").assign(spare=np.nan)
        found = FUNCTIONS[name](other)
        np.testing.assert_allclose(
            np.asarray(found, dtype=float), np.asarray(expected, dtype=float), atol=1e-9
        )
        assert name not in ON_THE_INDEX or found.index.equals(other.index)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("broken", [None, shapely.Polygon()])
def test_broken_geometry_is_listed(name, broken):
    data = scattered(60)
    data.loc[4, "geometry"] = broken
    with pytest.raises(ValueError, match=r"geometry in 1 row \(index 4\)"):
        FUNCTIONS[name](data)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_rows(name):
    with pytest.raises(ValueError, match="empty"):
        FUNCTIONS[name](scattered(60)[:0])
