"""Streamed maps of rasters with awkward layouts, each at two sizes to show how time grows."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import rasterio
from jobs import CORNER, CRS, OURS
from sklearn.linear_model import LinearRegression, LogisticRegression

import geosample as gs

# The bands, their type, the smaller shape, and GDAL's options.
LAYOUTS = {
    "wide strips": (8, "float32", (512, 16_000), {}),
    "200 striped bands": (200, "uint8", (512, 2_500), {}),
    "1,000 tiled bands": (1_000, "uint8", (256, 1_000), {"tiled": True}),
    "50 classes, striped": (4, "float32", (512, 2_500), {}),
    "one strip": (8, "float32", (2_500, 2_500), {"blockysize": None}),
    "one strip of bytes": (4, "uint8", (3_000, 3_000), {"blockysize": None}),
    "Dask chunks": (4, "float32", (3_000, 3_000), {"tiled": True}),
    "ASCII grid": (1, "int32", (1_500, 1_500), {"driver": "AAIGrid"}),
}


def write_raster(layout, scale):
    """Written once and then reused. `scale` multiplies the width."""
    count, dtype, (height, width), options = LAYOUTS[layout]
    is_text, width = "driver" in options, scale * width
    name = f"{''.join(filter(str.isalnum, layout))}-{scale}.{'asc' if is_text else 'tif'}"
    path = Path(tempfile.gettempdir(), "geosample-layouts", name)
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        if not is_text:
            options = {"driver": "GTiff", "compress": "deflate", "zlevel": 1} | options
            options |= {"blockysize": height} if "blockysize" in options else {}
        transform = rasterio.Affine(10, 0, CORNER[0], 0, -10, CORNER[1])
        values = np.random.default_rng(0).integers(1, 200, (count, height, width), "uint8")
        profile = {"count": count, "height": height, "width": width, "dtype": dtype, "nodata": 0}
        with rasterio.open(path, "w", crs=CRS, transform=transform, **profile, **options) as file:
            file.write(values.astype(dtype, copy=False))
    return path


def streamed_map(layout, scale):
    import rioxarray

    path = write_raster(layout, scale)
    plots = gs.sample_domain(path, 2_000, random_state=0)
    model, layers, target = LinearRegression(), ["prediction"], plots.iloc[:, 0]
    if "classes" in layout:
        model, target = LogisticRegression(max_iter=5), target.astype(int) % 50
        layers += [f"prob_{label}" for label in range(50)]
    study = {"target": target.rename("y"), "layers": layers}

    def run():
        domain = rioxarray.open_rasterio(path, chunks=True) if "Dask" in layout else path
        with tempfile.TemporaryDirectory() as folder:
            gs.predict_map(model, plots, domain, out=f"{folder}/m.tif", **study)

    return {OURS: run}


JOBS = {
    f"layout: {layout}, {scale * height * width / 1e6:.3g}M cells": (
        partial(streamed_map, layout, scale),
        {},
    )
    for layout, (_, _, (height, width), _) in LAYOUTS.items()
    for scale in (1, 4)
}
