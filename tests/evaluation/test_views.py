"""What an evaluation shows: its notes, class tables, grids and responses."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.compose import make_column_transformer
from sklearn.inspection import partial_dependence
from sklearn.linear_model import Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import geosample as gs
from tests.support import FEATURES, landscape


@pytest.fixture
def plots():
    plots = landscape().sample(300)
    rare = plots["biomass"].rank() > 270
    return plots.assign(rare=rare.astype(int), weight=np.arange(300) % 3 + 1.0)


@pytest.fixture
def folds(plots):
    return gs.spatial_block_cv(plots, n_splits=3, buffer="5 km", random_state=0)


def evaluated(plots, folds, target, model=None, **options):
    model = model or (Ridge() if target == "biomass" else GaussianNB())
    return gs.evaluate(model, plots, folds, target=target, **{"features": FEATURES, **options})


def null_aucs(result):
    return [float(n) for n in re.findall(r"(0\.\d+) (?:mean|pooled)", "\n".join(result.notes))]


@pytest.mark.parametrize("weights", [None, "weight"])
def test_the_note_on_distance_agrees_with_the_metric(plots, weights):
    folds = gs.spatial_block_cv(plots, n_splits=3, radius="4 km", buffer="5 km", random_state=0)
    table = evaluated(plots, folds, "forest", metrics="null_auc", sample_weight=weights).summary()
    shown = null_aucs(evaluated(plots, folds, "forest", sample_weight=weights))
    assert shown == pytest.approx(table.loc["null_auc", ["mean", "pooled"]].tolist(), abs=5e-4)


def test_a_comparison_names_the_runs_of_each_note(plots, folds):
    schemes = {"random": gs.vfold_cv(plots, n_splits=3, random_state=0), "blocks": folds}
    models = {"usual": GaussianNB(), "low": FixedThresholdClassifier(GaussianNB(), threshold=0.1)}
    both = gs.compare(models, plots, schemes, target="rare", features=FEATURES)
    expected = [gs.fold_sorting_bias(f, "rare")["null_auc"].mean() for f in schemes.values()]
    assert null_aucs(both)[::2] == pytest.approx(expected, abs=5e-4)
    assert "Class 1 is 10% of the test rows; always predicting 0 has accuracy 0.900" in both.notes
    assert "Threshold for 'accuracy': 0.5 (usual)" in both.notes
    assert "Threshold for 'accuracy': the model's own (low)" in both.notes
    assert "each model's threshold" in both.plot("accuracy").get_xlabel()
    assert "at threshold 0.5" in both["usual", "blocks"].plot_scores("accuracy").get_title()


def test_a_repr_works_without_a_valid_crs(plots):
    for crs in (None, 4326):
        data = plots.set_crs(crs, allow_override=True)
        result = evaluated(data, gs.vfold_cv(data, n_splits=3, random_state=0), "forest")
        assert "istance alone" in repr(result)


@pytest.mark.parametrize("weights", [None, "weight"])
def test_class_tables_match_scikit_learn(plots, weights):
    folds = gs.vfold_cv(plots, n_splits=3, n_repeats=2, random_state=0)
    result = evaluated(plots, folds, "soil", sample_weight=weights)
    rows = result.predictions
    pair = rows["observed"], rows["predicted"]
    each = (np.ones(600) if weights is None else plots["weight"].to_numpy()[rows["row"]]) / 2
    expected = metrics.confusion_matrix(*pair, sample_weight=each)
    np.testing.assert_allclose(result.confusion_matrix(), expected)
    expected = metrics.precision_recall_fscore_support(*pair, sample_weight=each)
    columns = ["users_accuracy", "producers_accuracy", "f1", "n"]
    np.testing.assert_allclose(result.class_report()[columns].T, expected)


def test_a_class_that_a_fold_could_not_learn_is_named(plots, folds):
    plots["soil"] = plots["soil"].astype(str)
    plots.loc[plots.index[folds[0].test[:2]], "soil"] = "bog"
    with pytest.warns(UserWarning, match="bog"):
        result = evaluated(plots, folds, "soil", GaussianNB(var_smoothing=0.1))
    lacking = sum("bog" not in set(plots["soil"].iloc[fold.train]) for fold in folds)
    assert result.class_report().query("unlearned_folds > 0")["unlearned_folds"].to_dict() == {
        "bog": lacking
    }
    assert result.plot_confusion().get_yticklabels()[0].get_text() == "bog* (0%)"
    with pytest.raises(ValueError, match="class_report"):
        result.scores_by("soil")
    with pytest.raises(ValueError, match="regressor"):
        evaluated(plots, folds, "biomass").confusion_matrix()


@pytest.mark.parametrize("size", ["50 km", 50_000, np.float64(5e4)])
def test_scores_on_a_grid(plots, size):
    result = evaluated(plots, gs.vfold_cv(plots, n_splits=3, random_state=0), "biomass")
    rows, cells = result.predictions, result.scores_by(size)
    inside = [rows[rows.translate(0.01, 0.01).within(cell)] for cell in cells.geometry]
    assert cells["n"].tolist() == list(map(len, inside))
    np.testing.assert_allclose(cells["mae"], [r["residual"].abs().mean() for r in inside])
    np.testing.assert_allclose(cells.area, 50_000**2)
    assert "by cell of 50 km" in result.plot_scores("mae", by=size).get_title()
    assert "not the local one" in result.plot_scores().get_title()
    for bad in ("5 parsecs", 0, "-3 km"):
        with pytest.raises(ValueError, match="above zero"):
            result.scores_by(bad)


def test_auc_maps_count_the_rarer_class(plots):
    folds = gs.spatial_clustering_cv(plots, n_splits=3, n_repeats=2, random_state=0)
    ax = evaluated(plots, folds, "forest").plot_scores(repeat=1)
    shown = {
        int(text.get_text().split("(")[1][:-1]) for text in ax.texts if "\n" in text.get_text()
    }
    assert shown == {plots["forest"].iloc[folds[f].test].value_counts().min() for f in (3, 4, 5)}


@pytest.mark.parametrize("target", ["biomass", "forest"])
def test_responses_match_scikit_learn(plots, folds, target):
    result = evaluated(plots, folds, target, keep_models=True)
    x, y = evaluated(plots, folds, target).plot_response("rainfall").lines[1].get_data()
    X = plots[FEATURES].iloc[folds[1].train]
    known = (x >= X["rainfall"].min()) & (x <= X["rainfall"].max())
    expected = partial_dependence(
        result.models[1], X, ["rainfall"], custom_values={"rainfall": x[known]}
    )
    np.testing.assert_allclose(y[known], expected["average"][0])
    assert np.isnan(y[~known]).all()


@pytest.mark.parametrize("dtype", [object, "category", "string"])
def test_the_response_to_a_category(plots, folds, dtype):
    plots["soil"] = plots["soil"].astype(dtype)
    model = make_pipeline(make_column_transformer((OneHotEncoder(), ["soil"])), Ridge(1e-9))
    result = evaluated(plots, folds, "biomass", model, features=["soil"])
    expected = plots.iloc[folds[0].train].groupby("soil", observed=True)["biomass"].mean()
    ax = result.plot_response("soil")
    found = pd.Series(ax.lines[0].get_ydata(), [t.get_text() for t in ax.get_xticklabels()])
    assert found.to_dict() == pytest.approx(expected.to_dict(), rel=1e-4)
    with pytest.raises(ValueError, match="feature must be one of"):
        result.plot_response("slope")


def test_intervals_and_profiles_are_of_the_pooled_scores(plots, folds):
    features = {"all": FEATURES, "noise": ["noise"]}
    models = dict.fromkeys(features, Ridge())
    both = gs.compare(models, plots, {"blocks": folds}, target="biomass", features=features)
    result, pooled = both["all", "blocks"], both.summary()["pooled"]
    np.testing.assert_allclose(result.intervals(0.8, n_resamples=50)["estimate"], pooled["all"])
    found = both.differences("noise", n_resamples=50)
    np.testing.assert_allclose(found["estimate"], pooled["all"] - pooled["noise"])
    assert result.scores_by_distance(1)["rmse"][0] == pytest.approx(pooled["all"].iloc[1])
    assert result.scores_by_scale("1 m")["rmse"][0] == pytest.approx(pooled["all"].iloc[1])
