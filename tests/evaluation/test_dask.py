"""A cluster of two worker processes on loopback gives the serial results."""

import multiprocessing
import os
import time
from pathlib import Path

import dask
import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from distributed.utils import get_mp_context
from sklearn.linear_model import Ridge

import geosample as gs
from tests.support import FEATURES, landscape

pytestmark = pytest.mark.slow
OPTIONS = {"target": "biomass", "features": FEATURES}


@pytest.fixture(scope="module")
def _import_libraries_once():
    """Start the workers from a server process that has imported the slow libraries."""
    method = "forkserver" if os.name == "posix" else "spawn"
    with dask.config.set({"distributed.worker.multiprocessing-method": method}):
        get_mp_context()  # It sets its own list of modules, so it must come first.
        multiprocessing.set_forkserver_preload(["distributed", "geopandas", "sklearn.linear_model"])
        yield


@pytest.fixture(scope="module")
def client(_import_libraries_once):
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def study():
    plots = landscape().sample(150)
    return plots, gs.spatial_block_cv(plots, n_splits=4, buffer="5 km", n_repeats=2, random_state=0)


def test_results_equal_the_serial_ones(client):
    plots, folds = study()

    def everything():
        result = gs.evaluate(Ridge(), plots, folds, **OPTIONS)
        schemes = {"blocks": folds, "random": gs.vfold_cv(plots, n_splits=3, random_state=0)}
        return [
            result.predictions["predicted"],
            gs.compare({"ridge": Ridge()}, plots, schemes, **OPTIONS).summary(),
            gs.permutation_importance(result, random_state=0).by_fold,
            gs.estimate_map_error(
                Ridge(), plots, landscape().grid[::10], random_state=0, **OPTIONS
            ).expected_error,
        ]

    with joblib.parallel_config(backend="dask"):
        remote = everything()
    for ours, serial in zip(remote, everything(), strict=True):
        np.testing.assert_allclose(ours, serial, rtol=1e-9, atol=1e-12)


def logging_model(path):
    """A model function that writes a line to a log wherever it is unpickled or called."""

    class LoggingModel:
        def __getstate__(self):
            return {"path": path}

        def __setstate__(self, state):
            self.log("unpickled")

        def __call__(self, train):
            self.log("called")
            return Ridge()

        def log(self, event):
            with open(path, "a") as log:
                print(event, os.getpid(), file=log)

    return LoggingModel()


def test_the_data_reaches_each_worker_once(client, tmp_path):
    with joblib.parallel_config(backend="dask"):
        gs.evaluate(logging_model(tmp_path / "log"), *study(), **OPTIONS)
    events = (tmp_path / "log").read_text().splitlines()
    unpickled = [event for event in events if event.startswith("unpickled")]
    assert len(unpickled) == len(set(unpickled)) <= 2
    assert len(events) - len(unpickled) == 8
    assert f"called {os.getpid()}" not in events


def test_selection_sends_the_data_once_per_step(client, tmp_path):
    options = {"target": "biomass", "features": FEATURES[:3]}
    plots = study()[0]
    folds = gs.vfold_cv(plots, n_splits=2, random_state=0)
    with joblib.parallel_config(backend="dask"):
        found = gs.select_features(logging_model(tmp_path / "log"), plots, folds, **options)
    events = (tmp_path / "log").read_text().splitlines()
    unpickled = [event for event in events if event.startswith("unpickled")]
    assert 1 <= len(set(unpickled)) <= 2
    assert max(map(unpickled.count, unpickled)) <= found.table["n_features"].nunique()
    assert found.table.equals(gs.select_features(Ridge(), plots, folds, **options).table)

    def unguarded(train):
        return found.model(train).set_params(keep__selected_on=None)

    again = gs.evaluate(unguarded, plots, folds, metrics="rmse", **options)
    assert again.summary()["mean"].item() == pytest.approx(found.score)


def test_a_worker_may_die_mid_run(client, tmp_path):
    plots, folds = study()
    marker, fatal = str(tmp_path / "died"), folds[7].analysis.index

    def model(train):
        if train.index.equals(fatal) and not Path(marker).exists():
            Path(marker).touch()
            os._exit(1)
        return Ridge()

    with joblib.parallel_config(backend="dask"):
        result = gs.evaluate(model, plots, folds, **OPTIONS)
    assert Path(marker).exists()
    np.testing.assert_allclose(
        result.summary(), gs.evaluate(Ridge(), plots, folds, **OPTIONS).summary()
    )


def test_a_cluster_of_one_thread(client):
    serial = gs.evaluate(Ridge(), *study(), **OPTIONS).summary()
    with joblib.parallel_config(backend="dask"):
        assert gs.evaluate(Ridge(), *study(), n_jobs=1, **OPTIONS).summary().equals(serial)
        client.cluster.scale(1)
        while len(client.nthreads()) > 1:
            time.sleep(0.05)
        assert gs.evaluate(Ridge(), *study(), **OPTIONS).summary().equals(serial)
