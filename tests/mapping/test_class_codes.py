"""A whole-number class is the same in the data, the array, the GeoTIFF and `extract`."""

import numpy as np
import pytest
import rasterio
from matplotlib.colors import to_rgba
from numpy.testing import assert_array_equal
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import geosample as gs
from tests.raster.rasters import write
from tests.support import ROOT


@pytest.fixture
def plots():
    return gs.sample_domain(write(), 9)


@pytest.mark.parametrize("out", [None, "streamed.tif"])
@pytest.mark.parametrize(
    "classes",
    [[7, 1, 3], [-9999, 0, 999], [2.0, 4.0, 9.0], [1, 2**24 + 1, 2**40 + 1], ["11", "9", "42"]],
)
def test_codes_are_kept(plots, classes, out):
    labels = np.repeat(classes, 3).tolist()
    codes = np.array(labels, dtype=float).reshape(3, 3)
    study = {"target": "y", "layers": "prediction", "out": out}
    mapped = gs.predict_map(DecisionTreeClassifier(), plots.assign(y=labels), "g.tif", **study)
    mapped.to_file("m.tif")
    with rasterio.open("m.tif") as file:
        assert_array_equal(file.read(1), codes)
    assert_array_equal(mapped["prediction"], codes)
    for form in ("m.tif", mapped.to_xarray()):
        assert gs.extract(plots.geometry, form)["prediction"].tolist() == labels
    ax = mapped.plot()
    colours = ax.images[0].get_array()[:, 0] / 255
    legend = ax.get_legend() or ax.figure.legends[0]
    keys = dict(zip((t.get_text() for t in legend.get_texts()), legend.legend_handles, strict=True))
    for label, colour in zip(classes, colours, strict=True):
        assert to_rgba(keys[str(label)].get_color()) == pytest.approx(colour, abs=0.01)


def test_xgboost_maps_codes_that_it_never_saw(plots):
    labels = np.repeat([7, 1, 3], 3)
    model = XGBClassifier(n_estimators=9, min_child_weight=0, n_jobs=1)
    mapped = gs.predict_map(model, plots.assign(y=labels), "g.tif", target="y", layers="prediction")
    assert_array_equal(mapped["prediction"].ravel(), labels)


@pytest.mark.parametrize(
    ("name", "classes"), [("numbers", [1, 3, 7]), ("names", ["water", "forest", "crop"])]
)
def test_maps_of_version_0_2_open_with_their_classes(plots, name, classes):
    found = gs.extract(plots.geometry, ROOT / "tests" / "mapping" / "maps_0.2" / f"{name}.tif")
    assert found["prediction"].tolist() == classes * 3
