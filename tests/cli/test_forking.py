import os
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import geosample as gs
from geosample.cli import outputs
from geosample.cli.forking import in_a_fork

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only Linux forks")
COMMAND = "folds in.csv --crs 4326 --seed 0 -o f.gpkg --map f.png --overwrite"


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr("geosample.cli.forking.thread_count", lambda: 2)


@pytest.fixture
def table():
    table = pd.DataFrame(np.random.default_rng(0).uniform(14, 15, (200, 2)), columns=["lon", "lat"])
    table.round(6).to_csv("in.csv", index=False)
    return table.round(6)


def test_the_task_runs_once_in_another_process():
    with in_a_fork(lambda: Path(str(os.getpid())).touch()) as wait:
        wait()
    (done,) = Path().iterdir()
    assert int(done.name) != os.getpid()


def test_a_task_that_nobody_waits_for_is_ended():
    reading, writing = os.pipe()
    with in_a_fork(threading.Event().wait):
        os.close(writing)
    assert os.read(reading, 1) == b""  # Only once the child has closed its end too.
    os.close(reading)


def test_a_picture_drawn_meanwhile_is_the_same(run, monkeypatch, table):
    run(COMMAND)
    alone = Path("f.png").read_bytes()
    monkeypatch.setattr(outputs, "MANY_ROWS", 1)
    for name in ("f.png", "f.gpkg"):
        Path(name).unlink()
    run(COMMAND)
    assert Path("f.png").read_bytes() == alone
    wanted = gs.spatial_block_cv(gs.project(gs.from_xy(table, crs=4326)), random_state=0)
    assert gs.read_folds("f.gpkg").labels().tolist() == wanted.labels().tolist()


@pytest.mark.parametrize("is_rerun", [False, True])
def test_a_picture_that_fails_meanwhile_changes_no_file(run, monkeypatch, table, is_rerun):
    if is_rerun:
        run(f"{COMMAND} --n-splits 3")
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    entries = set(Path().iterdir())
    monkeypatch.setattr(outputs, "MANY_ROWS", 1)
    monkeypatch.setattr(outputs, "save_picture", lambda *_: 1 / 0)
    assert "division by zero" in run(COMMAND, 1)
    assert set(Path().iterdir()) == entries
    assert {path: path.read_bytes() for path in before} == before
