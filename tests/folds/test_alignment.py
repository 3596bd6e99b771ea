import numpy as np
import pandas as pd
import pytest
from sklearn import model_selection as ms
from sklearn.linear_model import Ridge

import geosample as gs
from tests.support import scattered

COLUMNS = ["u", "v", "year", "kind"]


def shuffled(values):
    return np.random.default_rng(0).permutation(values)


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d,
        lambda d: d["kind"],
        lambda d: d.assign(u=d["u"] * 2, extra=1),
        lambda d: d.astype(
            {"u": "float32", "v": "float64[pyarrow]", "year": float, "kind": "category"}
        ),
    ],
)
def test_a_sorted_table_with_a_new_index_is_refused(change):
    data = scattered().assign(v=lambda d: d["v"].where(d["v"] < 1))
    folds = gs.spatial_block_cv(data, random_state=0)
    assert len(list(folds.split(change(data[COLUMNS])))) == 10
    with pytest.raises(gs.FoldError, match=r"same values.*another order"):
        folds.split(change(data[COLUMNS].sort_values("u", ignore_index=True)))


def test_a_sort_within_coincident_rows_is_refused():
    data = scattered(30).loc[np.arange(30).repeat(5)].reset_index(names="site")
    data = data.assign(u=shuffled(150), notes=[[1]] * 150)
    resorted = data.sort_values(["site", "u"], ignore_index=True)
    with pytest.raises(gs.FoldError, match="data was re-sorted"):
        gs.evaluate(Ridge(), resorted, gs.vfold_cv(data), target="u", features=["v"])


@pytest.mark.parametrize(
    "change",
    [
        lambda d: (d[["u", "v"]] - 1) / 3,
        lambda d: d[COLUMNS].fillna(0),
        lambda d: d[COLUMNS].assign(u=shuffled(d["u"])),
        lambda d: d[COLUMNS].assign(u=shuffled(d["u"]), v=shuffled(d["v"])),
        lambda d: d[["u", "geometry"]].assign(u=shuffled(d["u"])),
        lambda d: pd.concat([d[COLUMNS], d[COLUMNS]], axis=1),
    ],
)
def test_edited_columns_are_accepted(change):
    data = scattered().assign(v=lambda d: d["v"].where(d["v"] < 1))
    assert len(list(gs.vfold_cv(data).split(change(data)))) == 10


@pytest.mark.parametrize(("as_x", "as_y"), [(pd.DataFrame, pd.Series), (np.asarray, np.asarray)])
def test_permutation_test_score_may_shuffle_y(as_x, as_y):
    data = scattered()
    folds, X = gs.vfold_cv(data, n_splits=3), as_x(data[["u"]])
    ours, plain = (
        ms.permutation_test_score(Ridge(), X, as_y(data["v"]), cv=cv, n_permutations=3)[1]
        for cv in (folds, list(folds.split()))
    )
    assert np.array_equal(ours, plain)


@pytest.mark.parametrize(
    "as_x",
    [
        np.asarray,
        lambda X: pd.DataFrame(X.to_numpy()),
        lambda X: (2 * X).reset_index(drop=True).assign(constant=1),
    ],
)
def test_a_re_sorted_y_is_refused_if_x_does_not_show_its_order(as_x):
    data = scattered().assign(constant=1)
    resorted = data.sort_values("v")
    with pytest.raises(gs.FoldError, match=r"index of y.*permutation test, pass y\.to_numpy"):
        gs.vfold_cv(data).split(as_x(resorted[["u"]]), resorted["v"])


@pytest.mark.parametrize(
    "change",
    [
        lambda d: d.sort_values("v"),
        lambda d: d.sort_values("u", ascending=False),
        lambda d: d.sort_values(["kind", "u"]),
        lambda d: d.sort_index(),
        lambda d: d[::-1],
    ],
)
def test_a_y_that_alone_is_sorted_is_refused(change):
    data = scattered().assign(v=lambda d: d["v"].where(d["v"] < 1))
    data = data.set_axis(shuffled(len(data)).astype(str))
    with pytest.raises(gs.FoldError, match="index of y"):
        gs.vfold_cv(data).split(data[["u"]], change(data)["v"])


def test_a_shuffle_that_sorts_a_rare_class_by_chance_is_accepted():
    data = scattered(12).assign(rare=np.arange(12) == 5, notes=[[1]] * 12, constant=1)
    folds = gs.vfold_cv(data, n_splits=2)
    for seed in range(30):
        y = data["rare"].sample(frac=1, random_state=seed)
        assert len(list(folds.split(data[["u"]], y))) == 2


@pytest.mark.parametrize(
    ("splitter", "advice"),
    [
        (ms.TimeSeriesSplit(), "from_splits.*forecast_cv"),
        (ms.ShuffleSplit(), "from_splits"),
        (ms.StratifiedKFold(), "from_splits.*target="),
        (ms.GroupKFold(), "from_splits.*group="),
        ([([0], [1])], "from_splits.*from_labels"),
    ],
)
def test_advice_for_a_scikit_learn_splitter(splitter, advice):
    with pytest.raises(TypeError, match=advice):
        gs.evaluate(Ridge(), scattered(), splitter, target="u", features=["v"])
