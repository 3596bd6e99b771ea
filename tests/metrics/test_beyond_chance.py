"""A metric gives the same pooled score under any name, and from any library."""

import pytest
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import geosample as gs
from tests.support import landscape

SAME = {
    "kappa": metrics.cohen_kappa_score,
    "balanced_accuracy": metrics.make_scorer(metrics.balanced_accuracy_score),
    "accuracy": metrics.accuracy_score,
    "f1": metrics.f1_score,
}


def pooled(model, named, **options):
    data = landscape().sample(400, random_state=0)
    folds = gs.spatial_clustering_cv(data, n_splits=4, random_state=0)
    data["y"] = (folds.labels() % 2 == 0) ^ (data["noise"] > data["noise"].quantile(0.8))
    study = {"target": data["y"].map({True: "yes", False: "no"}), "features": ["rainfall"]}
    return gs.evaluate(model, data, folds, metrics=named, **study, **options).summary()["pooled"]


@pytest.mark.filterwarnings("ignore:.*(single label|y_pred contains)")
@pytest.mark.parametrize("model", [DummyClassifier(), DecisionTreeClassifier(max_depth=2)])
def test_scikit_learns_metrics_equal_the_built_in_ones(model):
    assert list(pooled(model, SAME)) == pytest.approx(list(pooled(model, list(SAME))), nan_ok=True)


def test_a_constant_model_has_no_correlation():
    assert pooled(DummyClassifier(), "matthews_corrcoef").item() == pytest.approx(0, abs=1e-9)


def test_xgboost_in_a_search_for_the_threshold_of_a_named_class():
    scoring = metrics.make_scorer(metrics.f1_score, pos_label="yes")
    named, plain = (
        TunedThresholdClassifierCV(
            XGBClassifier(n_estimators=3, n_jobs=1), scoring=each, cv=2, thresholds=8
        )
        for each in (scoring, "f1")
    )
    assert pooled(named, "f1").item() == pooled(plain, "f1").item()


def test_weights_behind_a_resampler_are_refused():
    with pytest.raises(gs.FoldError, match="cannot be combined with a resampler"):
        pooled(make_pipeline(SMOTE(), GaussianNB()), "f1", sample_weight="slope")


def test_naming_the_default_metrics_of_presences_changes_no_score():
    data = landscape().sample(400, random_state=0)
    data["occ"] = (data["rainfall"] + data["noise"] > data["rainfall"].quantile(0.85)).astype(int)
    folds = gs.spatial_knndm_cv(data, landscape().grid, presence="occ", n_splits=3, random_state=0)
    study = {"target": "occ", "features": ["temperature"]}
    usual = gs.evaluate(GaussianNB(), data, folds, **study).summary()
    named = gs.evaluate(
        GaussianNB(), data, folds, metrics=["tss", "omission_10"], **study
    ).summary()
    assert named.loc["tss"].equals(usual.loc["tss"])
    assert 0 < named.loc["omission_10", "pooled"] < 0.5
    own = FixedThresholdClassifier(GaussianNB(), threshold=1.1)
    assert gs.evaluate(own, data, folds, **study).predictions["predicted"].max() == 0
