"""A map's layers as pictures and as files."""

from functools import cache

import numpy as np
import pytest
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
