"""Finding the training rows at whose place a domain has other feature values."""

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.columns import numbers
from geosample.domain.cells import RasterDomain
from geosample.domain.points import PointDomain
from geosample.mapping.feature_domain import FeatureDomain
from geosample.raster.bands import table_of
from geosample.raster.reading import values_at
from geosample.raster.zonal import values_under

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
