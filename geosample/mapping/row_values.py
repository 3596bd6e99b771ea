"""The training rows' features, compared with the domain's values at the same places."""

import numpy as np
import pandas as pd

from geosample.core.arrays import Array, subsample
from geosample.core.columns import numbers
from geosample.core.errors import in_prose
from geosample.domain.cells import RasterDomain
from geosample.domain.points import PointDomain
from geosample.mapping.feature_domain import FeatureDomain
from geosample.raster.bands import table_of
from geosample.raster.reading import values_at
from geosample.raster.zonal import values_under

_CHECKED_ROWS, _FEWEST_VALUES = 12, 6
_LEAST_CORRELATION = 0.99
# The rasters may be of another year or a scenario, which seldom scales a band by this much.
_LEAST_FACTOR = 1.6
# In standard deviations of the feature. Rounding and interpolation change a value by less.
_LEAST_CHANGE = 0.25


def changed_rows(domain: FeatureDomain) -> Array:
    """A mask of the training rows at whose place the domain has other values, as in another year.

    A row outside the domain is unchanged, since nothing is known to the contrary.
    """
    schema = domain.schema
    rows, found = _values_at_rows(domain)
    own, is_changed = schema.table.take(rows), np.zeros(len(schema.table), dtype=bool)
    for name in domain.own_features:
        if name in schema.levels:
            pair = [table[name].astype(object).reset_index(drop=True) for table in (own, found)]
            differs = ((pair[0] != pair[1]) & pair[0].notna() & pair[1].notna()).to_numpy()
        else:
            spread = pd.Series(numbers(schema.table, name, "data")).std()
            change = np.abs(numbers(found, name, "domain") - numbers(own, name, "data"))
            differs = (change > _LEAST_CHANGE * spread) & (spread > 0)
        is_changed[rows[differs]] = True
    return is_changed


def _values_at_rows(domain: FeatureDomain) -> tuple[Array, pd.DataFrame]:
    """Training rows, and the domain's features there. Points must coincide with a row."""
    sites, places = domain.schema.sites, domain.places
    if isinstance(places, RasterDomain):
        if sites.all_points:
            found = values_at(places.bands, sites.xy, sites.crs)[0]
        else:
            found = values_under(places.bands, sites.shapes, sites.crs)[0]
        return np.arange(len(sites)), table_of(places.bands, found)
    assert isinstance(places, PointDomain)
    points = places.read(slice(0, len(places.index)))
    ours, theirs = (pd.DataFrame(xy).reset_index() for xy in (sites.xy, points.xy))
    pairs = ours.merge(theirs.drop_duplicates([0, 1]), on=[0, 1])
    return pairs["index_x"].to_numpy(), points.table.take(pairs["index_y"])


def unit_warning(domain: FeatureDomain) -> str | None:
    """Names the columns that seem to be in other units than their band, or to be another band."""
    if not isinstance(domain.places, RasterDomain):
        return None
    table, sites = domain.schema.table, domain.schema.sites
    bands = [
        band
        for band in domain.places.bands
        if band.classes is None and table[band.name].dtype.kind in "iuf"
    ]
    rows = subsample(len(sites), _CHECKED_ROWS, np.random.default_rng(0))
    at_rows, found = values_at(bands, sites.xy[rows], sites.crs)[0], []
    for band, values in zip(bands, at_rows, strict=True):
        column = table[band.name].to_numpy(dtype=float, na_value=np.nan)
        own = column[rows]
        if not (factor := _factor(own, values)):
            twins = (b for b, other in zip(bands, at_rows, strict=True) if _is_same(own, other))
            if twin := next(twins, None):
                found.append(f"{band.name!r} holds the band {twin.name!r}")
        elif not 1 / _LEAST_FACTOR < factor < _LEAST_FACTOR:
            found.append(f"{band.name!r} is {factor:,.5g} times its band")
        elif abs(shift := np.nanmean(own - values)) > np.nanmax(column) - np.nanmin(column):
            found.append(f"{band.name!r} differs from its band by {shift:,.5g}")
    if not found:
        return None
    return (
        f"In the data, {in_prose(found, 5)}. Unless the rasters are a scenario, the map is wrong. "
        "Use the same units in both, or take the columns from the rasters with gs.extract."
    )


def _factor(own: Array, band: Array) -> float | None:
    """The slope of a column on a band, if their relation is linear."""
    known = np.isfinite(own) & np.isfinite(band)
    if min(len(set(own[known])), len(set(band[known]))) < _FEWEST_VALUES:
        return None
    (own_variance, covariance), (_, variance) = np.cov(own[known], band[known])
    is_linear = covariance**2 >= _LEAST_CORRELATION**2 * own_variance * variance
    return float(covariance / variance) if is_linear else None


def _is_same(own: Array, band: Array) -> bool:
    is_close = np.isclose(own, band, atol=0) | np.isnan(own) | np.isnan(band)
    return bool(is_close.all() and _factor(own, band))
