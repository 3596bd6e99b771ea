import sqlite3
from contextlib import closing

import numpy as np
import pytest
from sklearn import model_selection as ms

import geosample as gs
from tests.support import SCHEMES, scattered, splits


@pytest.mark.parametrize(
    ("splitter", "options", "n_repeats"),
    [
        (ms.KFold(3), {}, 1),
        (
            ms.RepeatedStratifiedKFold(n_splits=3, n_repeats=2, random_state=0),
            {"target": "kind"},
            2,
        ),
        (ms.GroupKFold(3), {"group": "group"}, 1),
        (ms.ShuffleSplit(4, train_size=0.2, test_size=0.4, random_state=0), {}, 4),
        (ms.TimeSeriesSplit(4, gap=3), {}, 1),
        (ms.LeavePOut(2), {}, 1_035),
    ],
)
def test_splits_are_kept_exactly(splitter, options, n_repeats):
    data = scattered(46)
    pairs = list(splitter.split(data, data["kind"], data["group"] if "group" in options else None))
    expected = [(sorted(train), sorted(test)) for train, test in pairs]
    folds = gs.Folds.from_splits(data, splitter, **options)
    assert folds.n_repeats == n_repeats
    assert splits(folds) == splits(gs.Folds.from_splits(data, iter(pairs))) == expected
    folds.to_file("f.gpkg")
    assert splits(gs.read_folds("f.gpkg")) == expected


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ([], "empty"),
        (5, "splitter"),
        (ms.KFold, "splitter"),
        (ms.GroupKFold(2), "group="),
        ([0, 1, 0], "from_labels"),
        ([([0, 1], [1])], "also tests"),
        ([([0, 0], [1])], "twice"),
        ([([0], [])], "no test rows"),
        ([([0], [9])], "positions from 0 to 8"),
        ([([-1], [2])], "positions from 0 to 8"),
        ([([0.5], [2])], "positions from 0 to 8"),
    ],
)
def test_bad_splits_are_refused(given, message):
    with pytest.raises((TypeError, ValueError), match=message):
        gs.Folds.from_splits(scattered(9), given)


def test_masks_are_splits_too():
    order = np.arange(5)
    assert splits(gs.Folds.from_splits(scattered(5), [(order < 2, order > 3)])) == [([0, 1], [4])]


@pytest.mark.parametrize(
    ("scheme", "sql"),
    [
        ("given splits", "UPDATE splits SET positions = '[0]'"),
        ("given splits", "UPDATE splits SET test = '[999]'"),
        ("given splits", "DELETE FROM splits"),
        ("forecast", "UPDATE rows SET fold = 1 - fold WHERE fold >= 0"),
        ("forecast at new places", "UPDATE rows SET place_fold = 2 - place_fold"),
        ("time buffer", "UPDATE rows SET time_reach = time_step"),
    ],
)
def test_edits_that_would_change_the_splits_are_refused(scheme, sql):
    SCHEMES[scheme](scattered(), random_state=0).to_file("f.gpkg")
    with closing(sqlite3.connect("f.gpkg")) as file, file:
        for (name,) in file.execute(
            "SELECT name FROM sqlite_master WHERE type = 'trigger'"
        ).fetchall():
            file.execute(f'DROP TRIGGER "{name}"')
        file.execute(sql)
    with pytest.raises(ValueError, match="edited"):
        gs.read_folds("f.gpkg")
