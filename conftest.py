"""Set-up shared by the tests and the docstring examples."""

import gc
import os

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

import geosample as gs

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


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
    gc.freeze()  # Otherwise the garbage collector scans all imported libraries again and again.


@pytest.fixture(autouse=True)
def _isolate_test(doctest_namespace, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    doctest_namespace.update(gs=gs, np=np)
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")
