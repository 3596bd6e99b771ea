import pickle
from functools import cache

import geopandas as gpd
import joblib
import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, cross_val_predict, cross_validate
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import geosample as gs
from tests.support import FEATURES, landscape, scattered, splits

LOGISTIC = make_pipeline(StandardScaler(), LogisticRegression())


@cache
def sample():
    return landscape().sample(400).assign(wooded=lambda d: (d["forest"] == "yes").astype(int))


@pytest.fixture
def plots():
    return sample().copy()


@pytest.fixture(scope="module")
def folds():
    return gs.spatial_block_cv(sample(), n_splits=4, stratify="soil", random_state=0)


BINARY = {
    "roc_auc": "roc_auc",
    "accuracy": "accuracy",
    "brier": "neg_brier_score",
    "log_loss": "neg_log_loss",
    "precision": "precision",
    "sensitivity": "recall",
    "f1": "f1",
    "balanced_accuracy": "balanced_accuracy",
    "specificity": metrics.make_scorer(metrics.recall_score, pos_label=0),
    "tss": metrics.make_scorer(metrics.balanced_accuracy_score, adjusted=True),
    "kappa": metrics.make_scorer(metrics.cohen_kappa_score),
    "average_precision": "average_precision",
}
MULTICLASS = {
    "roc_auc": "roc_auc_ovr",
    "f1": "f1_macro",
    "log_loss": "neg_log_loss",
    "f1_weighted": "f1_weighted",
}
REGRESSION = {
    "r2": "r2",
    "rmse": "neg_root_mean_squared_error",
    "mae": "neg_mean_absolute_error",
    "neg_median_absolute_error": "neg_median_absolute_error",
}


@pytest.mark.parametrize(
    ("model", "target", "their_target", "scoring"),
    [
        (LOGISTIC, "forest", "wooded", BINARY),
        (DecisionTreeClassifier(max_depth=2, random_state=0), "wooded", "wooded", BINARY),
        (make_pipeline(StandardScaler(), SVC()), "forest", "forest", {"roc_auc": "roc_auc"}),
        (LOGISTIC, "soil", "soil", MULTICLASS),
        (Ridge(), "biomass", "biomass", REGRESSION),
    ],
)
def test_fold_scores_equal_scikit_learn(plots, folds, model, target, their_target, scoring):
    result = gs.evaluate(
        model, plots, folds, target=target, features=FEATURES, metrics=list(scoring)
    )
    theirs = cross_validate(model, plots[FEATURES], plots[their_target], cv=folds, scoring=scoring)
    for name, scorer in scoring.items():
        sign = -1 if str(scorer).startswith("neg_") and name != scorer else 1
        assert result.scores[name].to_numpy() == pytest.approx(sign * theirs[f"test_{name}"])
    predicted = result.predictions["predicted"].loc[plots.index]
    assert predicted.tolist() == pytest.approx(
        cross_val_predict(model, plots[FEATURES], plots[target], cv=folds).tolist()
    )


def test_functions_scorers_and_pos_label(plots, folds):
    named = {
        "theirs": metrics.roc_auc_score,
        "roc_auc": "roc_auc",
        "scorer": metrics.make_scorer(metrics.recall_score, pos_label="no"),
        "recall": "recall",
        "function": metrics.recall_score,
        "mine": lambda observed, predicted: np.mean(predicted[observed == "no"] == "no"),
    }
    result = gs.evaluate(
        LOGISTIC, plots, folds, target="forest", features=FEATURES, metrics=named, pos_label="no"
    )
    scores, table = result.scores, result.predictions
    assert scores["theirs"].to_numpy() == pytest.approx(scores["roc_auc"].to_numpy())
    assert scores["scorer"].tolist() == scores["recall"].tolist() == scores["mine"].tolist()
    assert scores["function"].equals(scores["recall"])
    assert table["residual"].equals((table["observed"] == "no") - table["prob_no"])


def test_weights_reach_the_fit_and_the_metrics(plots, folds):
    result = gs.evaluate(
        LOGISTIC, plots, folds, target="wooded", features=FEATURES, sample_weight="slope"
    )
    train, test = plots.iloc[folds[0].train], plots.iloc[folds[0].test]
    model = make_pipeline(StandardScaler(), LogisticRegression())
    model.fit(train[FEATURES], train["wooded"], logisticregression__sample_weight=train["slope"])
    chance = model.predict_proba(test[FEATURES])[:, 1]
    assert result.scores["roc_auc"][0] == pytest.approx(
        metrics.roc_auc_score(test["wooded"], chance, sample_weight=test["slope"])
    )


def test_nested_tuning_sees_only_training_rows(plots, folds):
    seen = []

    def tuned(train):
        seen.append(train.index.tolist())
        return GridSearchCV(
            Ridge(), {"alpha": [1, 1e9]}, cv=gs.spatial_block_cv(train, n_splits=3, random_state=0)
        )

    result = gs.evaluate(tuned, plots, folds, target="biomass", features=FEATURES, keep_models=True)
    assert seen == [fold.analysis.index.tolist() for fold in folds]
    assert [model.best_params_["alpha"] for model in result.models] == [1] * 4


def test_no_geometry_or_target_reaches_the_model(plots, folds):
    data = plots[["biomass", "rainfall", "geometry"]].assign(
        other=plots.buffer(1), lost=list(plots.geometry)
    )
    result = gs.evaluate(Ridge(), data, folds, target="biomass", keep_models=True)
    assert list(result.models[0].feature_names_in_) == ["rainfall"]


def test_leave_one_out_auc_is_undefined_but_pooled(plots):
    few = plots[::8]
    result = gs.evaluate(
        GaussianNB(), few, gs.vfold_cv(few, n_splits=None), target="wooded", features=FEATURES
    )
    row = result.summary().loc["roc_auc"]
    assert np.isnan(row["mean"])
    assert row["n"] == 0
    assert row["pooled"] == pytest.approx(
        metrics.roc_auc_score(few["wooded"], result.predictions["prob_1"]), abs=0.03
    )
    assert result.plot_scores("roc_auc").collections[0].get_hatch() == "////"


def test_a_class_in_one_fold_only_stays_aligned(plots, folds):
    plots.iloc[folds[1].test[:5], plots.columns.get_loc("forest")] = "burnt"
    with pytest.warns(UserWarning, match="No row of class 'burnt'.*fold 1") as caught:
        result = gs.evaluate(LOGISTIC, plots, folds, target="forest", features=FEATURES)
    assert len(caught) == repr(result).count("No row of class") == 1
    table = result.predictions
    assert (table.loc[table["fold"] == 1, "prob_burnt"] == 0).all()
    assert table.filter(like="prob_").idxmax(axis=1).str[5:].tolist() == table["predicted"].tolist()
    with pytest.raises(gs.FoldError, match=r"predict fold 1.*unknown categories"):
        gs.evaluate(
            make_pipeline(OneHotEncoder(), Ridge()),
            plots,
            folds,
            target="biomass",
            features=["forest"],
        )


def test_pooling_counts_each_row_equally(plots):
    folds = gs.spatial_block_cv(plots, radius="15 km", n_repeats=2, random_state=0)
    named = {"mae": "mae", "mine": lambda a, b: np.abs(a - b).mean()}
    result = gs.evaluate(Ridge(), plots, folds, target="biomass", features=FEATURES, metrics=named)
    table = result.predictions
    assert len(table) == sum(len(fold.test) for fold in folds)
    by_row = table["residual"].abs().groupby(level=0).mean()
    assert result.summary()["pooled"]["mae"] == pytest.approx(by_row.mean())
    assert result.summary()["pooled"]["mine"] == pytest.approx(by_row.mean(), rel=0.005)
    assert result.scores_by("soil")["mae"].to_dict() == pytest.approx(
        by_row.groupby(plots["soil"]).mean().to_dict()
    )
    assert (
        result.scores_by("block")["n"].tolist()
        == folds.blocks.query("repeat == 0")["n_rows"].tolist()
    )


def test_thresholds_equal_brute_force(plots, folds):
    model = DecisionTreeClassifier(min_samples_leaf=4, random_state=0)
    result = gs.evaluate(model, plots, folds, target="wooded", features=FEATURES)
    for row in result.thresholds()[::15].itertuples():
        own = result.predictions.query("fold == @row.fold")
        called, hit = own["prob_1"] >= row.threshold, own["observed"] == 1
        expected = called[hit].mean(), 1 - called[~hit].mean(), hit[called].mean()
        assert (row.sensitivity, row.specificity, row.precision) == pytest.approx(
            expected, nan_ok=True
        )


@pytest.mark.slow
def test_parallel_pickled_and_stored_results_are_the_same(plots, folds):
    options = {"target": "forest", "features": FEATURES}
    result = gs.evaluate(LOGISTIC, plots, folds, **options)
    assert gs.evaluate(LOGISTIC, plots, folds, n_jobs=2, **options).predictions.equals(
        result.predictions
    )
    assert pickle.loads(pickle.dumps(result)).summary().equals(result.summary())
    folds.to_file("r.gpkg")
    result.to_file("r.gpkg")
    stored = gpd.read_file("r.gpkg", layer="predictions").set_index("index")
    assert stored["prob_yes"].equals(result.predictions["prob_yes"])
    assert gpd.read_file("r.gpkg", layer="scores")["roc_auc"].equals(result.scores["roc_auc"])
    assert splits(gs.read_folds("r.gpkg")) == splits(folds)


def test_progress(plots, folds, capsys):
    for progress in ("auto", True):
        gs.evaluate(Ridge(), plots, folds, target="biomass", features=FEATURES, progress=progress)
        assert ("fit" in capsys.readouterr().err) == (progress is True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"features": ["rainfall", "biomass"]}, "includes the target"),
        ({"features": ["geometry"]}, "is a geometry column"),
        ({"features": ["rainfal"]}, "Did you mean 'rainfall'"),
        ({"features": ["soil"]}, "failed to fit fold 0"),
        ({"target": pd.Series([np.nan] * 400)}, "target is missing or infinite in 400 rows"),
        ({"target": np.ones(400), "features": None}, "name the features"),
        ({"metrics": ["roc_auc"]}, "needs a classifier"),
        ({"metrics": ["aucc"]}, "Unknown metric"),
        ({"pos_label": 1}, "pos_label can"),
        ({"sample_weight": "noise"}, "zero or more"),
    ],
)
def test_refusals(plots, folds, options, message):
    with pytest.raises(ValueError, match=message):
        gs.evaluate(Ridge(), plots, folds, **{"target": "biomass", "features": FEATURES, **options})


def test_gaps_equal_their_definition(plots, folds):
    schemes = {"random": gs.vfold_cv(plots, random_state=0), "blocks": folds}
    features = {"few": ["rainfall"], "all": FEATURES}
    comparison = gs.compare(
        dict.fromkeys(features, LOGISTIC), plots, schemes, target="wooded", features=features
    )
    random, blocks = comparison["few", "random"], comparison["few", "blocks"]
    assert blocks.scores.equals(
        gs.evaluate(LOGISTIC, plots, folds, target="wooded", features=["rainfall"]).scores
    )
    tests = [random.predictions.loc[fold.assessment.index] for fold in folds]
    paired = np.mean([metrics.roc_auc_score(test["observed"], test["prob_1"]) for test in tests])
    mean = comparison.summary().loc[("few", "blocks"), "mean"]["roc_auc"]
    expected = [random.scores["roc_auc"].mean() - mean, paired - mean]
    assert comparison.gaps("random").loc["few", "blocks", "roc_auc"].tolist() == pytest.approx(
        expected
    )


def test_leave_one_out_is_compared_on_pooled_scores(plots):
    few = plots[::8]
    schemes = {"random": gs.vfold_cv(few, random_state=0), "each": gs.vfold_cv(few, n_splits=None)}
    comparison = gs.compare({"m": Ridge()}, few, schemes, target="biomass", features=FEATURES)
    true = [np.sqrt(np.mean(comparison["m", s].predictions["residual"] ** 2)) for s in schemes]
    assert comparison["m", "each"].summary()["mean"]["rmse"] == pytest.approx(true[1])
    assert comparison.gaps("random").loc["m", "each", "rmse"].tolist() == pytest.approx(
        [true[0] - true[1]] * 2
    )
    assert [
        dots.get_offsets()[0, 0] for dots in comparison.plot("rmse").collections[1::2]
    ] == pytest.approx(true)


def test_repeats_do_not_shrink_the_standard_error(plots):
    folds = gs.spatial_block_cv(plots, n_splits=4, n_repeats=6, random_state=0)
    result = gs.evaluate(Ridge(), plots, folds, target="biomass", features=FEATURES)
    assert result.summary()["std_err"]["mae"] == pytest.approx(result.scores["mae"].std() / 2)


def test_scores_beside_other_folds_in_one_file_warn(plots, folds):
    gs.vfold_cv(plots).to_file("r.gpkg")
    with pytest.warns(UserWarning, match="different splits"):
        gs.evaluate(Ridge(), plots, folds, target="biomass", features=FEATURES).to_file("r.gpkg")


@pytest.mark.parametrize("buffer", [None, "8 km"])
@pytest.mark.parametrize("strategy", ["prior", "uniform"])
@pytest.mark.parametrize("target", ["kind", "year"])
def test_no_skill_under_leave_one_out_scores_a_half(buffer, strategy, target):
    data = scattered(24)
    folds = gs.spatial_buffer_vfold_cv(data, buffer=buffer, n_splits=None)
    result = gs.evaluate(
        DummyClassifier(strategy=strategy), data, folds, target=target, features="u"
    )
    assert result.summary()["pooled"]["roc_auc"] == pytest.approx(0.5)


@pytest.mark.parametrize(
    "model",
    [
        LogisticRegression(C=0.01),
        LogisticRegression(C=0.01, class_weight="balanced"),
        RidgeClassifier(100),
        DecisionTreeClassifier(random_state=0),
    ],
)
@pytest.mark.slow
def test_noise_under_leave_one_out_averages_near_a_half(model):
    found = []
    for data in (scattered(16, seed=seed) for seed in range(8)):
        folds = gs.vfold_cv(data, n_splits=None)
        result = gs.evaluate(model, data, folds, target="kind", features=["u", "v"])
        found.append(result.summary()["pooled"]["roc_auc"])
    assert np.mean(found) == pytest.approx(0.5, abs=0.1)


def test_the_best_threshold_for_a_rare_class_is_exact():
    data = scattered(3_000).assign(rare=lambda d: d["u"] + 2 * d["v"] > 5.3)
    result = gs.evaluate(
        LOGISTIC,
        data,
        gs.spatial_holdout(data, test_size=0.5, random_state=0),
        target="rare",
        features="u",
    )
    false, true, _ = metrics.roc_curve(*(result.predictions[c] for c in ("observed", "prob_True")))
    assert result.thresholds()["tss"].max() == pytest.approx((true - false).max())


@pytest.mark.parametrize(
    ("present", "absent"),
    [
        ("presence", "pseudoabsence"),
        ("Present", "Pseudo-absence"),
        ("forest", "non-forest"),
        ("Forest", "NonForest"),
        ("burned", "unburned"),
        ("flooded", "not flooded"),
        ("Acacia", "background"),
        ("wet", "dry"),
        ("nomad", "lion"),
        ("Yes", "no"),
        (True, False),
        (2, 1),
    ],
)
def test_the_presence_is_the_positive_class_and_is_named(plots, folds, present, absent):
    plots["seen"] = np.where(plots["wooded"], present, absent)
    found, coded = (
        gs.evaluate(GaussianNB(), plots, folds, target=name, features=FEATURES, metrics="recall")
        for name in ("seen", "wooded")
    )
    assert found.fold_scores.equals(coded.fold_scores)
    assert f"Positive class: {present}" in repr(found)
    assert set(found.thresholds()["label"]) == {found.pos_label} == {present}


def test_plots_name_the_positive_class(plots, folds):
    result = gs.evaluate(LOGISTIC, plots, folds, target="forest", features=FEATURES, metrics="f1")
    for draw in (result.plot_roc, result.plot_thresholds, result.plot_scores):
        assert "for yes" in draw().get_title()


def test_scores_by_the_target_and_a_target_of_one_class_are_refused(plots, folds):
    result = gs.evaluate(LOGISTIC, plots, folds, target="forest", features=FEATURES)
    for groups in ("forest", "wooded", plots["forest"].to_numpy()):
        with pytest.raises(ValueError, match="per-class scores"):
            result.scores_by(groups)
    with pytest.raises(ValueError, match="only one class"):
        gs.evaluate(GaussianNB(), plots.assign(forest=1), folds, target="forest", features=FEATURES)


def test_arrow_dtypes_act_as_numpy_ones():
    data = scattered().assign(
        big=lambda d: d["u"] > 0, day=lambda d: pd.to_datetime(d["year"].astype(str))
    )
    arrow = data.assign(**data.drop(columns="geometry").convert_dtypes(dtype_backend="pyarrow"))

    def study(rows):
        folds = gs.spatial_leave_location_out_cv(
            rows, "group", time="day", n_splits=2, random_state=0
        )
        result = gs.evaluate(LOGISTIC, rows, folds, target="big", features=["v", "year"])
        return [
            splits(gs.Folds.from_labels(rows, "big")),
            *(
                splits(gs.vfold_cv(rows, stratify=c, random_state=0))
                for c in ("kind", "u", "year", "day")
            ),
            result.predictions.to_dict(),
            gs.permutation_importance(result, random_state=0).table.to_dict(),
            gs.area_of_applicability(
                rows, rows, folds, features=["u", "kind", "big", "day"]
            ).threshold,
            gs.morans_i(rows).table["I"].to_dict(),
        ]

    assert study(arrow) == study(data)


def test_the_multiprocessing_backend(plots, folds):
    options = {"target": "biomass", "features": FEATURES}
    with joblib.parallel_config(backend="multiprocessing"):
        found = gs.evaluate(Ridge(), plots, folds, n_jobs=2, **options)
    assert found.summary().equals(gs.evaluate(Ridge(), plots, folds, **options).summary())
