"""Thresholds, intervals and importances respect the groups and periods of the folds."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression, Ridge

import geosample as gs
from tests.support import scattered


def stored(folds):
    folds.to_file("folds.gpkg")
    return gs.read_folds("folds.gpkg")


@pytest.mark.parametrize(
    "scheme",
    [
        lambda data: gs.vfold_cv(data, group="stand", n_splits=3, random_state=0),
        lambda data: gs.vfold_cv(data, group=data["stand"].to_numpy() + 1, n_splits=3),
        lambda data: gs.spatial_leave_location_out_cv(data, "stand", n_splits=3, random_state=0),
        lambda data: stored(gs.vfold_cv(data, group="stand", n_splits=3, random_state=0)),
    ],
)
def test_the_inner_folds_of_a_threshold_keep_groups_whole(scheme):
    data = scattered(240).assign(stand=np.arange(240) // 10)
    data["present"], sizes = data["stand"] % 2, set()

    def model(train):
        sizes.update(train["stand"].value_counts())
        return LogisticRegression()

    gs.evaluate(model, data, scheme(data), target="present", features="u", threshold="max_tss")
    assert sizes == {10}


def panel(seed, year_effect):
    rng, stations = np.random.default_rng(seed), scattered(60)
    data = stations.iloc[np.tile(np.arange(60), 24)].reset_index(drop=True)
    data["year"] = np.arange(2000, 2024).repeat(60)
    data["y"] = rng.normal(0, year_effect, 24)[data["year"] - 2000] + rng.normal(0, 0.5, len(data))
    return data


@pytest.mark.parametrize("year_effect", [0, 1])
@pytest.mark.slow
def test_intervals_allow_for_the_error_that_a_year_shares(year_effect):
    """A model that predicts 0 has a known MAE. Spatial blocks alone would cover it 20%."""
    truth, found = np.hypot(year_effect, 0.5) * np.sqrt(2 / np.pi), []
    zero = DummyRegressor(strategy="constant", constant=0)
    for seed in range(15):
        data = panel(seed, year_effect)
        folds = gs.forecast_cv(data, "year", n_splits=3)
        result = gs.evaluate(zero, data, folds, target="y", features="u", metrics="mae")
        found.append(result.intervals(n_resamples=99).loc["mae"])
    estimates, low, high = np.transpose(found)
    assert ((low <= truth) & (truth <= high)).mean() >= 0.8
    assert (high - low).mean() < 2 * (3.29 * estimates.std())  # Less than twice the ideal width.


def test_intervals_of_one_period_say_so():
    data = panel(0, 1)
    folds = gs.forecast_cv(data, "year", n_splits=1, horizon=1)
    with pytest.warns(UserWarning, match="apply only to it"):
        gs.evaluate(Ridge(), data, folds, target="y", features="u").intervals(n_resamples=20)


def test_the_year_has_an_importance_when_years_are_held_out():
    data = panel(0, 0).assign(y=lambda rows: rows["y"] + rows["year"])
    folds = gs.spatial_leave_location_out_cv(data, None, time="year")
    result = gs.evaluate(Ridge(), data, folds, target="y", features=["u", "year"], metrics="mse")
    importance = gs.permutation_importance(result)
    # Two years drawn apart differ by twice the variance, in the mean square.
    assert importance.table.loc["year", "importance"] == pytest.approx(2 * data["year"].var(), 0.1)
    again = gs.permutation_importance(result, random_state=importance.seed)
    pd.testing.assert_frame_equal(again.table, importance.table)


def test_plots_avoid_r2_if_a_uniform_fold_makes_it_extreme():
    data = scattered(60).assign(zone=np.arange(60) % 3)
    data["y"] = 10 * data["zone"] + data["u"] / 100
    schemes = {
        "random": gs.vfold_cv(data, n_splits=3, random_state=0),
        "zones": gs.Folds.from_labels(data, "zone"),
    }
    comparison = gs.compare({"ridge": Ridge()}, data, schemes, target="y", features="u")
    assert comparison["ridge", "random"].plot().get_title().startswith("R²")
    assert comparison["ridge", "zones"].plot().get_title().startswith("RMSE")
    assert comparison.plot_folds().get_xlabel() == "RMSE"
    assert comparison.plot().get_xlabel() == "R²"  # One fold cannot dominate a pooled score.
