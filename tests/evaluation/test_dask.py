"""A cluster of two worker processes on loopback gives the serial results."""

import os
import time
from pathlib import Path

import joblib
import numpy as np
import pytest
from distributed import Client, LocalCluster
from sklearn.linear_model import Ridge

import geosample as gs
from tests.support import FEATURES, landscape

OPTIONS = {"target": "biomass", "features": FEATURES}


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster) as client,
    ):
        yield client


def study():
    plots = landscape().sample(300)
    return plots, gs.spatial_block_cv(plots, buffer="5 km", n_repeats=3, random_state=0)


def test_results_equal_the_serial_ones(client):
    plots, folds = study()

    def everything():
        result = gs.evaluate(Ridge(), plots, folds, **OPTIONS)
        schemes = {"blocks": folds, "random": gs.vfold_cv(plots, random_state=0)}
        return [
            result.predictions["predicted"],
            gs.compare({"ridge": Ridge()}, plots, schemes, **OPTIONS).summary(),
            gs.permutation_importance(result, random_state=0).by_fold,
            gs.estimate_map_error(
                Ridge(), plots, landscape().grid, random_state=0, **OPTIONS
            ).expected_error,
        ]

    with joblib.parallel_config(backend="dask"):
        remote = everything()
    for ours, serial in zip(remote, everything(), strict=True):
        np.testing.assert_allclose(ours, serial, rtol=1e-9, atol=1e-12)


def test_the_data_reaches_each_worker_once(client, tmp_path):
    class Courier:
        """Travels with the data, and signs a log wherever it is unpacked or used."""

        def __init__(self, log):
            self.log = log

        def __setstate__(self, state):
            self.log = state["log"]
            self.sign("unpacked")

        def __call__(self, train):
            self.sign("used")
            return Ridge()

        def sign(self, event):
            with open(self.log, "a") as log:
                print(event, os.getpid(), file=log)

    with joblib.parallel_config(backend="dask"):
        gs.evaluate(Courier(tmp_path / "log"), *study(), **OPTIONS)
    events = (tmp_path / "log").read_text().splitlines()
    unpacked = [event for event in events if event.startswith("unpacked")]
    assert len(unpacked) == len(set(unpacked)) <= 2
    assert len(events) - len(unpacked) == 30
    assert f"used {os.getpid()}" not in events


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
