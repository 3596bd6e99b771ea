"""A domain of polygons, which has an outline but no features."""

from functools import partial

import numpy as np
import pandas as pd
import shapely

from geosample.core.arrays import Array, in_proportion
from geosample.domain.base import Chunk, Domain
from geosample.space.geometry import single_parts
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
    """Evenly spread points inside the polygons. The same domain always gives the same points."""
    corners, areas = _triangles(_union(domain), "domain is empty: its polygons have no area.")
    if not domain.crs_check.problem:
        return _evenly_inside(corners, areas, n_points)
    # This CRS distorts area, so choose from extra points in proportion to ground area.
    xy = _evenly_inside(corners, areas, 10 * n_points)
    return xy[in_proportion(_ground_areas(domain, xy, areas.sum()), n_points)]


def random_points(domain: Sites, n: int, rng: np.random.Generator, within: Sites | None) -> Array:
    """Independent random points inside the polygons, uniform by ground area."""
    area = _union(domain) if within is None else _union(domain) & _union(within)
    where = "" if within is None else " inside the `within` polygons"
    corners, areas = _triangles(area, f"domain is empty: its polygons have no area{where}.")

    def draw(size: int) -> Array:
        chosen = rng.choice(len(areas), size, p=areas / areas.sum())
        return _inside(corners[chosen], rng.random((size, 2)))

    if not domain.crs_check.problem:
        return draw(n)
    # This CRS distorts area, so accept each point in proportion to its ground area.
    kept = np.empty((0, 2))
    while len(kept) < n:
        xy = draw(n + _POINTS)
        ground = _ground_areas(domain, xy, areas.sum())
        kept = np.vstack([kept, xy[rng.random(len(xy)) < ground / ground.max()]])
    return kept[:n]


def _union(domain: Sites) -> shapely.Geometry:
    return shapely.union_all(shapely.make_valid(domain.shapes))


def _triangles(area: shapely.Geometry, if_empty: str) -> tuple[Array, Array]:
    if area.area == 0:
        raise ValueError(if_empty)
    polygons = single_parts(np.array([area]))[0]
    polygons = polygons[shapely.get_dimensions(polygons) == 2]
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(polygons))
    return shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3], shapely.area(triangles)


def _ground_areas(domain: Sites, xy: Array, map_area: float) -> Array:
    step = np.sqrt(map_area) * 1e-6
    here, east, north = (
        domain.crs_check.metric.place(xy + d) for d in ((0, 0), (step, 0), (0, step))
    )
    return np.linalg.norm(np.cross(east - here, north - here), axis=1)


def _evenly_inside(corners: Array, areas: Array, n_points: int) -> Array:
    plastic = 1.324717957244746  # The R2 sequence fills the unit square evenly.
    uv = (0.5 + np.arange(1, n_points + 1)[:, None] / [plastic, plastic**2]) % 1
    return _inside(corners[in_proportion(areas, n_points)], uv)


def _inside(corners: Array, uv: Array) -> Array:
    """Map one point of the unit square into each triangle, by folding the square in half."""
    a, b, c = corners.transpose(1, 0, 2)
    uv = np.where(uv.sum(axis=1, keepdims=True) > 1, 1 - uv, uv)
    return a + uv[:, :1] * (b - a) + uv[:, 1:] * (c - a)
