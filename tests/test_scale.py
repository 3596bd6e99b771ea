"""Memory stays linear: one n by n array of floats would be 0.4 to 5 GB here."""

import pickle
import subprocess
import sys
from functools import cache

import pytest
from sklearn.cluster import AgglomerativeClustering
from sklearn.linear_model import Ridge

import geosample as gs
from tests.support import peak_megabytes, scattered, study_area

JOBS = {
    "buffered blocks": lambda d: gs.spatial_block_cv(d, buffer="2 km").summary(),
    "ward": lambda d: gs.spatial_clustering_cv(d, method="ward"),
    "own clusterer": lambda d: gs.spatial_clustering_cv(d, method=AgglomerativeClustering(5)),
    "leave-one-out": lambda d: repr(
        pickle.loads(pickle.dumps(gs.spatial_buffer_vfold_cv(d, buffer="5 km", n_splits=None)))
    ),
    "nndm": lambda d: gs.spatial_nndm_cv(d[:10_000], scattered(500, seed=1)),
    "knndm": lambda d: gs.spatial_knndm_cv(d, study_area(), n_splits=3),
    "moran": lambda d: gs.morans_i(d, "u"),
    "variogram": lambda d: gs.variogram(d, "u", max_lag="9 km"),
    "applicability": lambda d: gs.area_of_applicability(d, d, gs.vfold_cv(d), features=["u", "v"]),
    "sorting bias": lambda d: gs.match_absences(d[:6_000], d[6_000:15_000], d[15_000:]),
    "importance": lambda d: gs.permutation_importance(
        gs.evaluate(Ridge(), d, gs.vfold_cv(d), target="u", features="v")
    ),
}


@cache
def many_rows():
    return scattered(25_000)


@pytest.mark.slow
@pytest.mark.parametrize("job", JOBS)
def test_memory(job):
    data = many_rows()
    assert peak_megabytes(lambda: JOBS[job](data)) < 200


def test_too_many_links_are_refused():
    for options in ({"weights": "900 km"}, {"k": 40_000}):
        with pytest.raises(ValueError, match="more than the limit"):
            gs.morans_i(scattered(50_000), "u", **options)


def test_import_loads_none_of_the_slow_libraries():
    slow = {"matplotlib", "sklearn", "scipy.linalg", "scipy.sparse", "scipy.special"}
    code = f"import sys, geosample.cli; print(sorted({slow} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
