import hashlib
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import geopandas as gpd
import pandas as pd
import pytest
import rdata

import geosample as gs
from geosample.datasets import forested
from tests.support import ROOT, landscape


def test_the_landscape_is_seeded_autocorrelated_and_inside_its_area():
    land = landscape()
    assert land.grid.equals(gs.datasets.make_landscape(resolution=80).grid)
    assert not land.grid.equals(gs.datasets.make_landscape(resolution=80, random_state=1).grid)
    assert land.grid.within(land.area.geometry[0]).all()
    moran = gs.morans_i(land.grid).table["I"]
    assert abs(moran["noise"]) < 0.05 < 0.5 < moran.drop("noise").min()


def test_sampling_designs():
    land = landscape()
    random, clustered, preferential = (
        land.sample(300, design=d) for d in ("random", "clustered", "preferential")
    )
    assert clustered.equals(land.grid.loc[clustered.index.unique()])
    assert preferential["elevation"].mean() < random["elevation"].mean() - 150
    to_data = [
        gs.fold_distances(gs.vfold_cv(s), land.area).domain.mean() for s in (random, clustered)
    ]
    assert to_data[1] > 2 * to_data[0]


def test_the_sample_files_are_what_their_readme_says():
    Path("data").mkdir()
    exec((ROOT / "data" / "README.md").read_text().split("```python")[1].split("```")[0], {})
    made, stored = (gpd.read_file(folder / "data" / "plots.gpkg") for folder in (Path(), ROOT))
    assert list(made) == list(stored)
    assert len(made) == len(stored)
    assert stored.within(gpd.read_file(ROOT / "data" / "study_area.gpkg").geometry[0]).all()


@pytest.fixture
def server(tmp_path, monkeypatch):
    table = pd.DataFrame(
        {"forested": pd.Categorical(["Yes", "No"]), "lon": [-120.0, -121.0], "lat": [47.0, 48.0]}
    )
    (tmp_path / "served").mkdir()
    served = tmp_path / "served" / "forested_wa.rda"
    rdata.write_rda(served, {"forested_wa": table})
    with HTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served.parent)
    ) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,)).start()
        monkeypatch.setattr(forested, "BASE_URL", f"http://127.0.0.1:{http.server_port}/")
        monkeypatch.setitem(forested.SHA256, "wa", hashlib.sha256(served.read_bytes()).hexdigest())
        monkeypatch.setenv("GEOSAMPLE_DATA", str(tmp_path / "cache"))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield served
        http.shutdown()


def test_download_once_then_use_the_cache(server):
    plots = gs.datasets.fetch_forested()
    assert plots.crs == 4326
    assert plots.geometry.x.tolist() == plots["lon"].tolist() == [-120, -121]
    server.unlink()
    Path("cache").chmod(0o555)
    assert gs.datasets.fetch_forested().equals(plots)
    with pytest.raises(OSError, match=r"Could not download.*GEOSAMPLE_DATA"):
        gs.datasets.fetch_forested("ga")


def test_a_wrong_download_is_not_kept(server):
    server.write_bytes(b"something else")
    with pytest.raises(ValueError, match="SHA256"):
        gs.datasets.fetch_forested()
    assert not list(Path("cache").iterdir())
