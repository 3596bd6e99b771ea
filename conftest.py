"""Set-up shared by the tests and the docstring examples."""

import gc
import os
import tempfile
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

import geosample as gs
from geosample.cli import models
from geosample.schemes import knndm_search

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
os.environ["OGR_SQLITE_SYNCHRONOUS"] = "OFF"  # Do not wait for the disk after each GeoPackage.

# The folders and files that use kNNDM folds without testing how well they match.
SHORT_SEARCH = {"cli", "mapping", "reporting", "test_docs.py", "test_every_function.py"}


def pytest_addoption(parser):
    parser.addoption(
        "--every", type=int, default=1, help="run every nth test, and all docstring examples"
    )


def pytest_configure(config):
    # There is a worker per core already. The workers inherit these variables.
    if config.getoption("numprocesses", None):
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    step = config.getoption("every")
    items[:] = [
        item
        for position, item in enumerate(items)
        if position % step == 0 or isinstance(item, pytest.DoctestItem)
    ]


def pytest_collection_finish():
    gc.set_threshold(20_000)  # Otherwise the collector scans all imported libraries too often.


@pytest.fixture(scope="module", autouse=True)
def short_knndm_search(request):
    """The full search takes most of the time of a small map, and has its own tests."""
    path = request.path.relative_to(request.config.rootpath)
    with pytest.MonkeyPatch.context() as patch:
        if SHORT_SEARCH.intersection(path.parts):
            patch.setattr(knndm_search, "_LEVELS", 4)
            patch.setattr(knndm_search, "_FIRST_TRIALS", 20)
            patch.setattr(knndm_search, "_FINAL_TRIALS", 40)
        yield


@pytest.fixture
def small_forest(monkeypatch):
    """Give the forest of the command line 10 trees."""
    full_size = models._scikit_learn_model

    def smaller(name, *arguments):
        model = full_size(name, *arguments)
        return model.set_params(n_estimators=10) if name == "forest" else model

    monkeypatch.setattr(models, "_scikit_learn_model", smaller)


@pytest.fixture
def tmp_path(tmp_path_factory):
    """Pytest's own fixture lists all earlier folders to number the next, which takes long."""
    return Path(tempfile.mkdtemp(dir=tmp_path_factory.getbasetemp()))


@pytest.fixture(autouse=True)
def _isolate_test(doctest_namespace, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    doctest_namespace.update(gs=gs, np=np)
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")
