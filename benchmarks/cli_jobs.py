"""Timing jobs for the command line. Each includes the start of Python, and all its files."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
from jobs import OURS
from map_jobs import study
from reporting_jobs import zones_around

import geosample as gs

LANDSCAPE = Path(__file__).parents[1] / "data" / "landscape.tif"
MAP = "map in.gpkg --target y --model linear --seed 0 -o out --overwrite"


def command(folder, text, *more):
    arguments = [sys.executable, "-m", "geosample", *text.split(), *more]
    return lambda: subprocess.run(arguments, cwd=folder.name, check=True, capture_output=True)


def plots_to_map():
    folder = tempfile.TemporaryDirectory()
    cells = gs.sample_domain(LANDSCAPE, 2_000, random_state=0)
    target = {"y": cells["rainfall"] / 100 + cells["noise"]}
    gpd.GeoDataFrame(target, geometry=cells.geometry).to_file(f"{folder.name}/in.gpkg")
    return {OURS: command(folder, MAP, "--rasters", LANDSCAPE)}


def after_a_map(text, side):
    """A command in a folder that has a map of 500 plots in `out`, its rasters and 100 zones."""
    folder, (paths, plots) = tempfile.TemporaryDirectory(), study("tiled", side)
    plots[["y", "geometry"]][:500].to_file(f"{folder.name}/in.gpkg")
    zones_around(plots, 100).to_file(f"{folder.name}/zones.gpkg")
    Path(folder.name, "stack.tif").symlink_to(paths[0])
    if not text.startswith("map"):
        command(folder, MAP, "--rasters", "stack.tif")()
    return {OURS: command(folder, text)}


def assessment(n_points):
    folder = tempfile.TemporaryDirectory()
    points = gs.design_sample(LANDSCAPE, n_points, mapped="rainfall", random_state=0)
    points["observed"] = points["mapped"] + np.random.default_rng(0).normal(0, 50, len(points))
    points.to_file(f"{folder.name}/points.gpkg")
    return {OURS: command(folder, "assess points.gpkg -o out --overwrite")}


_COMMANDS = {
    "map with 100 zones": f"{MAP} --rasters stack.tif --zones zones.gpkg",
    "predict with a baseline": "predict out --rasters stack.tif --baseline out -o new --overwrite",
    "sample of 500": "sample out/map.tif -n 500 -o points.gpkg --overwrite",
}
_PREPARE = {
    "2,000 plots to a map and report": plots_to_map,
    **{
        f"{name}, {cells} cells": partial(after_a_map, text, side)
        for name, text in _COMMANDS.items()
        for cells, side in {"90,000": 300, "4M": 2_000}.items()
    },
    **{f"assess {n:,} points": partial(assessment, n) for n in (200, 2_000)},
}
JOBS = {f"command line: {name}": (prepare, {}) for name, prepare in _PREPARE.items()}
