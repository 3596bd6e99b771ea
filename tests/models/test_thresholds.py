import numpy as np
import pytest
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import recall_score, roc_curve
from sklearn.naive_bayes import GaussianNB

import geosample as gs
from geosample.models.thresholds import _inner_folds
from tests.support import FEATURES, landscape

RULES = ["max_tss", "prevalence", "omission_10"]
STUDY = {"target": "rare", "features": FEATURES}


@pytest.fixture
def plots():
    plots = landscape().sample(400)
    return plots.assign(rare=(plots["biomass"] > plots["biomass"].quantile(0.85)).astype(int))


@pytest.fixture
def folds(plots):
    return gs.spatial_block_cv(plots, n_splits=3, stratify="rare", random_state=0)


def test_a_number_decides_predictions_rates_and_scorers(plots, folds):
    metrics = {
        "ours": "sensitivity",
        "scorer": lambda model, X, y: recall_score(y, model.predict(X), pos_label="found"),
        "accuracy": "accuracy",
        "score": lambda model, X, y: model.score(X, y),
    }
    plots["rare"] = np.where(plots["rare"], "found", "not found")
    result = gs.evaluate(GaussianNB(), plots, folds, threshold=0.1, metrics=metrics, **STUDY)
    rows, scores = result.predictions, result.fold_scores
    assert ((rows["predicted"] == "found") == (rows["prob_found"] >= 0.1)).all()
    expected = (rows["prob_found"] >= 0.1)[rows["observed"] == "found"].mean()
    assert result.summary().loc["ours", "pooled"] == pytest.approx(expected)
    np.testing.assert_allclose(scores[["ours", "accuracy"]], scores[["scorer", "score"]])


def test_rules_by_brute_force(plots, folds):
    found = {
        rule: gs.evaluate(GaussianNB(), plots, folds, threshold=rule, **STUDY).scores["threshold"]
        for rule in RULES
    }
    train = plots.iloc[folds[0].train]
    X, y, p = train[FEATURES], train["rare"].to_numpy() == 1, np.empty(len(train))
    inner = _inner_folds(train.get_coordinates().to_numpy(), y)
    for held in (inner == fold for fold in range(5)):
        p[held] = GaussianNB().fit(X[~held], y[~held]).predict_proba(X[held])[:, 1]
    false, true, _ = roc_curve(y, p)
    passed = p >= found["max_tss"][0]
    assert passed[y].mean() - passed[~y].mean() == pytest.approx((true - false).max())
    assert found["prevalence"][0] == pytest.approx(y.mean())
    assert found["omission_10"][0] == pytest.approx(
        max(t for t in p[y] if (p[y] < t).mean() <= 0.1)
    )


@pytest.mark.parametrize("rule", RULES)
def test_test_labels_never_move_their_own_threshold(plots, folds, rule):
    flipped = plots["rare"].to_numpy().copy()
    flipped[folds[1].test] ^= 1
    before, after = (
        gs.compare(
            {"m": GaussianNB()}, plots, {"s": folds}, target=y, features=FEATURES, threshold=rule
        )["m", "s"].scores["threshold"]
        for y in (plots["rare"].to_numpy(), flipped)
    )
    assert (before == after).tolist() == [False, True, False]


def test_a_forest_is_not_cut_by_its_fit_to_its_own_rows(plots, folds):
    forest = ExtraTreesClassifier(15, random_state=0)  # It gives its own presences 1.
    result = gs.evaluate(forest, plots, folds, threshold="omission_10", metrics="recall", **STUDY)
    assert result.scores["threshold"].max() < 0.5
    assert result.summary().loc["recall", "pooled"] > 0.8


def test_decision_values_are_cut_too(plots, folds):
    own, cut = (
        gs.evaluate(RidgeClassifier(), plots, folds, threshold=rule, metrics="tss", **STUDY)
        for rule in (None, "max_tss")
    )
    assert cut.summary().loc["tss", "pooled"] > own.summary().loc["tss", "pooled"] + 0.1


def test_inner_folds_keep_places_whole_unless_a_class_has_only_one():
    xy = np.random.default_rng(0).uniform(size=(30, 2)).repeat(4, axis=0)
    assert not np.ptp(_inner_folds(xy, np.arange(120) < 40).reshape(30, 4), axis=1).any()
    assert len(set(_inner_folds(xy, np.arange(120) < 4)[:4])) == 4


@pytest.mark.parametrize(
    ("model", "target", "threshold", "message"),
    [
        (GaussianNB(), "rare", 50, "from 0 to 1"),
        (GaussianNB(), "rare", True, "from 0 to 1"),
        (GaussianNB(), "rare", "best", "max_tss"),
        (GaussianNB(), "soil", "max_tss", "needs a binary classifier"),
        (Ridge(), "biomass", 0.5, "a regressor"),
        (RidgeClassifier(), "rare", 0.3, "predict_proba"),
        (GaussianNB(), "lone", "max_tss", "two training rows of each class"),
    ],
)
def test_refusals(plots, folds, model, target, threshold, message):
    plots["lone"] = np.arange(len(plots)) == folds[1].test[0]
    with pytest.raises((ValueError, gs.FoldError), match=message):
        gs.evaluate(model, plots, folds, target=target, features=FEATURES, threshold=threshold)
