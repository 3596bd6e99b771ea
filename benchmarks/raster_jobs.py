"""Jobs on rasters: 10 deflated float32 bands, tiled, striped, or in a file each."""

import tempfile
from functools import partial
from pathlib import Path

import geopandas as gpd
import numpy as np
import rasterio
import shapely
from jobs import CORNER, CRS, OURS

import geosample as gs

CELL = 30
NAMES = [f"band_{number}" for number in range(1, 11)]
LAYOUTS = ["tiled", "striped", "files"]


def write_rasters(layout="tiled", side=4_000, pattern="waves"):
    """The paths of the test raster, which is written once, in bounded memory, and then reused."""
    folder = Path(tempfile.gettempdir()) / f"geosample-{len(NAMES)}-{pattern}-{layout}-{side}"
    groups = [[name] for name in NAMES] if layout == "files" else [NAMES]
    paths = [folder / f"{names[0] if layout == 'files' else 'stack'}.tif" for names in groups]
    folder.mkdir(parents=True, exist_ok=True)
    transform = rasterio.Affine(CELL, 0, CORNER[0], 0, -CELL, CORNER[1] + CELL * side)
    profile = {"width": side, "height": side, "crs": CRS, "transform": transform, "nodata": -9999}
    profile |= {"driver": "GTiff", "dtype": "float32", "compress": "deflate", "BIGTIFF": "IF_SAFER"}
    for path, names in zip(paths, groups, strict=True):
        if path.exists():
            continue
        draft = path.with_suffix(".part")
        with rasterio.open(
            draft, "w", count=len(names), tiled=layout != "striped", **profile
        ) as out:
            out.descriptions = names
            for top in range(0, side, 256):
                rows = np.arange(top, min(top + 256, side))
                bands = [PATTERNS[pattern](NAMES.index(name), rows, side) for name in names]
                out.write(np.array(bands, "float32"), window=((top, rows[-1] + 1), (0, side)))
        draft.rename(path)
    return paths


def _waves(number, rows, side):
    """Smooth waves with noise, which compress about as poorly as real float data does."""
    rng, turns = np.random.default_rng([number, rows[0]]), (3 + 2 * number) / side
    waves = np.sin(rows[:, None] * turns + number) + np.cos(np.arange(side) * (20 / side - turns))
    return waves + rng.normal(0, 0.1, waves.shape)


def _correlated(number, rows, side):
    """Mixtures of the same three fields, like climate variables or spectral bands."""
    shares = np.random.default_rng(number).normal(0, 0.6, 3)
    shared = sum(share * _waves(field, rows, side) for field, share in enumerate(shares))
    return shared + 0.1 * _waves(3 + number, rows, side)


def _noise(number, rows, side):
    """The worst case for trees and neighbour searches: no cell resembles the next."""
    return np.random.default_rng([number, rows[0]]).normal(size=(len(rows), side))


PATTERNS = {"waves": _waves, "correlated": _correlated, "noise": _noise}


def scattered_points(n, side=4_000):
    xy = CORNER + np.random.default_rng(0).uniform(0, CELL * side, (n, 2))
    return gpd.GeoDataFrame(geometry=shapely.points(xy), crs=CRS)


def extract_points(layout, n):
    import rioxarray
    import xarray

    paths, data = write_rasters(layout), scattered_points(n)

    def sample():
        for path in paths:
            with rasterio.open(path) as dataset:
                np.array(list(dataset.sample(data.get_coordinates().to_numpy())))

    def select():
        at = {axis: xarray.DataArray(v.to_numpy()) for axis, v in data.get_coordinates().items()}
        for path in paths:
            with rioxarray.open_rasterio(path) as array:
                array.sel(at, method="nearest").to_numpy()

    peer = {"rioxarray sel": select} if n > 1_000 else {"rasterio.sample": sample}
    return {OURS: lambda: gs.extract(data, paths), **peer}


def extract_polygons(n):
    from exactextract import exact_extract

    paths, data = write_rasters(), scattered_points(n).buffer(300).to_frame("geometry")
    return {
        OURS: lambda: gs.extract(data, paths),
        "exactextract": lambda: exact_extract(str(paths[0]), data, "mean", output="pandas"),
    }


def background(n):
    import elapid

    paths = write_rasters()
    return {
        OURS: lambda: gs.sample_domain(paths, n, random_state=0),
        "elapid": lambda: elapid.annotate(
            elapid.sample_raster(paths[0], n), str(paths[0]), quiet=True
        ),
    }


_PREPARE = {
    **{
        f"raster: extract {n:,} points, {layout}": partial(extract_points, layout, n)
        for n in (100, 100_000)
        for layout in LAYOUTS
    },
    "raster: extract 2,000 polygons": partial(extract_polygons, 2_000),
    "raster: 10,000 background points": partial(background, 10_000),
}
JOBS = {name: (prepare, {}) for name, prepare in _PREPARE.items()}
