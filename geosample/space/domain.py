"""The prediction domain as points."""

from typing import Any

import numpy as np
import shapely

from geosample.arguments import refuse_unused, whole_number
from geosample.arrays import Array, in_proportion
from geosample.space.cloud import Cloud
from geosample.space.geometry import refuse_rows
from geosample.space.sites import Sites

DEFAULT_POINTS = 1000
MAX_POINTS = 1_000_000


def domain_cloud(sites: Sites, domain: Any, n_points: int | None = None) -> Cloud:
    """Points as given, or `n_points` spread evenly inside polygons, in the CRS of `sites`."""
    if domain is None:
        raise ValueError("domain is required: the points or polygons where the model will predict.")
    given = sites.beside(domain, "domain")
    dimensions = shapely.get_dimensions(given.shapes)
    if not dimensions.any():
        refuse_unused("to a domain of points, which are used as given", n_points=n_points)
        return Cloud(shapely.get_coordinates(given.shapes), sites.verdict.ruler)
    refuse_rows(
        dimensions != 2, given.index, "domain must be all points or all polygons, but is neither"
    )
    n_points = DEFAULT_POINTS if n_points is None else n_points
    xy = _spread(given, whole_number("n_points", n_points, 1, MAX_POINTS))
    return Cloud(xy, sites.verdict.ruler)


def _spread(domain: Sites, n_points: int) -> Array:
    """Points inside the polygons, with no random draw: the same domain gives the same points."""
    area = shapely.union_all(shapely.make_valid(domain.shapes))
    if area.area == 0:
        raise ValueError("domain is empty: its polygons have no area.")
    polygons = shapely.get_parts(shapely.get_parts(area))
    polygons = polygons[shapely.get_dimensions(polygons) == 2]
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(polygons))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3]
    if not domain.verdict.objection:
        return _inside(corners, shapely.area(triangles), n_points)
    # This map distorts area, so pick from surplus points by the ground each stands for.
    xy = _inside(corners, shapely.area(triangles), 10 * n_points)
    step = np.sqrt(area.area) * 1e-6
    here, east, north = (domain.verdict.ruler.place(xy + d) for d in ((0, 0), (step, 0), (0, step)))
    return xy[in_proportion(np.linalg.norm(np.cross(east - here, north - here), axis=1), n_points)]


def _inside(corners: Array, areas: Array, n_points: int) -> Array:
    a, b, c = corners[in_proportion(areas, n_points)].transpose(1, 0, 2)
    # The R2 sequence fills the unit square evenly; folding it in half fills a triangle.
    plastic = 1.324717957244746
    uv = (0.5 + np.arange(1, n_points + 1)[:, None] / [plastic, plastic**2]) % 1
    uv = np.where(uv.sum(axis=1, keepdims=True) > 1, 1 - uv, uv)
    return a + uv[:, :1] * (b - a) + uv[:, 1:] * (c - a)
