"""The models that users bring, alone and wrapped, against scikit-learn's `cross_validate`."""

import pickle
from functools import cache, partial

import numpy as np
import pytest
from elapid import MaxentModel
from imblearn.ensemble import BalancedRandomForestClassifier
from imblearn.pipeline import Pipeline as SamplingPipeline
from imblearn.under_sampling import RandomUnderSampler
from lightgbm import LGBMClassifier, LGBMRegressor
from sklearn import metrics
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, KFold, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from xgboost import XGBClassifier, XGBRegressor

import geosample as gs
from tests.support import FEATURES, landscape, scattered

pytestmark = pytest.mark.filterwarnings(
    "ignore:X does not have valid feature names",  # LightGBM, of its own names.
    "ignore::FutureWarning:sklearn",  # elapid, for the options it gives scikit-learn.
    "ignore:Inconsistent values. penalty",
    "ignore:::elapid",
)
FEW = {"n_estimators": 3, "n_jobs": 1, "random_state": 0}
CLASSIFIERS = {
    "logistic": LogisticRegression(max_iter=1_000),
    "xgboost": XGBClassifier(**FEW),
    "lightgbm": LGBMClassifier(verbose=-1, **FEW),
    "imblearn": BalancedRandomForestClassifier(**FEW),
}
# The elapid that installs beside the oldest scikit-learn takes no seed, so no two fits agree.
if "random_state" in MaxentModel().get_params():
    CLASSIFIERS["maxent"] = MaxentModel(feature_types=["linear"], random_state=0)


def searched(model):
    return GridSearchCV(model, {}, cv=KFold(2, shuffle=True, random_state=0))


def scaled(model):
    return Pipeline([("scale", StandardScaler(copy=False)), ("model", model)])


WRAPPERS = {
    "bare": lambda model: model,
    "pipeline": scaled,
    "search": searched,
    "search over a pipeline": lambda model: searched(scaled(model)),
    "sampler": lambda model: SamplingPipeline(
        [("sample", RandomUnderSampler(random_state=0)), *scaled(model).steps]
    ),
}
TARGETS = {
    "0/1": (0, 1),
    "boolean": (False, True),
    "text": ("pseudoabsence", "presence"),
    "1/2": (1.0, 2.0),
}


@cache
def study():
    plots = landscape().sample(240)
    plots[FEATURES] = StandardScaler().fit_transform(plots[FEATURES]) + 1
    plots["y"] = (plots["forest"] == "yes").astype(int)
    return plots, gs.spatial_block_cv(plots, n_splits=2, stratify="soil", random_state=0)


def ours(model, target="y", data=None, **options):
    plots, folds = study()
    data = plots if data is None else data
    return gs.evaluate(model, data, folds, target=target, features=FEATURES, **options)


def theirs(model, scoring, target="y", **options):
    plots, folds = study()
    found = cross_validate(
        model, plots[FEATURES], plots[target], cv=folds, scoring=scoring, **options
    )
    return found["test_score"]


def by_probability(metric):
    return lambda model, X, y: metric(y, model.predict_proba(X.copy())[:, 1])


@pytest.mark.parametrize("wrapper", WRAPPERS)
@pytest.mark.parametrize("name", CLASSIFIERS)
def test_classifiers_with_any_labels_score_as_with_0_and_1(name, wrapper):
    model, plots = WRAPPERS[wrapper](CLASSIFIERS[name]), study()[0]
    expected = {
        "roc_auc": metrics.roc_auc_score,
        "brier": metrics.brier_score_loss,
        "accuracy": lambda y, p: metrics.accuracy_score(y, p > 0.5),
        "tss": lambda y, p: metrics.balanced_accuracy_score(y, p > 0.5, adjusted=True),
    }
    scoring = {metric: by_probability(score) for metric, score in expected.items()}
    reference = cross_validate(model, plots[FEATURES], plots["y"], cv=study()[1], scoring=scoring)
    for kind, labels in TARGETS.items():
        if kind != "text" and wrapper != "bare" and name != "xgboost":
            continue  # Labels pass through wrappers unchanged, unless they are recoded.
        if kind == "text" and (name in ("imblearn", "lightgbm") or wrapper == "sampler"):
            labels = ("absence", "presence")  # Draws and rounding follow the classes' order.
        data = plots.assign(y=np.array(labels)[plots["y"]])
        result = ours(model, data=data, metrics=list(expected))
        for metric in expected:
            assert result.fold_scores[metric].to_numpy() == pytest.approx(
                reference[f"test_{metric}"], abs=1e-4
            ), kind
        assert set(result.predictions["predicted"]) <= set(labels)


@pytest.mark.parametrize("wrapper", list(WRAPPERS)[:4])
@pytest.mark.parametrize("model", [Ridge(), XGBRegressor(**FEW), LGBMRegressor(verbose=-1, **FEW)])
def test_regressors(model, wrapper):
    model = WRAPPERS[wrapper](model)
    found = ours(model, "biomass").fold_scores["r2"].to_numpy()
    assert found == pytest.approx(theirs(model, "r2", "biomass"), abs=1e-6)


@pytest.mark.filterwarnings("ignore:No row of class")
@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("others", ["soil", "one"])
def test_a_fold_that_lacks_a_class(name, others):
    data, folds = study()
    labels = data.assign(one="moss")[others].mask(folds.labels() == 1, "dune")
    table = ours(CLASSIFIERS[name], data=data.assign(y=labels)).predictions
    assert (table.loc[table["fold"] == 1, "prob_dune"] == 0).all()
    assert table.filter(like="prob_").idxmax(axis=1).str[5:].tolist() == table["predicted"].tolist()


class Strict(GaussianNB):
    def fit(self, X, y):
        if set(y) != {0, 1}:
            raise ValueError("0 and 1 only")
        return super().fit(X, y)


class Abstaining(GaussianNB):
    def predict(self, X):
        return np.where(X["slope"] > 2, -1, super().predict(X))


class Odds(GaussianNB):
    def predict_proba(self, X):
        return super().predict_proba(X) * 3


class Blank(Ridge):
    def predict(self, X):
        return np.where(X["slope"] > 2, np.nan, 1)


def test_any_model_that_takes_only_codes():
    assert ours(Strict(), "forest").fold_scores.equals(ours(GaussianNB()).fold_scores)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (Abstaining(), "returned -1, but the classes are 0, 1"),
        (Odds(), "not a probability"),
        (Blank(), "NaN"),
    ],
)
def test_invalid_predictions_raise_an_error(model, message):
    with pytest.raises(gs.FoldError, match=f"predict fold 0.*{message}"):
        ours(model)


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_scores_of_pairs_are_not_taken_for_scores_of_classes(wrapper):
    result = ours(WRAPPERS[wrapper](SVC(decision_function_shape="ovo")), "soil")
    assert list(result.summary().index) == ["accuracy"]


HINGE = metrics.make_scorer(metrics.hinge_loss, response_method="decision_function")


@pytest.mark.parametrize("target", ["forest", "soil"])
@pytest.mark.parametrize(
    ("metric", "scoring", "sign"),
    [
        (metrics.log_loss, "neg_log_loss", -1),
        (partial(metrics.log_loss, normalize=True), "neg_log_loss", -1),
        (metrics.hinge_loss, HINGE, 1),
        (HINGE, HINGE, 1),
    ],
)
def test_functions_get_what_they_ask_for(metric, scoring, sign, target):
    model = CLASSIFIERS["logistic"]
    found = ours(model, target, metrics={"own": metric}).fold_scores["own"].to_numpy()
    assert found == pytest.approx(sign * theirs(model, scoring, target))


@pytest.mark.parametrize(
    ("scorer", "can_pool"),
    [
        (lambda estimator, X, y: estimator.score(X, y), False),
        (lambda model, X, y: np.average(model.predict(X) == y, weights=X["slope"] ** 2), False),
        (lambda m, X, y: np.mean(m.predict(X[X["slope"] > 1]) == y[X["slope"] > 1]), False),
        (lambda m, X, y: np.mean(m.predict(X) == y), True),
    ],
)
@pytest.mark.parametrize("name", ["logistic", "xgboost"])
def test_scorers_get_the_model_and_its_table(name, scorer, can_pool):
    result = ours(CLASSIFIERS[name], "forest", metrics={"own": scorer, "accuracy": "accuracy"})
    assert result.fold_scores["own"].to_numpy() == pytest.approx(theirs(CLASSIFIERS[name], scorer))
    own, accuracy = result.summary()["pooled"]
    assert own == accuracy if can_pool else np.isnan(own)


@pytest.mark.parametrize(
    "wrap", [*WRAPPERS.values(), CalibratedClassifierCV, lambda m: lambda _: m]
)
def test_a_frozen_model_is_refused(wrap):
    plots = study()[0]
    with pytest.raises(ValueError, match="frozen GaussianNB"):
        ours(wrap(FrozenEstimator(GaussianNB().fit(plots[FEATURES], plots["y"]))))


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error"])
def test_weights_reach_a_pipeline_inside_a_wrapper(scoring):
    def weighted(model):
        weights = np.exp(study()[0]["slope"])
        return ours(model, "biomass", sample_weight=weights, keep_models=True)

    def plain():
        return make_pipeline(StandardScaler(with_mean=False, with_std=False), Ridge(100))

    expected = weighted(Ridge(100)).fold_scores
    assert np.allclose(weighted(TransformedTargetRegressor(plain())).fold_scores, expected)
    bare, wrapped = (
        weighted(searched(m).set_params(scoring=scoring)) for m in (Ridge(100), plain())
    )
    assert np.allclose(wrapped.fold_scores, expected)
    assert wrapped.models[0].best_score_ == pytest.approx(bare.models[0].best_score_)
    assert type(wrapped.models[0].best_estimator_) is Pipeline
    assert b"geosample" not in pickle.dumps(wrapped.models)
    with pytest.raises(gs.FoldError, match="sample_weight"):
        weighted(searched(make_pipeline(StandardScaler(), KNeighborsRegressor())))


def test_a_pipeline_subclass_keeps_its_methods_with_weights():
    class Capped(Pipeline):
        def predict(self, X):
            return super().predict(X).clip(max=0)

    result = ours(Capped(scaled(Ridge()).steps), "biomass", sample_weight=np.arange(240))
    assert result.predictions["predicted"].max() <= 0


def test_a_forest_breaks_ties_as_its_own_predict_does():
    data = scattered(60).assign(kind=np.resize(list("cab"), 60))
    model = RandomForestClassifier(2, random_state=0)
    mapped = gs.predict_map(model, data, data, target="kind", features="u", layers="prediction")
    assert (mapped.model.predict_proba(data[["u"]]).max(axis=1) == 0.5).any()
    assert mapped["prediction"].tolist() == mapped.model.predict(data[["u"]]).tolist()
