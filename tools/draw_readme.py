"""Draw the README's pictures. Run it from the project's folder."""

import geopandas as gpd
import matplotlib.pyplot as plt
from sklearn.ensemble import RandomForestClassifier

import geosample as gs

STUDY = {"target": "forest", "features": ["elevation", "rainfall", "temperature"]}


def save(figure, name):
    figure.savefig(f"docs/images/{name}.png", dpi=90, bbox_inches="tight")


if __name__ == "__main__":
    plots, model = gpd.read_file("data/plots.gpkg"), RandomForestClassifier(30, random_state=0)
    folds = gs.spatial_block_cv(plots, cellsize="50 km", buffer="10 km", n_splits=5, random_state=0)
    save(folds.plot().figure, "folds")
    save(gs.evaluate(model, plots, folds, **STUDY).plot_scores("roc_auc").figure, "scores")
    mapped = gs.predict_map(model, plots, "data/landscape.tif", random_state=0, **STUDY)
    figure, axes = plt.subplots(1, 3, figsize=(16, 4.6), layout="compressed")
    for layer, ax in zip(["prob_yes", "expected_error", "dissimilarity"], axes, strict=True):
        mapped.plot(layer, ax)
    save(figure, "map")
