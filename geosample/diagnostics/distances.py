"""The distances from test rows to their nearest training rows."""

from __future__ import annotations

from typing import TYPE_CHECKING

import geopandas as gpd
import numpy as np
import pandas as pd
import scipy

from geosample import plotting
from geosample.core.aliases import ColumnOrValues
from geosample.core.arrays import Array
from geosample.core.columns import flags
from geosample.core.result import Result
from geosample.domain.opening import DomainLike, prediction_distances
from geosample.folds.fold_warnings import domain_warning, warn_together
from geosample.folds.folds import Folds, rule_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class FoldDistances(Result):
    """Nearest-neighbour distances of folds, as returned by `fold_distances`.

    Attributes
    ----------
    table : GeoDataFrame
        One row per fold and test row, on the data's index: `fold`, the `distance` to the nearest
        training row, and that row's position, `nearest`.
    domain : ndarray or None
        Each domain point's distance to the nearest row of the data.
    wasserstein : float or None
        The area between the two distributions. If it is near zero, the folds imitate the prediction
        task.
    unit : str

    See Also
    --------
    fold_distances : Compute the distances.

    Examples
    --------
    >>> plots = gs.datasets.make_landscape().sample(300)
    >>> ax = gs.fold_distances(gs.spatial_block_cv(plots)).plot_map(fold=0)
    """

    def __init__(
        self, folds: Folds, domain: DomainLike | None, n_points: int | None, present: Array
    ) -> None:
        rule = rule_of(folds)
        self._folds = folds
        self._sites = sites = rule.sites
        self.unit = sites.unit.name
        self._domain = self.wasserstein = None
        self._warning = None
        self._noun = "rows" if present.all() else "presences"
        measured = sites.subset(present)
        if domain is not None:
            self._domain = prediction_distances(measured, domain, n_points)
            self._warning = domain_warning(measured, self._domain)
            if self._warning not in folds.cautions:
                warn_together(self._warning)
        parts = []
        for test, distances, nearest in rule.nearest_training(present):
            kept = present[test] & ~np.isnan(distances)
            parts.append((test[kept], distances[kept], nearest[kept]))
        self._rows, distances, nearest = map(np.concatenate, zip(*parts, strict=True))
        fold = np.repeat(np.arange(len(folds)), [len(part[0]) for part in parts])
        self._table = sites.frame(
            {"fold": fold, "distance": distances, "nearest": nearest}, self._rows
        )
        if self._domain is not None:
            self.wasserstein = float(scipy.stats.wasserstein_distance(distances, self._domain))

    @property
    def table(self) -> gpd.GeoDataFrame:
        return self._table.copy()

    @property
    def domain(self) -> Array | None:
        return None if self._domain is None else self._domain.copy()

    @property
    def title(self) -> str:
        scheme, unit = self._folds.scheme, self._sites.unit
        if self.wasserstein is None:
            return f"{scheme}: nearest distances"
        return f"{scheme}: Wasserstein distance {unit.show(self.wasserstein)}"

    @property
    def notes(self) -> list[str]:
        return [f"Warning: {self._warning}"] if self._warning else []

    def _printed_table(self) -> pd.DataFrame:
        table = self.summary().rename(columns={"50%": "median"})
        distances = table[["min", "median", "max"]].map(self._sites.unit.show)
        return pd.concat([table["count"], distances], axis=1)

    def summary(self) -> pd.DataFrame:
        """The quartiles and extremes of each distribution of distances.

        Returns
        -------
        DataFrame
            A row for the test rows, and one for the domain if it was given.
        """
        rows = {name: pd.Series(values).describe() for name, values in self._samples.items()}
        return pd.DataFrame(rows).T.astype({"count": int}).assign(unit=self.unit)

    @property
    def _samples(self) -> dict[str, Array]:
        own = {f"Test {self._noun} to training {self._noun}": self._table["distance"].to_numpy()}
        return own if self._domain is None else own | {"Domain to data": self._domain}

    def plot(self, ax: Axes | None = None) -> Axes:
        """The distribution of test-to-train distances, beside the domain's.

        Parameters
        ----------
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        what = "Distance to the nearest row"
        return plotting.charts.distance_curves(
            self._samples, self._sites.unit, what=what, title=self.title, ax=ax
        )

    def plot_map(self, fold: int | None = None, *, ax: Axes | None = None) -> Axes:
        """A line from each test row to its nearest training row, in one fold or in all.

        Parameters
        ----------
        fold : int, optional
        ax : Axes, optional

        Returns
        -------
        Axes
        """
        title = f"{self._folds.scheme}: test rows and their nearest training rows"
        shown = np.ones(len(self._table), dtype=bool)
        if fold is not None:
            self._folds[fold]
            shown = self._table["fold"].to_numpy() == fold % len(self._folds)
            title += f", fold {fold}"
        nearest, distances = (
            self._table[name].to_numpy()[shown] for name in ("nearest", "distance")
        )
        return plotting.maps.link_map(
            self._sites, self._rows[shown], nearest, distances, title=title, ax=ax
        )


def fold_distances(
    folds: Folds,
    domain: DomainLike | None = None,
    *,
    n_points: int | None = None,
    presence: ColumnOrValues | None = None,
) -> FoldDistances:
    """Compare test-to-training distances with the distances from the domain to the data.

    Each distance is to the nearest row. Great-circle distances are used for lon/lat data.

    Parameters
    ----------
    folds : Folds
    domain : points, polygons or rasters, optional
        Where the model will predict.
    n_points : int, optional
        As in `spatial_knndm_cv`.
    presence : column name or values, optional
        Measure between these rows only, ignoring the background. By default, the column that the
        folds were given as `presence`.

    Returns
    -------
    FoldDistances

    See Also
    --------
    spatial_knndm_cv : Folds that make the two distributions match.
    Evaluation.scores_by_distance : How the scores change with that distance.

    References
    ----------
    Milà et al. (2022), doi:10.1111/2041-210X.13851.

    Examples
    --------
    >>> line = gs.from_xy({"x": [500000, 501000, 505000], "y": 5e6}, crs=32633)
    >>> gs.fold_distances(gs.vfold_cv(line, n_splits=None)).table["distance"].tolist()
    [1000.0, 1000.0, 4000.0]
    """
    if domain is None and n_points is not None:
        raise ValueError("n_points cannot be used without a domain. Remove n_points.")
    sites = rule_of(folds).sites
    if presence is None and folds.settings.get("presence") in getattr(sites.table, "columns", ()):
        presence = folds.settings["presence"]
    present = np.ones(len(sites), dtype=bool)
    if presence is not None:
        present = flags(sites.values(presence, "presence"), "presence")
        if present.sum() < 2:
            raise ValueError("presence must mark at least 2 rows.")
    return FoldDistances(folds, domain, n_points, present)
