"""Folds of whole groups, and of groups and periods."""

from typing import Any

import geopandas as gpd
import numpy as np

from geosample.core.arguments import Seed, refuse_unused
from geosample.core.arrays import Array, dense_codes
from geosample.core.columns import categories
from geosample.core.errors import FoldError, listing
from geosample.folds.folds import Folds
from geosample.folds.rule import NEVER_TESTED
from geosample.schemes.periods import chronologies
from geosample.schemes.recipe import Recipe
from geosample.space.units import Distance

MAX_TIME_SPLITS = 1_000
# A fold for each location and period suits years or seasons. More periods than this are dates.
_FEW_PERIODS = 50
_MAX_PAIRS = 10_000


def spatial_leave_location_out_cv(
    data: gpd.GeoDataFrame,
    group: Any,
    *,
    time: Any = None,
    n_splits: int | None = None,
    radius: Distance | None = None,
    buffer: Distance | None = None,
    stratify: Any = None,
    n_repeats: int = 1,
    random_state: Seed = None,
) -> Folds:
    """Hold out whole groups, such as counties or stations. Takes any CRS without radius or buffer.

    Parameters
    ----------
    group : column name or values
        Each row's location.
    time : column name or values, optional
        Each row's period. Training rows then share neither a location nor a period with the test
        rows. By default each pair of location and period is a fold, so every row is tested. With
        `n_splits`, each fold tests one set of locations in one set of periods, as in Meyer et
        al. (2018), and the rows of other combinations are only trained on. Dates, numbers and
        ordered categories are cut into runs of consecutive periods; other labels are dealt.
    n_splits : int, optional
        Deal the groups into this many folds. By default each is a fold, in sorted order.
    radius, buffer, stratify, n_repeats, random_state
        As in `spatial_block_cv`.

    Examples
    --------
    >>> visits = gs.from_xy(
    ...     {"x": [0, 0, 1, 1], "y": 0, "site": list("aabb"), "year": [2020, 2021] * 2}, crs=4326
    ... )
    >>> gs.spatial_leave_location_out_cv(visits, "site")[0].train
    array([2, 3])
    >>> gs.spatial_leave_location_out_cv(visits, "site", time="year")[0].train
    array([3])
    """
    if time is not None:
        # A radius would pull a location's other periods into the test set, leaving none to train.
        refuse_unused("together with time", radius=radius)
    recipe = Recipe(
        "Leave-location-out" if time is None else "Leave-location-and-time-out",
        data,
        radius=radius,
        buffer=buffer,
        stratify=stratify,
        n_repeats=n_repeats,
        random_state=random_state,
    )
    locations, places = categories(recipe.design_values(group, "group"))
    if time is None:
        labels = recipe.spread(locations, n_splits, "groups")
        names = [str(place) for place in places] if labels.max() + 1 == len(places) else None
        return recipe.folds(labels, names=names)
    periods, times = categories(recipe.design_values(time, "time"))
    n_folds = recipe.count_folds(n_splits, len(places), "groups")
    if n_splits is None:
        recipe.count_folds(None, len(times), "periods")
        recipe.deterministic("with one fold per location and period")
        pairs, labels = dense_codes(locations * len(times) + periods)
        if len(pairs) >= (_MAX_PAIRS if len(times) <= _FEW_PERIODS else MAX_TIME_SPLITS):
            raise FoldError(
                f"One fold per location and period would make {len(pairs):,} folds, from "
                f"{len(places):,} locations and {len(times):,} periods. Set n_splits, such as "
                "n_splits=5, or give longer periods as time, such as data['date'].dt.year."
            )
        at, when = places[pairs // len(times)], times[pairs % len(times)]
        names = [f"{place}, {period}" for place, period in zip(at, when, strict=True)]
        return recipe.folds(labels[None], names=names, apart=(locations, periods))
    if n_folds > MAX_TIME_SPLITS:
        raise ValueError(f"With time, n_splits can be {MAX_TIME_SPLITS:,} at most.")
    orders = chronologies(times)
    if len(orders) > 1:
        raise ValueError(
            f"The dates in time ({listing(times, 3)}) can be read in more than one order. Write "
            "them as in 2020-03-25, or convert them with pd.to_datetime(..., format=...)."
        )
    periods = orders[0][periods] if len(orders) == 1 else periods
    n_periods = int(periods.max()) + 1
    recipe.count_folds(n_folds, n_periods, "periods")
    runs = periods * n_folds // n_periods if len(orders) == 1 else None
    labels = recipe.repeat(lambda: _paired(recipe, locations, periods, runs, n_folds))
    return recipe.folds(labels, apart=(locations, periods))


def _paired(
    recipe: Recipe, locations: Array, periods: Array, runs: Array | None, n_folds: int
) -> Array:
    """Sets of locations matched to sets of periods so that the most rows are tested."""
    from scipy.optimize import linear_sum_assignment

    by_place = recipe.assign(locations, np.ones(n_folds))
    by_time = recipe.assign(periods, np.ones(n_folds)) if runs is None else runs
    rows = np.zeros((n_folds, n_folds))
    np.add.at(rows, (by_place, by_time), 1)
    worth = np.where(rows > 0, rows + recipe.rng.random(rows.shape) / n_folds, -len(locations))
    folds, partner = linear_sum_assignment(worth, maximize=True)
    if not rows[folds, partner].all():
        raise FoldError(
            f"Some of the {n_folds} folds have no rows in both their locations and their periods. "
            "Use fewer folds, or n_splits=None."
        )
    return np.where(partner[by_place] == by_time, by_place, NEVER_TESTED)
