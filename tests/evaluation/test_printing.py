"""Printed results are short, start with the headline, and give each note once."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import geosample as gs
from tests.support import scattered, study_area

DATA = scattered(200).assign(
    y=lambda rows: 3 * rows["u"] + rows["v"], occ=lambda rows: (rows["y"] > 2.5).astype(int)
)
SCHEMES = {
    "random": gs.vfold_cv(DATA, n_splits=2, random_state=0),
    "blocks": gs.spatial_block_cv(DATA, n_splits=2, random_state=0),
}


@cache
def species(*metrics):
    folds = gs.spatial_knndm_cv(DATA, study_area(), presence="occ", n_splits=3, random_state=0)
    study = {"target": "occ", "features": "u", "metrics": list(metrics) or None}
    return gs.evaluate(GaussianNB(), DATA, folds, **study)


@pytest.mark.parametrize(
    ("metrics", "first"),
    [((), "Matched AUC"), (("roc_auc", "matched_auc"), "Matched AUC"), (("boyce",), "Boyce")],
)
def test_a_species_leads_with_matched_auc_instead_of_roc_auc(metrics, first):
    assert repr(species(*metrics)).splitlines()[1].startswith(first)


def test_background_is_never_presented_as_absence():
    result, n_presences = species(), DATA["occ"].sum()
    assert f"{n_presences} presences (class 1) and {200 - n_presences} background" in repr(result)
    assert "background points" in gs.methods(result)
    assert "five inner spatial folds" in gs.methods(result)
    assert result.plot_confusion not in result._pictures()
    assert result.plot_confusion().get_yticklabels()[0].get_text().startswith("background")
    assert result.plot_predictions().figure.axes[1].get_ylabel() == "Relative suitability"
    plain = gs.evaluate(GaussianNB(), DATA, SCHEMES["blocks"], target="occ", features="u")
    assert "background" not in repr(plain) + gs.methods(plain)


@pytest.mark.parametrize("metric", ["r2", "rmse", lambda y, p: np.mean(p - y)])
def test_a_comparison_names_the_best_model_under_the_spatial_scheme_first(metric):
    class Shifted(Ridge):
        def predict(self, X):
            return super().predict(X) + self.alpha - 5

    models = {"low": Shifted(1), "right": Shifted(5), "high": Shifted(9)}
    both = gs.compare(models, DATA, SCHEMES, target="y", features="u", metrics={"m": metric})
    assert both.notes[0].startswith("Best of 3 models under blocks: right,")
    assert both.notes[1].startswith("Best of 3 models under random: right,")


def test_tuning_candidates_are_summarised():
    models = {alpha: Ridge(alpha) for alpha in range(40, 0, -1)}
    both = gs.compare(models, DATA, SCHEMES, target="y", features=["u", "v"])
    lines, text = repr(both).splitlines(), gs.methods(both)
    assert "under blocks: 1," in lines[1]
    assert len(lines) < 40
    assert text.count("Ridge") == 1
    assert "40 compared settings, which varied alpha (40 values from 1 to 40)" in text
    assert len(both.summary()) == 40 * 2 * 3


def test_notes_are_not_repeated_for_each_model():
    models = {f"m{n}": GaussianNB(var_smoothing=10.0**-n) for n in range(5)}
    both = gs.compare(models, DATA, SCHEMES, target="occ", features="u", threshold="prevalence")
    for start in ("Positive class", "Distance alone", "Threshold"):
        assert sum(note.startswith(start) for note in both.notes) == 1


def test_weighted_scores_are_called_weighted():
    study = {"target": "occ", "features": "u", "metrics": "accuracy"}
    for weights in (None, 1 + DATA["occ"]):
        result = gs.evaluate(GaussianNB(), DATA, SCHEMES["blocks"], sample_weight=weights, **study)
        for text in (repr(result), gs.methods(result)):
            assert ("each row counts by its sample weight" in text) == (weights is not None)
        assert ("by weight" in result._narrative().headlines[0].meaning) == (weights is not None)


def test_models_without_a_shared_metric_each_get_a_headline():
    models = {"classifier": GaussianNB(), "regressor": Ridge()}
    both = gs.compare(models, DATA, {"blocks": SCHEMES["blocks"]}, target="occ", features="u")
    assert "classifier, blocks: ROC AUC" in repr(both)
    assert "regressor, blocks: R²" in repr(both)
    assert "Ridge()" in gs.methods(both)


def test_selection_and_importance_start_with_the_features():
    noise = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 30))).add_prefix("noise")
    data, folds = DATA.join(noise), SCHEMES["blocks"]
    result = gs.evaluate(Ridge(), data, folds, target="y", features=[*noise, "v", "u"])
    lines = repr(gs.model_importance(result)).splitlines()
    assert lines[1].startswith("Most important: u (")
    assert len(lines) <= 20
    selection = gs.select_features(Ridge(0), data, folds, target="y", features=["u", "v", "noise0"])
    assert repr(selection).splitlines()[1].startswith("Selected ")
    assert "of 3 features: u" in selection.notes[0]
