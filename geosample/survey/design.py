"""Drawing a probability sample of a map or a study area."""

from collections.abc import Hashable
from functools import partial

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geosample.core.aliases import Geometry, Progress
from geosample.core.arguments import Seed, refuse_unused, resolve_seed, whole_number
from geosample.core.arrays import Array
from geosample.core.errors import argument
from geosample.domain.opening import DomainLike
from geosample.mapping.map import Map
from geosample.survey.allocation import allocate, size_for_margin
from geosample.survey.candidates import Candidates, n_candidates
from geosample.survey.domains import find_candidates
from geosample.survey.groups import compact_groups, nearest_in_stratum
from geosample.survey.spreading import sampling_effort, spreading_axes


def design_sample(
    domain: Map | DomainLike,
    n: int | None = None,
    *,
    margin: float | None = None,
    mapped: Hashable = None,
    within: Geometry | shapely.Geometry | None = None,
    min_per_class: int | None = None,
    random_state: Seed = None,
    progress: Progress = "auto",
) -> gpd.GeoDataFrame:
    """Draw a probability sample, from which `assess_map` estimates accuracy, areas and means.

    Mapped classes are strata. Each stratum is split into groups that are compact in space and in
    what the map or the predictors say, and one point is drawn at random from each group, by
    ground area. Groups are smaller where the map's "expected_error" layer is high.

    Parameters
    ----------
    domain : Map, rasters, GeoDataFrame or GeoSeries
        A map from `predict_map` or from other software, a stack of predictors, polygons, or
        points. For points without a map, the numeric and categorical columns are the predictors.
    n : int, optional
        The number of points. Give either `n` or `margin`.
    margin : float, optional
        The half-width wanted for the 95% interval of the accuracy (0.05 for 5 percentage points),
        or of the mean (in the map's unit). The size follows from "expected_error". Without that
        layer, it assumes an accuracy of 0.5, or errors that vary as much as the map.
    mapped : str, optional
        The band or column that is the map. By default "prediction", "change", or a raster's only
        band. Up to 20 distinct whole numbers are taken as classes. For more, declare them with
        ``gs.Rasters(..., categorical=...)`` or a categorical column.
    within : GeoDataFrame, GeoSeries or shapely geometry, optional
        Sample only inside these polygons. The estimates then apply to that area.
    min_per_class : int, optional
        The fewest points in a mapped class that has enough cells. By default, a third of `n`
        shared equally among the classes, and from 2 to 50 each.
    random_state : int or NumPy generator, optional
        The seed is recorded in the column `seed`.
    progress : bool or "auto"
        Show a progress bar while rasters are read.

    Returns
    -------
    GeoDataFrame
        The points in random order, with the number of each `point`, its `stratum`, its `mapped`
        value, the `area` in km² that it represents, and its `inclusion` probability. Rows from a
        domain of points keep their index and columns, and `area` counts rows. The remaining
        columns record the design for `assess_map`: keep them.

    See Also
    --------
    assess_map : Estimates from the labelled sample.
    suggest_plots : Locations for new training plots.

    Examples
    --------
    >>> land = gs.datasets.make_landscape(resolution=50)
    >>> sample = gs.design_sample(land.rasters, 60, mapped="soil", random_state=0)
    >>> sorted(set(sample["stratum"]))
    ['clay', 'loam', 'sand']
    """
    if (n is None) == (margin is None):
        raise ValueError(f"Give either {argument('n')} or {argument('margin')}, but not both.")
    n = None if n is None else whole_number("n", n, 2)
    if min_per_class is not None:
        whole_number("min_per_class", min_per_class, 1)
    seed = resolve_seed(random_state)
    read = partial(find_candidates, domain, mapped, within, seed, progress)
    candidates = read(n or 1_000)
    if candidates.classes is None:
        refuse_unused("without a map of classes", min_per_class=min_per_class)
    if n is None:
        assert margin is not None
        n = size_for_margin(candidates, margin, min_per_class)
        if n_candidates(n) > n_candidates(1_000):
            candidates = read(n)
    return SpreadDesign(candidates, n, min_per_class).sample(seed)


class SpreadDesign:
    """The groups of a design, from which any number of samples can be drawn."""

    def __init__(self, candidates: Candidates, n: int, min_per_class: int | None = None) -> None:
        self._candidates = candidates
        sizes = allocate(candidates, n, min_per_class)
        self._axes = spreading_axes(candidates)
        self._coordinates = np.hstack(list(self._axes.values()))
        effort = sampling_effort(candidates)
        self._groups = compact_groups(self._coordinates, effort, candidates.by_stratum, sizes)
        self.areas = self._groups.totals(candidates.weights)

    def draw(self, rng: np.random.Generator) -> tuple[Array, Array]:
        """The candidate drawn from each group, and the group of its nearest drawn neighbour."""
        chosen = self._groups.draw(self._candidates.weights, rng)
        return chosen, nearest_in_stratum(
            self._coordinates[chosen], self._candidates.strata[chosen]
        )

    def sample(self, seed: int) -> gpd.GeoDataFrame:
        """One draw, with the columns that `assess_map` reads.

        Their names have at most ten characters, which is the limit in a shapefile.
        """
        rng = np.random.default_rng([seed, 1])  # Independent of the choice of candidates.
        found, (chosen, neighbors) = self._candidates, self.draw(rng)
        strata, numbers = found.strata[chosen], rng.permutation(len(chosen)) + 1
        values = np.nan if found.values is None else found.values[chosen]
        labels = None if found.classes is None else found.classes[strata].to_numpy()
        columns = {
            "point": numbers,
            "stratum": "all" if labels is None else labels,
            "mapped": values if labels is None else labels,
            "area": self.areas,
            # A location in a polygon has no area, and so no probability of its own.
            "inclusion": found.cell_areas[chosen] / self.areas
            if found.cell_areas.any()
            else np.nan,
            "neighbor": np.where(neighbors < 0, 0, numbers[neighbors]),
        }
        if found.values is not None:
            columns |= {"map_value": values, "map_mean": found.mean_value}
        columns |= {
            "strat_area": np.bincount(strata, self.areas)[strata],
            "area_unit": found.area_unit,
            "n_points": len(chosen),
            "n_strata": len(found.by_stratum),
            "spread_by": " + ".join(self._axes),
            "seed": seed,
        }
        order = np.argsort(numbers)
        return _joined(pd.DataFrame(columns).take(order), found.points(chosen[order]))


def _joined(columns: pd.DataFrame, points: gpd.GeoDataFrame) -> gpd.GeoDataFrame:
    """The design's columns first. A column of the domain with the same name gets a suffix."""
    taken = {*columns, "map_value", "map_mean"}
    points = points.rename(columns=lambda n: f"{n}_domain" if str(n).lower() in taken else n)
    for position, (name, values) in enumerate(columns.items()):
        points.insert(position, name, values.array)
    return points
