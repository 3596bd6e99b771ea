"""A check that the data's columns are in the units of the bands they are named after."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from geosample.core.arrays import Array, subsample
from geosample.core.errors import in_prose
from geosample.raster.bands import Band
from geosample.raster.reading import values_at
from geosample.space.sites import Sites

_CHECKED_ROWS, _FEWEST_VALUES = 12, 6
_LEAST_CORRELATION = 0.99
# The rasters may be of another year or a scenario, which seldom stretches a band by this much.
_LEAST_FACTOR = 1.6


def unit_caution(table: pd.DataFrame, sites: Sites, bands: Sequence[Band]) -> str | None:
    """Names the columns that are a multiple of their band, or the values of another."""
    bands = [b for b in bands if b.classes is None and table[b.name].dtype.kind in "iuf"]
    rows = subsample(len(sites), _CHECKED_ROWS, np.random.default_rng(0))
    at_rows, found = values_at(bands, sites.xy[rows], sites.crs)[0], []
    for band, values in zip(bands, at_rows, strict=True):
        own = table[band.name].iloc[rows].to_numpy(dtype=float, na_value=np.nan)
        if factor := _factor(own, values):
            if not 1 / _LEAST_FACTOR < factor < _LEAST_FACTOR:
                found.append(f"{band.name!r} is {factor:,.5g} times its band")
            continue
        twins = (b.name for b, other in zip(bands, at_rows, strict=True) if _is_same(own, other))
        if twin := next(twins, None):
            found.append(f"{band.name!r} holds the band {twin!r}")
    if not found:
        return None
    return (
        f"In the data, {in_prose(found, 5)}. Unless the rasters are a scenario, the map is wrong: "
        "take the columns from them with gs.extract."
    )


def _factor(own: Array, band: Array) -> float | None:
    """The slope of a column on a band, if the one is a straight function of the other."""
    known = np.isfinite(own) & np.isfinite(band)
    if min(len(set(own[known])), len(set(band[known]))) < _FEWEST_VALUES:
        return None
    (own_variance, covariance), (_, variance) = np.cov(own[known], band[known])
    is_straight = covariance**2 >= _LEAST_CORRELATION**2 * own_variance * variance
    return float(covariance / variance) if is_straight else None


def _is_same(own: Array, band: Array) -> bool:
    is_close = np.isclose(own, band, atol=0) | np.isnan(own) | np.isnan(band)
    return bool(is_close.all() and _factor(own, band))
