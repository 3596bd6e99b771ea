"""Every public result class keeps the same contract. A new one needs an entry in MAKERS."""

import inspect
from functools import cache

import geopandas as gpd
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge
from sklearn.naive_bayes import GaussianNB

import geosample as gs
from geosample.core.result import Result
from geosample.evaluation.evaluation import run_of
from geosample.evaluation.views.scales import scores_by_distance
from tests.support import scattered, study_area

# It names the target, a feature, the groups, a model and a scheme. The dollars are bad TeX.
HOSTILE = r"<img src=x>$\bad{$"
TARGET, FEATURES = f"{HOSTILE}u", [f"{HOSTILE}v", "year"]
STUDY = {"target": TARGET, "features": FEATURES}


def data():
    rows = scattered(60).rename(columns={"u": TARGET, "v": FEATURES[0]})
    return rows.assign(**{HOSTILE: HOSTILE + (rows["group"] % 3).astype(str)})


def folds():
    return gs.spatial_leave_location_out_cv(data(), HOSTILE)


def evaluation():
    return gs.evaluate(Ridge(), data(), folds(), metrics={HOSTILE: "mae"}, **STUDY)


def class_map():
    options = {"target": HOSTILE, "features": FEATURES, "layers": ["prediction", "expected_error"]}
    return gs.predict_map(GaussianNB(), data(), data(), random_state=0, **options)


MAKERS = {
    "Applicability": lambda: gs.area_of_applicability(data(), data(), folds(), features=FEATURES),
    "Assessment": lambda: gs.assess_map(
        gs.design_sample(data(), 30, mapped=HOSTILE, random_state=0), observed=HOSTILE, by=HOSTILE
    ),
    "Bootstrap": lambda: gs.block_bootstrap(
        data(), lambda rows: rows[TARGET].mean(), n_resamples=20, random_state=0
    ),
    "Comparison": lambda: gs.compare({HOSTILE: Ridge()}, data(), {HOSTILE: folds()}, **STUDY),
    "Correlogram": lambda: gs.correlogram(data(), TARGET),
    "Evaluation": evaluation,
    "FoldDistances": lambda: gs.fold_distances(folds(), study_area()),
    "Folds": folds,
    "Importance": lambda: gs.model_importance(evaluation()),
    "Map": lambda: gs.predict_map(Ridge(), data(), data(), random_state=0, **STUDY),
    "MapModel": lambda: gs.fit_map(Ridge(), data(), data(), random_state=0, **STUDY),
    "MapChange": lambda: gs.map_change(*[class_map()] * 2),
    "ZoneSummary": lambda: class_map().aggregate(
        gpd.GeoSeries([data().union_all().buffer(1)], [HOSTILE], data().crs)
    ),
    "Similarity": lambda: gs.mess(data(), data(), features=FEATURES),
    "MapError": lambda: gs.estimate_map_error(Ridge(), data(), data(), random_state=0, **STUDY),
    "Moran": lambda: gs.morans_i(data(), FEATURES),
    "ScoreProfile": lambda: scores_by_distance(run_of(evaluation())),
    "Selection": lambda: gs.select_features(Ridge(), data(), folds(), **STUDY),
    "SortingBias": lambda: gs.spatial_sorting_bias(data()[:9], data()[9:30], data()[30:]),
    "Variogram": lambda: gs.variogram(data(), TARGET),
}
CLASSES = [name for name in gs.__all__ if inspect.isclass(getattr(gs, name))]
RESULTS = [name for name in CLASSES if issubclass(getattr(gs, name), Result)]
every_result = pytest.mark.parametrize("name", RESULTS)


@cache
def made(name):
    return MAKERS[name]()


def exposed_tables(result):
    """The frames and arrays among its attributes, its summary and, for a map, its layers."""
    found = {name: getattr(result, name) for name in dir(result) if not name.startswith("_")}
    found["summary()"] = result.summary()
    found |= {f"[{layer}]": result[layer] for layer in found.get("layers", ())}
    return {k: v for k, v in found.items() if isinstance(v, pd.DataFrame | pd.Series | np.ndarray)}


def edit_in_place(table):
    """Change a frame or array in every way that it allows."""
    if isinstance(table, np.ndarray):
        if table.flags.writeable:
            table[...] = table == 0
        return
    table.iloc[:] = table.iloc[::-1].set_axis(table.index)
    if isinstance(table, pd.DataFrame):
        for position in np.flatnonzero(table.dtypes == "float64"):
            table.iloc[0, position] = -123
        table["added"] = 1
    table.index.names = ["edited"] * table.index.nlevels


def test_every_class_with_a_summary_is_a_result_and_is_tested_here():
    assert [name for name in CLASSES if hasattr(getattr(gs, name), "summary")] == RESULTS
    assert sorted(MAKERS) == sorted(RESULTS)


@every_result
def test_a_result_has_a_title_notes_a_table_and_reprs(name):
    result = made(name)
    assert type(result) is getattr(gs, name)
    assert len(result.title.splitlines()) == 1
    assert all(isinstance(note, str) and note for note in result.notes)
    assert isinstance(result.summary(), pd.DataFrame)
    assert not result.summary().empty
    assert result.title in repr(result)
    assert "<table" in result._repr_html_()


@every_result
def test_a_result_draws_on_the_axes_given(name):
    figure, ax = plt.subplots()
    assert made(name).plot(ax=ax) is ax
    figure.canvas.draw()
    assert ax.has_data()
    assert ax.get_title()
    assert plt.get_fignums() == [figure.number]


@every_result
def test_users_text_is_escaped_in_html(name):
    html = made(name)._repr_html_()
    assert "<img" not in html
    assert ("&lt;img" in html) == ("<img" in repr(made(name)))


@every_result
def test_editing_a_returned_table_does_not_change_the_result(name):
    result = MAKERS[name]()
    text, before = (
        repr(result),
        {key: table.copy() for key, table in exposed_tables(result).items()},
    )
    for table in exposed_tables(result).values():
        edit_in_place(table)
    assert repr(result) == text
    for key, table in exposed_tables(result).items():
        if isinstance(table, np.ndarray):
            np.testing.assert_array_equal(table, before[key], err_msg=key)
        else:
            assert table.equals(before[key]), key
            assert table.index.names == before[key].index.names, key
