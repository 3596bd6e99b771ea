"""A domain of polygons, which has an outline but no features."""

from functools import partial

import numpy as np
import pandas as pd
import shapely

from geosample.core.arrays import Array, in_proportion
from geosample.domain.base import Chunk, Domain
from geosample.space.sites import Sites

_POINTS = 10_000


class PolygonDomain(Domain):
    def __init__(self, polygons: Sites) -> None:
        self._polygons = polygons

    def parts(self) -> list[int]:
        return [_POINTS]

    def read(self, part: int) -> Chunk:
        return Chunk(
            pd.DataFrame(index=range(part)), np.arange(part), partial(_spread, self._polygons, part)
        )

    def sample(self, n: int, rng: np.random.Generator) -> Chunk:
        return self.read(n)


def _spread(domain: Sites, n_points: int) -> Array:
    """Points inside the polygons, with no random draw: the same domain gives the same points."""
    area = shapely.union_all(shapely.make_valid(domain.shapes))
    if area.area == 0:
        raise ValueError("domain is empty: its polygons have no area.")
    polygons = shapely.get_parts(shapely.get_parts(area))
    polygons = polygons[shapely.get_dimensions(polygons) == 2]
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(polygons))
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3]
    if not domain.crs_check.problem:
        return _inside(corners, shapely.area(triangles), n_points)
    # This map distorts area, so pick from surplus points by the ground each stands for.
    xy = _inside(corners, shapely.area(triangles), 10 * n_points)
    step = np.sqrt(area.area) * 1e-6
    here, east, north = (
        domain.crs_check.metric.place(xy + d) for d in ((0, 0), (step, 0), (0, step))
    )
    return xy[in_proportion(np.linalg.norm(np.cross(east - here, north - here), axis=1), n_points)]


def _inside(corners: Array, areas: Array, n_points: int) -> Array:
    a, b, c = corners[in_proportion(areas, n_points)].transpose(1, 0, 2)
    # The R2 sequence fills the unit square evenly; folding it in half fills a triangle.
    plastic = 1.324717957244746
    uv = (0.5 + np.arange(1, n_points + 1)[:, None] / [plastic, plastic**2]) % 1
    uv = np.where(uv.sum(axis=1, keepdims=True) > 1, 1 - uv, uv)
    return a + uv[:, :1] * (b - a) + uv[:, 1:] * (c - a)
