"""A check that a domain's bands are in the units of the training data."""

import numpy as np

from geosample.core.arrays import Array, subsample
from geosample.core.errors import in_prose
from geosample.domain.cells import RasterDomain
from geosample.mapping.feature_domain import FeatureDomain
from geosample.raster.reading import values_at

_FIRST_ROWS, _CHECKED_ROWS, _FEWEST_VALUES = 3, 12, 6
_LEAST_CORRELATION = 0.99
# The rasters may be of another year or a scenario, which seldom scales a band by this much.
_LEAST_FACTOR = 1.6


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
    # Each row costs a block of every band, and a few suffice to recognise extracted values.
    first, columns = rows[:: _CHECKED_ROWS // _FIRST_ROWS], table[[band.name for band in bands]]
    given = columns.take(first).to_numpy(dtype=float, na_value=np.nan).T
    is_equal = given == values_at(bands, sites.xy[first], sites.crs)[0]
    if is_equal.all() and given.any(axis=1).all():  # Zero is the same in most units.
        return None
    at_rows, found = values_at(bands, sites.xy[rows], sites.crs)[0], []
    at_cells = at_rows
    if np.isnan(at_rows).any(axis=0).sum() > len(rows) - _FEWEST_VALUES:  # As in another region.
        cells = domain.places.sample(_CHECKED_ROWS, np.random.default_rng(0)).table
        at_cells = cells[[band.name for band in bands]].to_numpy().T
    for band, values, sampled in zip(bands, at_rows, at_cells, strict=True):
        column = table[band.name].to_numpy(dtype=float, na_value=np.nan)
        own = column[rows]
        factor = _factor(own, values)
        equal = (b.name for b, other in zip(bands, at_rows, strict=True) if _is_same(own, other))
        if factor and not 1 / _LEAST_FACTOR < factor < _LEAST_FACTOR:
            found.append(f"{band.name!r} is {factor:,.5g} times its band")
        elif not factor and (name := next(equal, None)):
            found.append(f"{band.name!r} has the values of the band {name!r}")
        elif _are_apart(column, sampled):
            found.append(
                f"{band.name!r} runs from {np.nanmin(column):,.5g} to {np.nanmax(column):,.5g}, "
                f"but its band is near {np.nanmedian(sampled):,.5g}"
            )
    if not found:
        return None
    return (
        f"In the data, {in_prose(found, 5)}. Unless the rasters are a scenario, the map is wrong. "
        "Use the same units in both, or take the columns from the rasters with gs.extract."
    )


def _are_apart(column: Array, cells: Array) -> bool:
    """Whether all the sampled cells lie on one side of the training range."""
    known, cells = column[np.isfinite(column)], cells[np.isfinite(cells)]
    if min(len(set(known)), len(cells)) < _FEWEST_VALUES:
        return False
    return bool(cells.min() > known.max() or cells.max() < known.min())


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
