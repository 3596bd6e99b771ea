"""Set-up shared by the tests and the docstring examples."""

import matplotlib
import numpy as np
import pytest
from hypothesis import settings

import geosample as gs

matplotlib.use("Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _clean_slate(doctest_namespace, tmp_path, monkeypatch):
    import matplotlib.pyplot as plt

    doctest_namespace.update(gs=gs, np=np)
    monkeypatch.chdir(tmp_path)
    yield
    plt.close("all")
