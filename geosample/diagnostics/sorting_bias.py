"""Spatial sorting bias: how well distance to the training presences predicts the test rows."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeAlias

import geopandas as gpd
import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from geosample import plotting
from geosample.core.aliases import ColumnOrValues, Geometry
from geosample.core.arguments import Seed, resolve_seed
from geosample.core.arrays import Array
from geosample.core.columns import flags
from geosample.core.result import Narrative, Result
from geosample.diagnostics.auc import roc_auc
from geosample.folds.folds import Folds, rule_of
from geosample.space.coordinates import coordinate_columns
from geosample.space.sites import Sites
from geosample.space.units import Unit

if TYPE_CHECKING:
    from matplotlib.axes import Axes

Places: TypeAlias = Geometry | pd.DataFrame | ArrayLike
_ANY_PLANE = 'LOCAL_CS["plane",LOCAL_DATUM["none",0],UNIT["map units",1.0000001]]'


@dataclass(frozen=True, eq=False, repr=False)
class SortingBias(Result):
    """The spatial sorting bias of a test set, as returned by `spatial_sorting_bias`.

    Attributes
    ----------
    presence, absence : float
        The mean distance from test presences, and from test absences, to a training presence.
    ssb : float
        Their ratio. A value near 1 means no bias. Near 0, distance alone gives a good score.
    unit : str

    See Also
    --------
    spatial_sorting_bias : Compute the sorting bias.

    Examples
    --------
    >>> gs.spatial_sorting_bias([[1, 0]], [[0, 4]], reference=[[0, 0]])
    Spatial sorting bias 0.25 (1 is unbiased)
              n mean_distance
    presence  1   1 map units
    absence   1   4 map units
    """

    presence: float
    absence: float
    ssb: float
    unit: str
    _distances: dict[str, Array] = field(repr=False)
    _unit: Unit = field(repr=False)

    @property
    def title(self) -> str:
        return f"Spatial sorting bias {self.ssb:.2f} (1 is unbiased)"

    def _narrative(self) -> Narrative:
        method = "Spatial sorting bias was measured as in Hijmans (2012, doi:10.1890/11-0826.1)."
        return Narrative(method=[method])

    def _printed_table(self) -> pd.DataFrame:
        table = self.summary().drop(columns="unit")
        return table.assign(mean_distance=table["mean_distance"].map(self._unit.show))

    def summary(self) -> pd.DataFrame:
        """The number of test presences and absences, and their distance to a training presence.

        Returns
        -------
        DataFrame
            A row for each: `n`, `mean_distance` and `unit`.
        """
        sizes, means = list(map(len, self._distances.values())), [self.presence, self.absence]
        columns = {"n": sizes, "mean_distance": means, "unit": self.unit}
        return pd.DataFrame(columns, ["presence", "absence"])

    def plot(self, ax: Axes | None = None) -> Axes:
        """The two distributions of distance. The further apart, the stronger the bias.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        return plotting.charts.distance_curves(
            self._distances,
            self._unit,
            what="Distance to the nearest training presence",
            title=self.title,
            ax=ax,
        )


def spatial_sorting_bias(
    presence: Places, absence: Places, reference: Places, *, geo: bool = False
) -> SortingBias:
    """Compare the distances of test presences and test absences to the training presences.

    Parameters
    ----------
    presence, absence, reference
        The test presences, the test absences and the training presences: geometry, whose CRS
        determines how distance is measured, or arrays and frames of two columns, x and y.
    geo : bool
        Whether arrays and frames contain lon/lat. If so, great-circle distances in metres are used.

    Returns
    -------
    SortingBias

    See Also
    --------
    fold_sorting_bias : The same for each fold.
    match_absences : Test pairs that are free of the bias.

    References
    ----------
    Hijmans (2012), doi:10.1890/11-0826.1.

    Examples
    --------
    >>> gs.spatial_sorting_bias([[1, 0]], [[0, 4]], reference=[[0, 0]]).ssb
    0.25
    """
    to_presence, to_absence, unit = _distances(presence, absence, reference, geo)
    distances = {"Test presences": to_presence, "Test absences": to_absence}
    return SortingBias(*_bias(to_presence, to_absence), unit.name, distances, unit)


def fold_sorting_bias(folds: Folds, is_presence: ColumnOrValues) -> pd.DataFrame:
    """The sorting bias of each fold, with `null_auc`, the AUC that distance alone achieves.

    Parameters
    ----------
    folds : Folds
    is_presence : column name or values
        True/False or 1/0 for each row.

    Returns
    -------
    DataFrame
        By fold: `presence`, `absence` and `ssb`, as in `SortingBias`, and `null_auc`. Values that
        a fold's rows leave undefined are NaN.

    See Also
    --------
    spatial_sorting_bias : The same for three sets of places.

    References
    ----------
    Hijmans (2012), doi:10.1890/11-0826.1.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(500)
    >>> bias = gs.fold_sorting_bias(gs.vfold_cv(plots, random_state=0), plots["forest"] == "yes")
    >>> bool(bias["null_auc"].mean() > 0.7)
    True
    """
    rule = rule_of(folds)
    present = flags(rule.sites.values(is_presence, "is_presence"), "is_presence")
    table = np.full((len(folds), 4), np.nan)
    for fold, (test, distances, _) in enumerate(rule.nearest_training(present)):
        if not np.isnan(distances).any():
            bias = _bias(distances[present[test]], distances[~present[test]])
            table[fold] = *bias, roc_auc(present[test], -distances)
    columns = ["presence", "absence", "ssb", "null_auc"]
    return pd.DataFrame(table, pd.RangeIndex(len(folds), name="fold"), columns)


def match_absences(
    presence: Places,
    absence: Places,
    reference: Places,
    *,
    tolerance: float = 0.33,
    geo: bool = False,
    random_state: Seed = None,
) -> pd.DataFrame:
    """Pair test presences with absences equally far from the training presences.

    Scoring only the pairs removes the sorting bias (Hijmans 2012). Presences are matched in random
    order. Each gets the unused absence whose distance is closest to its own, if the difference is
    at most `tolerance` times its own distance.

    Parameters
    ----------
    presence, absence, reference, geo
        As in `spatial_sorting_bias`.
    tolerance : float
        The greatest difference in distance, as a share of the presence's.
    random_state : int or NumPy generator, optional

    Returns
    -------
    DataFrame
        The positions `presence` and `absence` of each pair. Unmatched presences are left out.

    See Also
    --------
    spatial_sorting_bias : Measures the bias.

    References
    ----------
    Hijmans (2012), doi:10.1890/11-0826.1.

    Examples
    --------
    >>> gs.match_absences([[10, 0], [1, 0]], [[0, 50], [0, 11]], reference=[[0, 0]])
       presence  absence
    0         0        1
    """
    if not 0 <= tolerance < np.inf:
        raise ValueError(f"tolerance must be a share of zero or more; got {tolerance!r}.")
    to_presence, to_absence, _ = _distances(presence, absence, reference, geo)
    order = np.argsort(to_absence, kind="stable")
    ranked = np.concatenate([[-np.inf], to_absence[order], [np.inf]])
    # Links to the next unused absence on each side. Deleting from a list would take quadratic time.
    below, above = list(range(len(ranked))), list(range(len(ranked)))
    slots, distances, pairs = np.searchsorted(ranked, to_presence).tolist(), ranked.tolist(), []
    for row in np.random.default_rng(resolve_seed(random_state)).permutation(len(slots)).tolist():
        own = to_presence[row]
        low, high = _next_unused(below, slots[row] - 1), _next_unused(above, slots[row])
        pick = low if own - distances[low] <= distances[high] - own else high
        if abs(distances[pick] - own) <= tolerance * own:
            below[pick], above[pick] = pick - 1, pick + 1
            pairs.append((row, order[pick - 1]))
    return pd.DataFrame(sorted(pairs), columns=["presence", "absence"], dtype=np.int64)


def _next_unused(links: list[int], slot: int) -> int:
    while links[slot] != slot:
        links[slot] = links[links[slot]]
        slot = links[slot]
    return slot


def _bias(to_presence: Array, to_absence: Array) -> tuple[float, float, float]:
    presence, absence = (float(d.mean()) if len(d) else np.nan for d in (to_presence, to_absence))
    return presence, absence, presence / absence if absence else np.nan


def _distances(presence: Any, absence: Any, reference: Any, geo: bool) -> tuple[Array, Array, Unit]:
    given = {"presence": presence, "absence": absence, "reference": reference}
    is_geometry = {isinstance(rows, gpd.GeoDataFrame | gpd.GeoSeries) for rows in given.values()}
    if len(is_geometry) > 1:
        raise TypeError("Pass presence, absence and reference all as geometry, or all as x and y.")
    if is_geometry == {False}:
        given = {name: _as_points(rows, name, geo) for name, rows in given.items()}
    known = Sites(given.pop("reference"), "reference")
    if geo and not known.crs.is_geographic and known.crs_check.problem is None:
        raise ValueError("geo cannot be used with projected geometry, which has a CRS. Remove geo.")
    found = [
        known.neighbours.nearest(known.beside(rows, name).neighbours)[0]
        for name, rows in given.items()
    ]
    return found[0], found[1], known.unit


def _as_points(rows: Any, name: str, geo: bool) -> gpd.GeoSeries:
    if isinstance(rows, pd.DataFrame):
        named = coordinate_columns(rows.columns, None, None, degrees=geo)
        rows = rows[list(named[0])] if len(named) == 1 else rows
    xy = np.asarray(rows, dtype=float)
    if xy.size and (xy.ndim != 2 or xy.shape[1] != 2):
        raise ValueError(f"{name} must have two columns, x and y; got shape {xy.shape}.")
    return gpd.GeoSeries.from_xy(*xy.reshape(-1, 2).T, crs=4326 if geo else _ANY_PLANE)
