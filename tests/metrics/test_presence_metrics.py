from itertools import groupby

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.stats import percentileofscore, spearmanr
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import roc_auc_score
from sklearn.naive_bayes import GaussianNB

import geosample as gs
from geosample.evaluation.evaluation import run_of
from geosample.metrics.presence_metrics import boyce, boyce_index
from geosample.models.outcomes import Outcomes
from tests.support import FEATURES, distance_table, landscape, scattered

NAMES = ["null_auc", "matched_auc", "omission_10", "auc_diff", "boyce", "boyce_equal_width"]


def slow_boyce(presences, background):
    low, high = min(*presences, *background), max(*presences, *background)
    width, ratios = (high - low) / 10, []
    for start in np.linspace(low, high - width, 101):
        p, e = (
            np.mean([start - 1e-12 <= score <= start + width + 1e-12 for score in scores])
            for scores in (presences, background)
        )
        if p or e:
            ratios.append(round(p / e, 10) if e else 1e300)
    ratios = [ratio for ratio, _ in groupby(ratios)]
    return spearmanr(ratios, range(len(ratios)))[0] if len(ratios) > 1 else np.nan


def as_percentiles(presences, background):
    return [percentileofscore(background, each, "mean") / 100 for each in (presences, background)]


def plain_boyce(presences, background, weights=None):
    score = np.array([*presences, *background], dtype=float)
    weights = np.ones(len(score)) if weights is None else weights
    return boyce_index(np.arange(len(score)) < len(presences), score, weights)


def our_boyce(presences, background, weights=None):
    score = np.array([*presences, *background], dtype=float)
    observed = (np.arange(len(score)) < len(presences)).astype(int)
    scores, classes = np.column_stack([-score, score]), pd.Index([0, 1])
    known = {"observed": observed, "predicted": observed, "weights": weights}
    return boyce(Outcomes(**known, scores=scores, classes=classes, positive=1), equal_area=True)


@pytest.mark.parametrize("buffer", [None, "8 km"])
def test_each_metric_by_brute_force(buffer):
    plots = landscape().sample(300)
    plots["kind"] = np.where(plots["forest"] == "yes", "forest", "non-forest")
    folds = gs.spatial_block_cv(plots, n_splits=3, buffer=buffer, random_state=0)
    result = gs.evaluate(
        GaussianNB(), plots, folds, target="kind", features=FEATURES, metrics=NAMES
    )
    y, apart, pooled = (plots["kind"] == "forest").to_numpy(), distance_table(plots), []
    for fold, (train, test) in enumerate(folds.split()):
        p = GaussianNB().fit(plots[FEATURES].iloc[train], y[train]).predict_proba(plots[FEATURES])
        p, known, hits, others = p[:, 1], train[y[train]], test[y[test]], test[~y[test]]
        nearest = apart[np.ix_(test, known)].min(axis=1)
        pairs = gs.match_absences(*(plots.iloc[r] for r in (hits, others, known)), random_state=0)
        matched = [*hits[pairs["presence"]], *others[pairs["absence"]]]
        cut = max(t for t in p[known] if (p[known] < t).mean() <= 0.1)
        own_auc = roc_auc_score(y[train], p[train])
        expected = [
            roc_auc_score(y[test], -nearest),
            roc_auc_score(y[matched], p[matched]),
            (p[hits] < cut).mean(),
            own_auc - roc_auc_score(y[test], p[test]),
            slow_boyce(*as_percentiles(p[hits], p[others])),
            slow_boyce(p[hits], p[others]),
        ]
        np.testing.assert_allclose(result.fold_scores.loc[fold], expected, atol=1e-9)
        columns = {"y": y[test], "p": p[test], "d": nearest, "cut": cut, "own": own_auc}
        pooled.append(pd.DataFrame(columns))
    rows = pd.concat(pooled)
    if (comparable := run_of(result).outcomes.comparable) is not None:
        rows["ranked"] = comparable[:, 0]
    ranked = rows.get("ranked", rows.p)
    expected = [
        roc_auc_score(rows.y, -rows.d),
        (rows.p < rows.cut)[rows.y].mean(),
        rows.own.mean() - roc_auc_score(rows.y, ranked),
        slow_boyce(*as_percentiles(ranked[rows.y], ranked[~rows.y])),
        slow_boyce(ranked[rows.y], ranked[~rows.y]),
    ]
    np.testing.assert_allclose(result.summary()["pooled"].drop("matched_auc"), expected, atol=1e-9)


SCORES = st.lists(st.integers(0, 50).map(lambda n: n / 50), min_size=1, max_size=25)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(SCORES, SCORES)
def test_boyce_with_ties_and_weights(presences, background):
    np.testing.assert_allclose(
        plain_boyce(presences, background), slow_boyce(presences, background), atol=1e-12
    )
    weights = np.array([3.0] + [1] * (len(presences) + len(background) - 1))
    repeated = slow_boyce(presences[:1] * 2 + presences, background)
    np.testing.assert_allclose(plain_boyce(presences, background, weights), repeated, atol=1e-12)


def test_only_windows_of_equal_area_average_zero_for_random_presences():
    rng = np.random.default_rng(0)
    draws = [np.split(rng.lognormal(size=530), [30]) for _ in range(200)]
    assert np.mean([plain_boyce(*draw) for draw in draws]) > 0.1
    assert np.mean([our_boyce(*draw) for draw in draws]) == pytest.approx(0, abs=0.06)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(SCORES, SCORES)
def test_boyce_depends_only_on_the_order_of_the_scores_and_counts_weights(presences, background):
    presences *= 5
    weights = np.array([7.0] * len(presences) + [3] + [1] * (len(background) - 1))
    found = our_boyce(np.exp(9 * np.array(presences)), np.exp(9 * np.array(background)), weights)
    expected = slow_boyce(*as_percentiles(presences, background[:1] * 2 + background))
    np.testing.assert_allclose(found, expected, atol=1e-12)


def test_boyce_counts_presences_at_and_above_the_top_of_the_background():
    assert our_boyce([1] * 6, np.linspace(0, 1, 50)) > 0.9
    assert our_boyce([0.9, 1] * 3, np.linspace(0, 0.5, 50)) == pytest.approx(1)
    assert plain_boyce([0, 0.1], np.linspace(0.5, 1, 50)) == pytest.approx(-1)


def test_leave_one_out_has_pooled_scores():
    data = scattered(40)
    folds = gs.spatial_buffer_vfold_cv(data, buffer="5 km", n_splits=None)
    table = gs.evaluate(
        GaussianNB(), data, folds, target="kind", features=["u", "v"], metrics=NAMES
    ).summary()
    assert table["pooled"].notna().all()
    assert table["n"].tolist() == [0, 0, (data["kind"] == "b").sum(), 0, 0, 0]


@pytest.mark.parametrize(("model", "target"), [(Ridge(), "u"), (LogisticRegression(), "group")])
@pytest.mark.parametrize("name", NAMES)
def test_they_need_a_positive_class(model, target, name):
    data = scattered(60)
    folds = gs.vfold_cv(data, n_splits=3, random_state=0)
    with pytest.raises(ValueError, match="two classes or a pos_label"):
        gs.evaluate(clone(model), data, folds, target=target, features="v", metrics=name)
