"""No command writes to what it reads, or leaves a mix of two runs."""

import sys
import zipfile
from pathlib import Path

import geopandas as gpd
import numpy as np
import pytest
import rasterio
import rasterio.shutil

import geosample as gs
from geosample.cli import main
from geosample.files import geopackage
from tests.support import scattered, splits

MAP = "map in.gpkg --target u --model linear --layers prediction --seed 0 --overwrite"
QUICK = f"{MAP} --scheme random --n-splits 2"


def files():
    return {path: path.is_file() and path.read_bytes() for path in Path().rglob("*")}


@pytest.fixture(autouse=True)
def raster():
    west, south, east, north = scattered().total_bounds
    placing = rasterio.Affine((east - west) / 20, 0, west, 0, (south - north) / 20, north)
    with rasterio.open(
        "in.tif", "w", "GTiff", 21, 21, 1, scattered().crs, placing, "float32"
    ) as file:
        file.write(np.random.default_rng(0).random((21, 21)), 1)


@pytest.mark.parametrize(
    "command",
    [
        "folds in.gpkg --scheme knndm --domain in.tif --map in.tif",
        "folds in.gpkg --scheme knndm --domain in.vrt --map ./in.tif",
        "folds in.gpkg --scheme knndm --domain . --map in.tif",
        "folds in.gpkg -o in.gpkg",
        "folds in.gpkg --blocks results.gpkg -o results.gpkg",
        "evaluate results.gpkg --target u --out .",
    ],
)
def test_an_input_is_never_written(run, command):
    if "vrt" in command:
        rasterio.shutil.copy("in.tif", "in.vrt", driver="VRT")
    scattered().to_file("results.gpkg")
    before = files()
    assert "one of the files being read" in run(f"{command} --overwrite", 1)
    assert files() == before


@pytest.mark.parametrize(
    "command", [f"{MAP} --rasters in.tif", "evaluate in.gpkg --target u --model linear --overwrite"]
)
def test_a_disk_that_fills_at_the_scores_keeps_all_of_the_earlier_run(run, monkeypatch, command):
    run(f"{command} -o out --n-splits 3")
    Path("out/map.tif.aux.xml").write_text("<PAMDataset/>")
    before, copy = files(), geopackage.transplant

    def without_room(db, layers):
        db.execute("no room" if "scores" in layers else "SELECT 1")
        copy(db, layers)

    monkeypatch.setattr(geopackage, "transplant", without_room)
    assert "left as it was" in run(f"{command} -o out --n-splits 4", 1)
    assert files() == before


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows locks an open file")
def test_a_map_that_is_open_elsewhere_is_refused_before_the_work(run):
    run(f"{MAP} --rasters in.tif -o out")
    Path("in.gpkg").unlink()
    before = files()
    with rasterio.open("out/map.tif"):
        assert "open in another program" in run(f"{MAP} --rasters in.tif -o out", 1)
    assert files() == before


@pytest.mark.parametrize("name", ["wow!", "a;b"])
@pytest.mark.parametrize("ending", ["shp", "gpkg"])
def test_odd_characters_in_paths(run, name, ending):
    Path(name).mkdir()
    scattered().to_file(f"plain.{ending}")
    for part in [*Path().glob("plain.*"), Path("in.tif")]:
        part.rename(f"{name}/{name}{part.suffix}")
    command = QUICK.replace("in.gpkg", f"{name}/{name}.{ending}")
    run(f"{command} --rasters {name}/{name}.tif -o {name}/{name}")
    assert len(gs.read_folds(f"{name}/{name}/results.gpkg")) == 2


def test_rasters_by_pattern_in_an_archive_and_without_a_crs(run):
    with zipfile.ZipFile("all.zip", "w") as archive:
        archive.write("in.tif")
    rasterio.shutil.copy("in.tif", "in.asc", driver="AAIGrid")
    for sidecar in [Path("in.prj"), Path("in.asc.aux.xml")]:
        sidecar.unlink(missing_ok=True)
    assert "--raster-crs" in run(f"{MAP} --rasters in.asc -o out", 1)
    member, maps = f"/vsizip/{Path('all.zip').resolve().as_posix()}/in.tif", []
    for rasters in ("i*.tif", "all.zip", member, "in.asc --raster-crs 32633"):
        run(f"{QUICK} --rasters {rasters} -o out")
        run(f"folds in.gpkg --scheme knndm --n-splits 3 --domain {rasters}")
        with rasterio.open("out/map.tif") as file:
            maps.append(file.read())
    np.testing.assert_allclose(maps[1:], [maps[0]] * 3, atol=1e-6)


def test_polygons_with_conflicting_labels_are_reported(run, capsys):
    plots = scattered()[:20].assign(u=["oak", "pine"] * 10)
    plots.set_geometry(plots.buffer(9_000)).to_file("in.gpkg", layer="in")
    assert main(f"{QUICK} --rasters in.tif -o out".split()) == 0
    assert "conflicting values of 'u'" in capsys.readouterr().err


def test_without_standard_streams(run, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        patch.setattr(sys, "stderr", None)
        assert main(f"{MAP} --rasters in.tif -o out".split()) == 0
        assert main(["folds", "absent.gpkg"]) == 1
    plots = gs.project(gpd.read_file("in.gpkg"))
    expected = gs.spatial_knndm_cv(plots, "in.tif", n_splits=5, random_state=0)
    assert splits(gs.read_folds("out/results.gpkg")) == splits(expected)
