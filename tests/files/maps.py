"""Small maps for the tests of styles."""

import numpy as np
from sklearn.naive_bayes import GaussianNB

import geosample as gs

LAND = gs.datasets.make_landscape(resolution=30)
PLOTS = LAND.sample(90, random_state=0)
STUDY = {"features": ["elevation", "rainfall"]}
AWKWARD_NAMES = ['<a b="c">&amp;', "{{ 7 * 7 }} --> ]]>", "森林 l'été"]


def class_map(classes, domain=LAND.rasters, *, layers=None, **options):
    """A map of classes that follow the elevation, in the order given."""
    ranks = PLOTS["elevation"].rank(method="first").to_numpy(dtype=int) - 1
    data = PLOTS.assign(cover=np.array(classes)[ranks * len(classes) // len(PLOTS)])
    layers = layers or ["prediction", f"prob_{classes[0]}"]
    return gs.predict_map(
        GaussianNB(), data, domain, target="cover", layers=layers, **STUDY, **options
    )


def plotted_cells(ax):
    """The RGBA colour of each cell in a plot of a raster, from 0 to 1."""
    return np.asarray(ax.images[0].get_array()) / 255
