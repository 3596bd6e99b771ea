import dataclasses

import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn import model_selection as ms
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import StackingClassifier
from sklearn.experimental import enable_halving_search_cv  # noqa: F401
from sklearn.feature_selection import RFECV, SequentialFeatureSelector
from sklearn.linear_model import LassoCV, LogisticRegression

import geosample as gs
from tests.support import points, scattered, splits

MODEL, GRID = LogisticRegression(), {"fit_intercept": [True, False]}
USES = {
    "cross_validate": lambda X, y, cv: ms.cross_validate(MODEL, X, y, cv=cv)["test_score"],
    "two jobs": lambda X, y, cv: ms.cross_val_score(MODEL, X, y, cv=cv, n_jobs=2),
    "sparse": lambda X, y, cv: ms.cross_val_score(MODEL, sparse.csr_array(X), y, cv=cv),
    "cross_val_predict": lambda X, y, cv: ms.cross_val_predict(MODEL, X, y, cv=cv),
    "GridSearchCV": lambda X, y, cv: ms.GridSearchCV(MODEL, GRID, cv=cv).fit(X, y).best_score_,
    "HalvingGridSearchCV": lambda X, y, cv: (
        ms.HalvingGridSearchCV(MODEL, GRID, cv=cv, random_state=0).fit(X, y).best_score_
    ),
    "RFECV": lambda X, y, cv: RFECV(MODEL, cv=cv).fit(X, y).cv_results_["mean_test_score"],
    "SequentialFeatureSelector": lambda X, y, cv: (
        SequentialFeatureSelector(MODEL, cv=cv).fit(X, y).get_support()
    ),
    "learning_curve": lambda X, y, cv: ms.learning_curve(MODEL, X, y, cv=cv, train_sizes=[40, 70])[
        2
    ],
    "CalibratedClassifierCV": lambda X, y, cv: (
        CalibratedClassifierCV(MODEL, cv=cv).fit(X, y).predict_proba(X)
    ),
    "StackingClassifier": lambda X, y, cv: (
        StackingClassifier([("a", MODEL)], cv=cv).fit(X, y).predict_proba(X)
    ),
    "LassoCV": lambda X, y, cv: LassoCV(cv=cv).fit(X, y).mse_path_,
}


@pytest.mark.parametrize("use", USES)
def test_folds_work_as_cv(use):
    data = scattered().set_axis(np.arange(150)[::-1] * 3)
    X, y = data[["u", "v"]], (data["u"] + (data["kind"] == "a") > 0.5).astype(int)
    folds = gs.spatial_block_cv(data, n_splits=3, buffer="2 km", random_state=0)
    assert np.array_equal(USES[use](X, y, folds), USES[use](X, y, list(folds.split())))


def test_metadata_routing():
    data = scattered()
    folds = gs.spatial_block_cv(data, n_splits=3, random_state=0)
    plain = ms.cross_val_score(MODEL, data[["u"]], data["kind"], cv=folds)
    with sklearn.config_context(enable_metadata_routing=True):
        search = ms.GridSearchCV(MODEL, {"fit_intercept": [True]}, cv=folds).fit(
            data[["u"]], data["kind"]
        )
    assert search.best_score_ == pytest.approx(plain.mean())


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d[1:], "built on 150 rows, but X has 149"),
        (lambda d: np.zeros((151, 2)), "X has 151"),
        (lambda d: d.sort_values("u").reset_index(drop=True), "geometry of X differs"),
        (lambda d: d.sort_values("u")[["u", "v"]], "index of X differs"),
    ],
)
def test_other_rows_are_refused(change, message):
    with pytest.raises(gs.FoldError, match=message):
        gs.spatial_block_cv(scattered()).split(change(scattered()))


def test_a_re_sorted_target_and_re_sorted_visits_are_refused():
    data = points([(0, 0), (0, 0), (9, 0), (9, 0)], year=[1, 2, 1, 2])
    folds = gs.vfold_cv(data, n_splits=2)
    with pytest.raises(gs.FoldError, match="index of y"):
        folds.split(np.zeros((4, 1)), data["year"].sort_values())
    with pytest.raises(gs.FoldError, match="index of X"):
        folds.split(data.iloc[[1, 0, 3, 2]])


def test_the_same_rows_in_another_form_are_accepted():
    data = scattered().set_axis(range(1, 151))
    folds = gs.spatial_block_cv(data)
    for X in (
        data.to_crs(4326),
        data.set_axis(range(9, 159)),
        data[["u"]].reset_index(),
        [0] * 150,
    ):
        assert len(list(folds.split(X))) == 10


def test_sequence_and_repeats():
    folds = gs.spatial_block_cv(scattered(), n_splits=3, n_repeats=2, random_state=0)
    assert len(folds) == folds.get_n_splits() == len(folds[:]) == 6
    assert folds[-1].test.tolist() == (folds.labels(1) == 2).to_numpy().nonzero()[0].tolist()
    assert (
        folds.blocks.groupby("fold")["n_rows"].sum().tolist() == folds.summary()["n_test"].tolist()
    )
    assert not any(hasattr(folds, name) for name in ("random_state", "shuffle", "n_splits"))
    with pytest.raises(IndexError):
        folds[6]
    with pytest.raises(ValueError, match="repeat must be"):
        folds.labels(2)
    with pytest.raises(dataclasses.FrozenInstanceError):
        folds.rule = None


def test_labels_go_back_into_from_labels():
    folds = gs.spatial_holdout(scattered(), buffer="5 km")
    assert splits(gs.Folds.from_labels(scattered(), folds.labels(), buffer="5 km")) == splits(folds)
    with pytest.raises(gs.FoldError, match="no training rows"):
        gs.Folds.from_labels(scattered(), np.zeros(150))


def test_summary_counts_classes():
    data = scattered()
    folds = gs.spatial_block_cv(data, random_state=0)
    counts = data.groupby([folds.labels(), "kind"]).size().unstack(fill_value=0)
    assert (folds.summary("kind")[["n_test_a", "n_test_b"]].to_numpy() == counts.to_numpy()).all()


def test_labels_stay_text_in_html():
    data = scattered().rename(columns={"kind": "<i>"}).replace({"<i>": {"a": "<script>x</script>"}})
    html = gs.spatial_leave_location_out_cv(data, "<i>")._repr_html_()
    assert "&lt;script&gt;" in html
    assert "<script>" not in html
    assert "<i>" not in html
