"""Null cases: the classes are clustered in space, and the features are noise."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.neighbors import KNeighborsClassifier
from xgboost import XGBClassifier

import geosample as gs
from geosample.evaluation.evaluation import run_of
from geosample.metrics.catalogue import METRICS
from tests.support import SCHEMES, points, scattered

pytestmark = pytest.mark.filterwarnings("ignore:No row of class", "ignore:.*too few blocks")

NOISE = ["u", "v"]
CHANCE = {"roc_auc": 0.5, "balanced_accuracy": 0.5, "matched_auc": 0.5, "tss": 0, "kappa": 0}
OF_NUMBERS = [name for name, metric in METRICS.items() if metric.needs == "numbers"]
OF_CLASSES = [name for name in METRICS if name not in OF_NUMBERS]
# These take a fit for each row, so they get smaller data and a smaller forest.
ROW_BY_ROW = ("leave-one-out", "nndm")


def forest(kind=RandomForestClassifier, n=3):
    return kind(n, min_samples_leaf=3, random_state=0)


def patchy(n, seed):
    """Eight regions, which differ much in their share of the classes."""
    data, rng = scattered(n, seed=seed), np.random.default_rng(seed)
    share = rng.permutation(np.linspace(0.05, 0.85, 8))[data["group"]]
    data["y"] = (rng.random(n) < share).astype(int)
    return data.assign(amount=5 * share + rng.normal(size=n), weight=rng.uniform(0.5, 2, n))


@cache
def clustered_folds(seed):
    return by_cluster(clustered(seed))


def clustered(seed, n_clusters=12, size=20):
    rng = np.random.default_rng(seed)
    cluster = np.arange(n_clusters).repeat(size)
    xy = rng.uniform(0, 1e5, (n_clusters, 2))[cluster] + rng.normal(0, 2_000, (len(cluster), 2))
    u, v, chance = *rng.normal(size=(2, len(xy))), rng.random(len(xy))
    share = rng.permutation(np.linspace(0.02, 0.9, n_clusters))[cluster]
    return points(xy, u=u, v=v, y=(chance < share).astype(int), cluster=cluster)


def by_cluster(data):
    return gs.spatial_leave_location_out_cv(data, "cluster", n_splits=4, random_state=0)


def pooled(model, data, folds, names, **options):
    options = {"target": "y", "features": NOISE, "metrics": names} | options
    return run_of(gs.evaluate(model, data, folds, **options)).pooled_scores


@cache
def under(scheme):
    """The data and its folds."""
    data = patchy(40 if scheme in ROW_BY_ROW else 240, list(SCHEMES).index(scheme))
    return data, SCHEMES[scheme](data, random_state=0)


def forest_scores(scheme):
    classes = pooled(forest(n=2), *under(scheme), OF_CLASSES)
    numbers = pooled(forest(RandomForestRegressor, 1), *under(scheme), OF_NUMBERS, target="amount")
    return pd.concat([classes, numbers])


@pytest.mark.parametrize("scheme", SCHEMES)
@pytest.mark.slow
def test_a_constant_model_scores_exactly_as_chance(scheme):
    data, folds = under(scheme)
    found = pooled(DummyClassifier(), data, folds, OF_CLASSES)
    for name, chance in (CHANCE | {"auc_diff": 0, "omission_10": 0}).items():
        is_undefined = np.isnan(found[name]) and (scheme == "presences" or name == "matched_auc")
        is_undefined |= scheme == "presences" and name == "kappa"
        assert is_undefined or found[name] == pytest.approx(chance, abs=1e-9), name
    assert np.isnan(found["boyce"])
    assert pooled(DummyRegressor(), data, folds, "r2", target="amount").item() <= 0


@pytest.mark.slow
def test_a_forest_on_noise_scores_as_chance_under_every_scheme():
    table = pd.DataFrame({scheme: forest_scores(scheme) for scheme in SCHEMES}).T
    for name, chance in (CHANCE | {"boyce": 0}).items():
        off = table[name].dropna() - chance
        assert abs(off.mean()) < 3 * off.sem(), name
    many = table.drop([*ROW_BY_ROW, "presences"])
    assert (many["roc_auc"] - 0.5).abs().max() < 0.2
    # Losses have no fixed score of chance. None may beat the best constant on the same rows.
    assert table["r2"].max() < 0.05
    assert table["brier"].mean() > 0.25


@pytest.mark.parametrize(
    "model",
    [
        forest(),
        KNeighborsClassifier(3),
        XGBClassifier(n_estimators=5, n_jobs=1),
        LogisticRegression(class_weight="balanced"),
        RidgeClassifier(),
    ],
)
@pytest.mark.parametrize("kind", ["plain", "weights", "three classes", "visits"])
@pytest.mark.slow
def test_the_shift_between_folds_is_not_read_as_skill(model, kind):
    found = []
    for seed in range(6):
        data, options = clustered(seed), {}
        if kind == "weights" and not isinstance(model, KNeighborsClassifier):
            options["sample_weight"] = 1.0 + data["cluster"] % 3
        if kind == "three classes":
            data["y"] += data["y"] * (data["cluster"] % 2)
        if kind == "visits":
            data = data.loc[data.index.repeat(2)].reset_index(drop=True)
        folds = by_cluster(data) if kind == "visits" else clustered_folds(seed)
        found.append(pooled(model, data, folds, ["roc_auc", "tss"], **options))
    auc, tss = np.mean(found, axis=0)
    assert auc == pytest.approx(0.5, abs=0.06)  # Three standard errors.
    assert tss == pytest.approx(0, abs=0.12)


@pytest.mark.slow
def test_intervals_and_differences_hold_their_level():
    misses, names = [], ["roc_auc", "tss", "kappa"]
    for seed in range(20):
        data, models = clustered(seed), {"constant": DummyClassifier(), "forest": forest()}
        study = {"target": "y", "features": NOISE, "metrics": names}
        both = gs.compare(models, data, {"places": clustered_folds(seed)}, **study)
        own = both["forest", "places"].intervals(n_resamples=59)
        gaps = both.differences("constant", n_resamples=59)
        for table, chance in ((own, [CHANCE[name] for name in names]), (gaps, 0)):
            misses.append(((table["low"] > chance) | (table["high"] < chance)).to_numpy())
    assert (np.mean(misses, axis=0) <= 0.15).all()


def test_clear_skill_in_regions_that_differ_is_not_widened_towards_chance():
    data = scattered(3_000)
    is_east = data.geometry.x > data.geometry.x.median()
    data["y"] = (data["u"] * is_east + data["v"] * ~is_east > 0).astype(int)
    folds = gs.vfold_cv(data, n_splits=3, stratify="y", random_state=0)
    result = gs.evaluate(LogisticRegression(), data, folds, target="y", features="u")
    options = {"cellsize": "50 km", "n_resamples": 99, "random_state": 0}
    plain = gs.block_bootstrap(
        result.predictions, lambda r: metrics.roc_auc_score(r.observed, r.prob_1), **options
    )
    low = result.intervals(**options).loc["roc_auc", "low"]
    assert low == pytest.approx(plain.interval[0], abs=0.005)


@pytest.mark.slow
def test_boyce_of_skewed_noise_averages_zero():
    found = []
    for seed in range(25):
        data = scattered(600, seed=seed).assign(y=lambda rows: rows.index < 60)
        folds = gs.vfold_cv(data, n_splits=3, stratify="y", random_state=seed)
        result = gs.evaluate(forest(n=5), data, folds, target="y", features=NOISE, metrics="boyce")
        found.append(result.summary().loc["boyce", ["pooled", "mean"]])
    np.testing.assert_allclose(np.mean(found, axis=0), 0, atol=0.12)


def test_metrics_that_only_rank_get_the_same_correction():
    data = clustered(0)
    named = {
        "ours": "roc_auc",
        "function": metrics.roc_auc_score,
        "probabilities": lambda y, y_proba: metrics.roc_auc_score(y, y_proba),
        "scorer": metrics.make_scorer(metrics.roc_auc_score, response_method="predict_proba"),
        "precision": "average_precision",
        "brier": "brier",
        "own brier": lambda y, y_score: np.mean((y - y_score) ** 2),
    }
    found = pooled(DummyClassifier(), data, by_cluster(data), named)
    assert found.iloc[:5].tolist() == pytest.approx([0.5] * 4 + [data["y"].mean()])
    assert found["own brier"] == pytest.approx(found["brier"])


def test_folds_with_equal_class_shares_keep_the_textbook_scores():
    data = scattered(400).assign(y=lambda rows: rows["u"] + rows["v"] ** 2 > 1)
    folds = gs.vfold_cv(data, n_splits=4, stratify="y", random_state=0)
    result = gs.evaluate(forest(), data, folds, target="y", features="u", metrics=list(CHANCE))
    rows, found = result.predictions, result.summary()["pooled"]
    assert found["roc_auc"] == pytest.approx(metrics.roc_auc_score(rows.observed, rows.prob_True))
    assert found["kappa"] == pytest.approx(metrics.cohen_kappa_score(rows.observed, rows.predicted))
    assert "corrected" not in repr(result)


def test_real_skill_is_kept_and_the_correction_is_stated():
    data = clustered(0).assign(u=lambda rows: rows["u"] + 0.6 * rows["y"])
    result = gs.evaluate(LogisticRegression(), data, by_cluster(data), target="y", features="u")
    best = metrics.roc_auc_score(data["y"], data["u"])
    assert result.summary().loc["roc_auc", "pooled"] == pytest.approx(best, abs=0.002)
    assert "corrected for the shift" in repr(result)
    assert "corrected for the shift" in gs.methods(result)


def test_a_model_that_fails_on_new_rows_is_scored_with_a_warning():
    class Picky(DummyClassifier):
        def predict_proba(self, X):
            assert len(X) < 500
            return super().predict_proba(X)

    data = clustered(0)
    with pytest.warns(UserWarning, match="could not be corrected"):
        assert pooled(Picky(), data, by_cluster(data), "roc_auc").item() < 0.5
