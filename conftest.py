"""Set-up shared by the tests and the docstring examples."""

import os
from collections import defaultdict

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
        "--max-cases", type=int, help="run at most this many cases of each parametrized test"
    )


def pytest_configure(config):
    # There is a worker per core already. The workers inherit these variables.
    if config.getoption("numprocesses", None):
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    if limit := config.getoption("max_cases"):
        cases_by_test = defaultdict(list)
        for item in items:
            cases_by_test[item.nodeid.partition("[")[0]].append(item)
        items[:] = [
            cases[position]
            for cases in cases_by_test.values()
            for position in np.unique(np.linspace(0, len(cases) - 1, limit).astype(int))
        ]


@pytest.fixture(autouse=True)
def _isolate_test(doctest_namespace, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    doctest_namespace.update(gs=gs, np=np)
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")
