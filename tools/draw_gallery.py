"""Draw the pictures of the manual's gallery from simulated data.

    python tools/draw_gallery.py [NAME ...]

To add a tile, write a function with `@tile` that draws on `ax`, run this script with its name, and
list the picture in docs/index.md.
"""

import sys
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from PIL import Image
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

import geosample as gs

FOLDER = Path(__file__).parents[1] / "docs" / "images" / "gallery"
LAND = gs.datasets.make_landscape(random_state=1)
PLOTS = LAND.sample(600, design="clustered", n_clusters=80)
FOREST = RandomForestRegressor(50, min_samples_leaf=2, random_state=0)
BIOMASS = {"target": "biomass", "features": LAND.features}
TILES = {}


def tile(draw):
    TILES[draw.__name__] = draw
    return draw


@cache
def block_folds():
    return gs.spatial_block_cv(PLOTS, cellsize="50 km", n_splits=5, random_state=0)


@cache
def biomass_map():
    return gs.predict_map(FOREST, PLOTS, LAND.rasters, random_state=0, **BIOMASS)


@tile
def folds(ax):
    block_folds().plot(ax=ax)


@tile
def scores(ax):
    gs.evaluate(FOREST, PLOTS, block_folds(), **BIOMASS).plot_scores("rmse", by="block", ax=ax)


@tile
def prediction(ax):
    biomass_map().plot("prediction", ax=ax)


@tile
def error(ax):
    biomass_map().plot("expected_error", ax=ax)


@tile
def species(ax):
    records = LAND.grid.sample(150, weights=LAND.grid["elevation"].rank() ** 4, random_state=0)
    background = gs.sample_domain(LAND.rasters, 1500, random_state=0)
    data = pd.concat([records.assign(occ=1), background.assign(occ=0)], ignore_index=True)
    model = RandomForestClassifier(50, min_samples_leaf=20, class_weight="balanced", random_state=0)
    options = {"target": "occ", "features": LAND.features, "layers": ["prob_1"]}
    gs.predict_map(model, data, LAND.rasters, **options).plot("prob_1", ax=ax)
    records.plot(ax=ax, color="white", edgecolor="black", linewidth=0.4, markersize=6)


@tile
def forecast(ax):
    stations = PLOTS.sample(30, random_state=0).assign(station=range(30))
    months = pd.DataFrame({"date": pd.date_range("2021", "2024", freq="MS")})
    visits = stations.merge(months, how="cross")
    gs.forecast_cv(visits, "date", n_splits=4, horizon="6 months", gap="2 months").plot_time(ax=ax)


@tile
def change(ax):
    model = RandomForestClassifier(50, min_samples_leaf=10, random_state=0)
    options = {"target": "forest", "features": ["rainfall", "temperature"], "layers": "prediction"}
    fitted = gs.fit_map(model, PLOTS, LAND.grid, **options)
    warmer = LAND.grid.assign(temperature=LAND.grid["temperature"] + 1.5)
    gs.map_change(fitted.predict(LAND.grid), fitted.predict(warmer)).plot(ax=ax)


@tile
def zones(ax):
    districts = gs.spatial_clustering_cv(LAND.grid[::40], n_splits=14, random_state=0).regions
    biomass_map().aggregate(districts.clip(LAND.area)).plot(ax=ax)


@tile
def validation(ax):
    options = {"target": "soil", "features": LAND.features[:4], "layers": "prediction"}
    mapped = gs.predict_map(
        RandomForestClassifier(30, random_state=0), PLOTS, LAND.rasters, **options
    )
    sample = gs.extract(gs.design_sample(mapped, 200, random_state=0), LAND.rasters)
    gs.assess_map(sample, observed="soil").plot(ax=ax)
    ax.locator_params("x", nbins=4)


def save(name):
    figure, ax = plt.subplots(figsize=(4, 3), dpi=120, layout="compressed")
    TILES[name](ax)
    ax.set_title("")  # The tile has a caption.
    if ax.get_aspect() == 1:  # Coordinates are too small to read on a small map.
        ax.set_axis_off()
    path = FOLDER / f"{name}.png"
    figure.savefig(path)
    plt.close(figure)
    Image.open(path).convert("RGB").quantize(256).save(path, optimize=True)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name in sys.argv[1:] or TILES:
        save(name)
