"""Intervals, paired differences, and scores by distance and by scale."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import geosample as gs
from geosample.evaluation.evaluation import run_of
from geosample.evaluation.intervals import BootstrapOptions, score_intervals
from geosample.evaluation.views.scales import scores_by_distance, scores_by_scale
from geosample.metrics.block_scores import _SHORTCUTS, block_scores
from geosample.metrics.catalogue import METRICS
from tests.support import distance_table, lattice, scattered

DATA = scattered().assign(y=lambda rows: 2 * rows["u"] + rows["v"], w=np.arange(150) % 3 * 1.0)
OPTIONS = {"cellsize": "25 km", "n_resamples": 60, "random_state": 1}
FOLDS = {
    "blocks": gs.spatial_block_cv(DATA, n_splits=4, random_state=0),
    "repeats": gs.vfold_cv(DATA, n_splits=3, n_repeats=3, random_state=0),
    "overlapping": gs.spatial_block_cv(DATA, n_splits=4, radius="4 km", random_state=0),
    "holdout": gs.spatial_holdout(DATA, random_state=0),
}


def evaluated(folds=FOLDS["blocks"], model=None, **options):
    return gs.evaluate(model or Ridge(), DATA, folds, **{"target": "y", "features": "u"} | options)


def by_row(result):
    """The tested rows, each with the mean of its squared errors."""
    squares = (result.predictions["residual"] ** 2).groupby(level=0).mean()
    return DATA.assign(square=squares).dropna()


@pytest.mark.parametrize("scheme", FOLDS)
def test_intervals_are_the_block_bootstrap_of_rows_that_each_count_once(scheme):
    result = evaluated(FOLDS[scheme])
    found = result.intervals(**OPTIONS)
    expected = gs.block_bootstrap(by_row(result), lambda r: r["square"].mean() ** 0.5, **OPTIONS)
    assert found.loc["rmse"].tolist() == pytest.approx([expected.estimate, *expected.interval])
    assert found["estimate"].tolist() == pytest.approx(result.summary()["pooled"].tolist())
    assert found.attrs["n_blocks"] == expected.n_blocks


@pytest.mark.parametrize("scheme", FOLDS)
def test_differences_are_paired(scheme):
    own, base = (evaluated(FOLDS[scheme], features=name, metrics="mse") for name in "uv")
    rows = by_row(own).assign(base=by_row(base)["square"])
    expected = gs.block_bootstrap(rows, lambda r: (r["square"] - r["base"]).mean(), **OPTIONS)
    found = score_intervals(
        [run_of(own), run_of(base)], BootstrapOptions(0.9, *OPTIONS.values())
    ).loc["mse"]
    assert found.tolist() == pytest.approx([expected.estimate, *expected.interval])
    assert (score_intervals([run_of(own)] * 2, BootstrapOptions()) == 0).all(axis=None)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("target", ["y", "kind", "year"])
def test_block_totals_score_as_the_repeated_rows_do(target, weights):
    model = Ridge() if target == "y" else GaussianNB()
    result = evaluated(FOLDS["overlapping"], model, target=target, sample_weight=weights)
    outcomes, rng = run_of(result).held_out.pooled(), np.random.default_rng(0)
    if outcomes.scores is not None:
        outcomes.scores[:] = outcomes.scores.round(2)  # For ties.
        rates = rng.dirichlet(np.ones(len(outcomes.classes)), len(outcomes))
        outcomes = replace(outcomes, chance_rates=rates)
    names = [name for name in _SHORTCUTS if name != "matched_auc"]  # It pairs the rows only once.
    chosen = [METRICS[name] for name in names if not METRICS[name].unmet_need(outcomes)]
    block_of = np.unique(
        outcomes.observed // 1 % 2 * 3 + np.arange(len(outcomes)) % 3, return_inverse=True
    )[1]
    counts = np.vstack([rng.multinomial(6, [1 / 6] * 6, 10), [3, 2, 1, 0, 0, 0]])
    drawn = [outcomes[np.arange(len(outcomes)).repeat(times[block_of])] for times in counts]
    expected = [[metric.score(rows) for metric in chosen] for rows in drawn]
    np.testing.assert_allclose(
        block_scores(chosen, outcomes, block_of, counts), expected, atol=1e-9
    )


def test_own_metrics_get_intervals_unless_they_need_the_model():
    own = {
        "mae": "mae",
        "own": metrics.mean_absolute_error,
        "slope": lambda estimator, X, y: estimator.coef_[0],
    }
    found = evaluated(metrics=own).intervals(n_resamples=30)
    assert found.loc["own"].tolist() == pytest.approx(found.loc["mae"].tolist())
    assert found.loc["slope"].isna().all()


def test_few_blocks_stay_in_the_range_of_the_metric():
    data = DATA.assign(kind=DATA["u"] > 0)
    result = gs.evaluate(GaussianNB(), data, FOLDS["blocks"], target="kind", features="u")
    found = result.intervals(cellsize="60 km", level=0.99)
    assert found.loc["accuracy", "high"] == 1
    assert found["low"].min() >= 0


@pytest.mark.parametrize("scheme", FOLDS)
def test_scores_by_distance_against_a_table_of_all_distances(scheme):
    result, table = evaluated(FOLDS[scheme]), distance_table(DATA)
    rows = result.predictions
    nearest = [table[np.ix_(test, train)].min(axis=1) for train, test in FOLDS[scheme].split()]
    rows["band"] = pd.cut(np.concatenate(nearest), [0, 5_000, 8_000, np.inf])
    errors = rows["residual"].abs().groupby([rows["band"], rows["row"]], observed=True).mean()
    expected = errors.groupby("band", observed=True).agg(["size", "mean"])
    found = scores_by_distance(run_of(result), [0, "5 km", "8 km", np.inf])
    np.testing.assert_allclose(found.table[["n", "mae"]], expected)


def test_default_bands_hold_every_row_and_keep_ties_together():
    assert scores_by_distance(run_of(evaluated()), 5)["n"].tolist() == pytest.approx(
        [30] * 5, abs=1
    )
    data = lattice(6, 100).assign(u=range(36), y=np.arange(36) ** 2)
    result = gs.evaluate(Ridge(), data, gs.vfold_cv(data, n_splits=None), target="y", features="u")
    found = result.scores_by_distance().table
    assert found[["distance", "n"]].to_numpy().tolist() == [[100, 36]]


@pytest.mark.parametrize("scheme", FOLDS)
@pytest.mark.parametrize("target", ["y", "kind"])
def test_scores_by_scale_are_those_of_cell_means(scheme, target):
    result = evaluated(FOLDS[scheme], Ridge() if target == "y" else GaussianNB(), target=target)
    rows = result.predictions
    if target == "kind":
        rows = rows.assign(observed=rows["observed"] == "b", predicted=rows["prob_b"])
    rows = rows[["observed", "predicted"]].groupby(level=0).mean()
    cells = (DATA.get_coordinates() - DATA.total_bounds[:2]) // 20_000
    means = rows.groupby([cells["x"], cells["y"]]).mean().to_numpy().T
    found = scores_by_scale(run_of(result), ["1 m", "20 km"]).table
    assert found["n"].tolist() == [len(rows), means.shape[1]]
    expected = [metrics.r2_score(*means), metrics.root_mean_squared_error(*means)]
    assert found.loc[1, ["r2", "rmse"]].tolist() == pytest.approx(expected)


def test_shares_of_several_classes_get_no_credit_for_the_common_ones():
    result = evaluated(model=GaussianNB(), target="year")
    rows = result.predictions
    observed, predicted = pd.get_dummies(rows["observed"]), rows.filter(like="prob_")
    expected = metrics.r2_score(observed, predicted, multioutput="variance_weighted")
    assert scores_by_scale(run_of(result), "1 m")["r2"][0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("profile", "given", "message"),
    [
        (scores_by_distance, 0, "bins"),
        (scores_by_distance, ["5 km", "1 km"], "increasing edges"),
        (scores_by_distance, ["500 km", "600 km"], "No test row"),
        (scores_by_scale, [], "at least one"),
        (scores_by_scale, [0], "above zero"),
    ],
)
def test_bad_bins_and_sizes(profile, given, message):
    with pytest.raises(ValueError, match=message):
        profile(run_of(evaluated()), given)
