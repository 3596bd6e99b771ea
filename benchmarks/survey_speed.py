"""CPU time and peak memory of design_sample on large domains. Each job has a process of its own."""

import resource
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import geopandas as gpd
import numpy as np
import rasterio
from landscapes import print_table
from rasterio.windows import Window

import geosample as gs

POINTS = 500


def write_map(path: Path, side: int, has_classes: bool) -> None:
    """A smooth pattern with noise; numbers come with an expected error."""
    rng, x = np.random.default_rng(0), np.arange(side) / side
    names, dtype = (
        (["prediction"], "uint8") if has_classes else (["prediction", "expected_error"], "float32")
    )
    transform = rasterio.Affine(30, 0, 350_000, 0, -30, 5_000_000)
    layout = {"tiled": True, "compress": "deflate", "zlevel": 1}
    with rasterio.open(
        path, "w", "GTiff", side, side, len(names), 32633, transform, dtype, **layout
    ) as file:
        file.descriptions = names
        for top in range(0, side, 256):
            y = x[top : top + 256, None]
            values = 4 + 2 * np.sin(9 * x) + np.cos(13 * y) + rng.random((len(y), side))
            layers = np.array([values.round(2), 1 + x + y][: len(names)], dtype)
            file.write(layers, window=Window(0, top, side, len(y)))


def measure(domain: Path | None) -> dict[str, str]:
    if domain is None:
        x, y, value = np.random.default_rng(0).random((3, 1_000_000))
        geometry = gpd.points_from_xy(400_000 + 1e5 * x, 5e6 + 1e5 * y, crs=32633)
        domain = gpd.GeoDataFrame({"prediction": value}, geometry=geometry)
    start = time.process_time()
    gs.design_sample(domain, POINTS, random_state=0)
    seconds = time.process_time() - start
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    return {"CPU seconds": f"{seconds:.1f}", "peak MB": f"{megabytes:,.0f}"}


def main() -> None:
    with TemporaryDirectory() as folder, ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = {"1,000,000 points": pool.submit(measure, None).result()}
        for side in (1_000, 10_000):
            for kind in ("classes", "numbers"):
                path = Path(folder, f"{kind}.tif")
                pool.submit(write_map, path, side, kind == "classes").result()
                rows[f"{side**2:,} cells of {kind}"] = pool.submit(measure, path).result()
    print_table(f"{POINTS} points from", rows)


if __name__ == "__main__":
    main()
