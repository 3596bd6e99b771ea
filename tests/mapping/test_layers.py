"""A map's layers as pictures and as files."""

from functools import cache

import geopandas as gpd
import numpy as np
import pytest
import rasterio
from sklearn.linear_model import Ridge

import geosample as gs
from tests.support import FEATURES, landscape


@cache
def biomass_map(domain):
    return streamed_map(getattr(landscape(), domain), None)


def streamed_map(domain, out):
    study = {"target": "biomass", "features": FEATURES, "random_state": 0}
    layers = ["prediction", "lower", "upper", "expected_error"]
    plots = landscape().sample(60)
    return gs.predict_map(Ridge(), plots, domain, layers=layers, out=out, **study)


@pytest.mark.parametrize("domain", ["rasters", "grid"])
def test_a_prediction_and_its_interval_share_one_colour_scale(domain):
    mapped = biomass_map(domain)
    (limits,) = {mapped.plot(n).figure.axes[1].get_ylim() for n in ("lower", "prediction", "upper")}
    assert limits == pytest.approx((np.nanmin(mapped["lower"]), np.nanmax(mapped["upper"])))


@pytest.mark.parametrize("out", [None, "map.tif"])
def test_the_error_of_a_map_writes_its_own_band_alone(out):
    mapped = streamed_map(landscape().rasters, out)
    mapped.error.to_file("error.tif")
    with rasterio.open("error.tif") as file:
        assert file.descriptions == ("expected_error",)
        np.testing.assert_array_equal(file.read(1), mapped["expected_error"])
    if out:
        with pytest.raises(ValueError, match="being read"):
            mapped.error.to_file(out, overwrite=True)


def test_the_error_on_points_writes_its_own_field_alone():
    mapped = biomass_map("grid")
    mapped.error.to_file("error.gpkg")
    assert {*gpd.read_file("error.gpkg", layer="map")} & {*mapped.layers} == {"expected_error"}
