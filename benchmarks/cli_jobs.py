"""Timing jobs for the command line."""

import subprocess
import sys
import tempfile
from pathlib import Path

import geopandas as gpd
from jobs import OURS

import geosample as gs

LANDSCAPE = Path(__file__).parents[1] / "data" / "landscape.tif"


def plots_to_map():
    folder = tempfile.TemporaryDirectory()
    cells = gs.sample_domain(LANDSCAPE, 2_000, random_state=0)
    target = {"y": cells["rainfall"] / 100 + cells["noise"]}
    gpd.GeoDataFrame(target, geometry=cells.geometry).to_file(f"{folder.name}/in.gpkg")
    command = "-m geosample map in.gpkg --target y --model linear --seed 0 -o out --overwrite"
    arguments = [sys.executable, *command.split(), "--rasters", LANDSCAPE]
    return {
        OURS: lambda: subprocess.run(arguments, cwd=folder.name, check=True, capture_output=True)
    }


JOBS = {"command line, 2,000 plots to a map and report": (plots_to_map, {})}
