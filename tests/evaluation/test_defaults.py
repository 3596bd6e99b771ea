"""The headline score, and calls that must be right, or refused, without any option."""

import re

import numpy as np
import pandas as pd
import pytest
from imblearn.over_sampling import RandomOverSampler
from imblearn.pipeline import make_pipeline as with_sampler
from sklearn import metrics
from sklearn.ensemble import AdaBoostClassifier
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import geosample as gs
from geosample.core.result import number
from geosample.models.learner import Learner
from geosample.models.selected_rows import selection_warning
from tests.reporting.pages import first_screen, text_of, written
from tests.support import scattered, study_area


def sample(n=200, seed=0):
    data, rng = scattered(n, seed=seed), np.random.default_rng(seed + 1_000)
    data["y"] = data["u"] + rng.normal(size=n)
    return data.assign(hit=np.where(data["y"] > 0.5, "yes", "no"), w=rng.uniform(0.1, 3, n))


DATA = sample()
FOLDS = gs.spatial_block_cv(DATA, n_splits=3, random_state=0)
STUDY = {"target": "hit", "features": ["u", "v"]}


def first_model(model, data=DATA, **options):
    """The model of the first fold, without fitting the others."""
    fold = gs.Folds.from_splits(DATA, [next(FOLDS.split())])
    return gs.evaluate(model, data, fold, keep_models=True, **STUDY | options).models[0]


def evaluated(model, data=DATA, **options):
    return gs.evaluate(model, data, FOLDS, **STUDY | options)


@pytest.mark.parametrize(
    ("model", "options"), [(Ridge(), {"target": "y"}), (LogisticRegression(), {})]
)
def test_the_pooled_score_leads_with_the_interval_of_intervals(model, options):
    result = evaluated(model, **options)
    line = "{} (90% interval {} to {}), pooled over 3 block folds".format(
        *(number(value, 3) for value in result.intervals().iloc[0])
    )
    assert repr(result).splitlines()[1].endswith(line)
    assert result.summary().columns[0] == "pooled"
    screen = text_of(first_screen(written(result)))
    assert all(part in screen for part in line.split(", "))


def test_a_headline_needs_no_projected_crs():
    data = DATA.to_crs(4326)
    result = gs.evaluate(Ridge(), data, gs.vfold_cv(data), target="y", features="u")
    assert re.fullmatch(r"R² [\d.]+, pooled over 10 random folds", result.notes[0])


def presences(n):
    data = DATA.assign(occ=(DATA["y"].rank(ascending=False) <= n).astype(int))
    folds = gs.spatial_knndm_cv(data, study_area(), presence="occ", n_splits=4, random_state=0)
    return data, folds


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_folds_of_presences_bring_their_own_metrics(class_weight):
    model = LogisticRegression(class_weight=class_weight)
    result = gs.evaluate(model, *presences(25), target="occ", features="u")
    assert result.metrics == ["roc_auc", "matched_auc", "boyce", "tss"]
    assert result.notes[0].startswith("Matched AUC")
    assert result.summary().loc["tss", "pooled"] > 0.4
    assert "by max_tss on each fold's training rows" in repr(result)
    assert gs.evaluate(Ridge(), *presences(25), target="y", features="u").metrics[0] == "r2"


def test_evaluate_selection_and_maps_share_the_default_threshold_of_presences():
    (data, folds), study = presences(25), {"target": "occ", "features": ["u"]}
    default, named = (
        gs.evaluate(LogisticRegression(), data, folds, metrics="tss", threshold=rule, **study)
        for rule in (None, "max_tss")
    )
    assert default.predictions.equals(named.predictions)
    selection = gs.select_features(LogisticRegression(), data, folds, metric="tss", **study)
    assert selection.score == pytest.approx(named.summary()["mean"].item())
    default, named = (
        gs.predict_map(
            LogisticRegression(), data, data, presence="occ", layers=["prediction"], **study, **rule
        )
        for rule in ({}, {"threshold": "max_tss"})
    )
    assert default.threshold == named.threshold


def test_no_threshold_is_learned_for_metrics_that_do_not_use_it():
    fits, (data, folds) = [], presences(25)

    def model(train):
        fits.append(len(train))
        return LogisticRegression()

    result = gs.evaluate(model, data, folds, target="occ", features="u", metrics="boyce")
    assert len(fits) == len(folds)
    assert "a tenth of the background" in gs.methods(result)


@pytest.mark.parametrize(("n", "reason"), [(9, "fewer than 10 presences"), (12, "fewer than 5")])
def test_too_few_presences_leave_boyce_and_matched_auc_undefined(n, reason):
    result = gs.evaluate(LogisticRegression(), *presences(n), target="occ", features="u")
    names, per_fold = ["boyce", "matched_auc"], result.predictions.groupby("fold")["observed"].sum()
    assert result.fold_scores.loc[per_fold < 5, names].isna().all(axis=None)
    assert (result.summary().loc[names, "pooled"].isna() == (n < 10)).all()
    assert reason in repr(result)


def test_an_arguments_name_never_silently_changes_a_score():
    named = {
        "y_score": lambda y_true, y_score: metrics.roc_auc_score(y_true, y_score),
        "p": lambda y_true, p: metrics.roc_auc_score(y_true, p),
        "y_pred": lambda y_true, y_pred: metrics.roc_auc_score(y_true, y_pred),
        "roc_auc": "roc_auc",
        "equal": lambda a, b: (a == b).mean(),
        "accuracy": "accuracy",
    }
    found = evaluated(LogisticRegression(), metrics=named).summary()
    np.testing.assert_allclose(found, found.loc[["roc_auc"] * 4 + ["accuracy"] * 2])
    for unclear in (lambda y, p: np.mean((y - p) ** 2), lambda y, y_score: (y == y_score).mean()):
        with pytest.raises(ValueError, match="make_scorer"):
            evaluated(LogisticRegression(), metrics=unclear)


def test_a_selected_model_is_refused_on_the_rows_that_chose_its_features():
    def select(rows, model=None):
        folds = gs.vfold_cv(rows, n_splits=2, random_state=0)
        return gs.select_features(model or LogisticRegression(), rows, folds, **STUDY).model

    model, other = select(DATA), sample(seed=1)
    disguised = [
        (model, DATA),
        (model, DATA.sample(90, random_state=0).to_crs(3035)),
        (model, pd.concat([DATA, other])),
        (lambda train: model, DATA),
        (select(DATA, lambda train: LogisticRegression()), DATA),
        (GridSearchCV(model, {"model__C": [1]}, cv=2), DATA),
    ]
    for given, rows in disguised:
        with pytest.raises(ValueError, match=r"gs\.evaluate\(lambda train"):
            gs.evaluate(given, rows, gs.vfold_cv(rows, n_splits=2, random_state=0), **STUDY)
    twins = pd.concat([DATA, DATA])
    for given, rows in [(model, other), (select, DATA), (select, twins)]:
        gs.evaluate(given, rows, gs.vfold_cv(rows, n_splits=2, random_state=0), **STUDY)
    for given, rows, is_warned in [(model, DATA, 1), (model, other, 0), (select, DATA, 0)]:
        xy = rows.get_coordinates().to_numpy()
        assert bool(selection_warning(Learner(given, rows, **STUDY), xy)) == is_warned


def booster():
    return XGBClassifier(n_estimators=3, n_jobs=1)


@pytest.mark.parametrize("strategy", [{1: 500}, lambda y: {int(min(y)): 500}])
def test_a_sampler_before_xgboost_reads_the_users_classes(strategy):
    data = DATA.assign(hit=1 + np.arange(len(DATA)) % 3)
    model = with_sampler(RandomOverSampler(sampling_strategy=strategy, random_state=0), booster())
    assert (evaluated(model, data).predictions["predicted"] == 1).mean() > 0.6


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("piped", [False, True])
@pytest.mark.parametrize("label", ["yes", "no", 1])
def test_a_search_over_xgboost_scores_the_class_that_it_names(label, piped, weights):
    def search(pos_label):
        scoring = metrics.make_scorer(metrics.f1_score, pos_label=pos_label)
        model = make_pipeline(StandardScaler(), booster()) if piped else booster()
        grid = {"xgbclassifier__" * piped + "max_depth": [1, 3]}
        return GridSearchCV(model, grid, scoring=scoring, cv=2)

    coded = DATA.assign(hit=DATA["hit"].eq("yes") * 1)
    found = first_model(search(label), sample_weight=weights)
    expected = first_model(search(int(label != "no")), coded, sample_weight=weights)
    assert found.best_score_ == pytest.approx(expected.best_score_)


def test_weights_reach_adaboost_and_the_scores_of_a_search_over_its_pipeline():
    model = make_pipeline(StandardScaler(), AdaBoostClassifier(random_state=0))
    search = GridSearchCV(model, {"adaboostclassifier__n_estimators": [4]}, cv=2)
    found = first_model(search, sample_weight="w")
    rows, scores = DATA.iloc[FOLDS[0].train], []
    for parts in StratifiedKFold(2).split(rows, rows["hit"]):
        train, test = ((r[["u", "v"]], r["hit"], r["w"]) for r in map(rows.take, parts))
        scores.append(AdaBoostClassifier(n_estimators=4, random_state=0).fit(*train).score(*test))
    assert found.best_score_ == pytest.approx(np.mean(scores))


def test_catboost_with_lists_and_dicts_among_its_options():
    catboost = pytest.importorskip("catboost")
    options = {"iterations": 3, "verbose": 0, "thread_count": 1, "allow_writing_files": False}
    options |= {"cat_features": ["kind"], "class_weights": {"yes": 2, "no": 1}}
    model, columns = catboost.CatBoostClassifier(**options), ["u", "kind"]
    train, test = DATA.iloc[FOLDS[0].train], DATA.iloc[FOLDS[0].test]
    expected = model.fit(train[columns], train["hit"]).predict_proba(test[columns])
    found = evaluated(model, features=columns).predictions.query("fold == 0")
    np.testing.assert_allclose(found["prob_yes"], expected[:, list(model.classes_).index("yes")])
    search = GridSearchCV(make_pipeline(model), {"catboostclassifier__depth": [2]}, cv=2)
    evaluated(search, features=columns, sample_weight="w")
    study = {"target": "hit", "features": columns, "min_features": 1}
    assert "u" in gs.select_features(model, DATA, FOLDS, **study).features


def test_the_block_bootstrap_shows_progress(capsys):
    gs.block_bootstrap(DATA, len, n_resamples=9, cellsize="50 km", progress=True)
    assert "resample" in capsys.readouterr().err
    gs.block_bootstrap(DATA, len, n_resamples=9, cellsize="50 km")
    assert not capsys.readouterr().err
