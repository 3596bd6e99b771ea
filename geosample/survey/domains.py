"""The candidates of any kind of domain."""

from collections.abc import Hashable
from typing import Any

import shapely

from geosample.core.aliases import Progress
from geosample.core.arguments import one_of
from geosample.core.errors import CRSError
from geosample.mapping.layered import Layered
from geosample.mapping.map import Map
from geosample.raster.rasters import as_rasters, is_raster_like
from geosample.survey.candidates import Candidates
from geosample.survey.map_layers import PREDICTION, is_on_points
from geosample.survey.raster_candidates import raster_candidates
from geosample.survey.vector_candidates import vector_candidates


def find_candidates(
    domain: Any, mapped: Hashable, within: Any, seed: int, progress: Progress, n_points: int
) -> Candidates:
    """Enough candidates for a sample of `n_points`."""
    one_of("progress", progress, ["auto", True, False])
    options: dict[str, Any] = {"mapped": mapped, "has_classes": None, "within": within}
    if isinstance(domain, Map):
        options["mapped"] = layer = PREDICTION if mapped is None else mapped
        one_of("mapped", layer, domain.layers)
        if layer == PREDICTION:
            options["has_classes"] = domain.classes is not None
    if isinstance(domain, Layered):
        domain = domain._as_points() if is_on_points(domain) else domain._as_rasters()
    if is_raster_like(domain):
        rasters = as_rasters(domain)
        return raster_candidates(rasters, n_points, seed=seed, progress=progress, **options)
    if isinstance(domain, shapely.Geometry):
        raise CRSError("domain has no CRS. Fix: domain = gpd.GeoSeries([domain], crs=...)")
    return vector_candidates(domain, n_points, seed=seed, **options)
