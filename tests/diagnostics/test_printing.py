"""Printed folds and diagnostics are short, start with their title, and give each note once."""

import pytest

import geosample as gs
from tests.support import landscape

RESULTS = {
    "many folds": (lambda d: gs.vfold_cv(d, n_splits=None), 7, "and 297 more folds"),
    "moran": (lambda d: gs.morans_i(d.assign(a=1, b=1)), 11, "Undefined for 'a', 'b'"),
    "variogram": (lambda d: gs.variogram(d, "biomass"), 3, "15 distance bins"),
    "correlogram": (lambda d: gs.correlogram(d, "biomass", n_lags=5), 7, " km "),
    "distances": (lambda d: gs.fold_distances(gs.vfold_cv(d), landscape().area), 4, "median"),
    "bias": (lambda d: gs.spatial_sorting_bias(d[:9], d[9:30], d[30:]), 4, " km"),
    "bootstrap": (lambda d: gs.block_bootstrap(d, len, n_resamples=9, cellsize=9e4), 4, "300.0 "),
}


@pytest.mark.parametrize("name", RESULTS)
def test_results_print_briefly(name):
    make, max_lines, expected = RESULTS[name]
    result = make(landscape().sample(300))
    text = repr(result)
    lines = text.splitlines()
    assert lines[0] == result.title
    assert len(lines) <= max_lines
    assert max(map(len, lines)) <= 80
    assert expected in text
    assert all(text.count(note) == 1 for note in result.notes)
