"""Where new training plots should improve a map most."""

from collections.abc import Hashable

import geopandas as gpd
import numpy as np
import pandas as pd
import scipy
import shapely
from pandas.api.types import is_numeric_dtype

from geosample.core.aliases import Geometry, Progress
from geosample.core.arguments import Seed, resolve_seed, whole_number
from geosample.core.arrays import Array, in_proportion
from geosample.core.columns import without_dates
from geosample.core.errors import argument, count
from geosample.domain.cells import RasterDomain
from geosample.domain.opening import DomainLike
from geosample.domain.points import PointDomain
from geosample.mapping.map import Map
from geosample.raster.bands import table_of
from geosample.raster.grids import reprojected
from geosample.raster.reading import values_at
from geosample.space.sites import Sites
from geosample.survey.candidates import Candidates, ground_coordinates
from geosample.survey.domains import find_candidates
from geosample.survey.map_layers import PREDICTION
from geosample.survey.spreading import relative_errors, unit_spread

_MAX_PLOTS = 2_000
_LOCATIONS = 3_000
_OPTIONS_PER_PLOT = 3
_LOCATION_SPREAD = 0.5  # Relative to that of all the features together.


def suggest_plots(
    mapped: Map | DomainLike,
    n: int,
    *,
    within: Geometry | shapely.Geometry | None = None,
    random_state: Seed = None,
    progress: Progress = "auto",
) -> gpd.GeoDataFrame:
    """Choose the locations where new training plots should improve a map most.

    Each plot in turn is the one that most reduces the distance from the map's cells to their
    nearest plot, in features and in space. Cells count by their expected squared error, and
    features by their importance. The plots are not a probability sample, so they cannot
    validate the map.

    Parameters
    ----------
    mapped : Map, rasters or GeoDataFrame
        A map from `predict_map`, best with its default layers. Any other domain of
        `design_sample` is covered evenly, since its existing plots are unknown.
    n : int
        The number of plots, up to 2,000.
    within : GeoDataFrame, GeoSeries or shapely geometry, optional
        Place plots only inside these polygons, such as accessible land. They are still chosen to
        improve the whole map.
    random_state : int or NumPy generator, optional
        The plots are chosen among a few thousand random locations. The seed is kept in the
        result's ``attrs["random_state"]``.
    progress : bool or "auto"
        Show a progress bar while rasters are read.

    Returns
    -------
    GeoDataFrame
        The plots, best first: rows of a domain of points, or cell centres with their features.

    See Also
    --------
    design_sample : A probability sample, for validation.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> land = gs.datasets.make_landscape(resolution=50)
    >>> study = {"target": "biomass", "features": land.features, "random_state": 0}
    >>> mapped = gs.predict_map(Ridge(), land.sample(60), land.rasters, **study)
    >>> len(gs.suggest_plots(mapped, 10, random_state=0))
    10
    """
    n, seed = whole_number("n", n, 1, _MAX_PLOTS), resolve_seed(random_state)
    rng = np.random.default_rng([seed, 1])
    lacks_prediction = isinstance(mapped, Map) and PREDICTION not in mapped.layers
    layer = mapped.layers[0] if isinstance(mapped, Map) and lacks_prediction else None
    whole = allowed = find_candidates(mapped, layer, None, seed, progress, n)
    if within is not None:
        allowed = find_candidates(mapped, layer, within, seed, progress, n)
    if n > len(allowed):
        raise ValueError(
            f"{argument('n', n)} is more than the {count(len(allowed), 'location')} that can have "
            "a plot. Ask for fewer plots."
        )
    shuffled = rng.permutation(len(whole))
    targets = shuffled[in_proportion(whole.weights[shuffled], _LOCATIONS)]
    keys = rng.exponential(size=len(allowed)) / allowed.weights
    options = np.argsort(keys)[: max(_LOCATIONS, _OPTIONS_PER_PLOT * n)]

    tables = [_features(mapped, whole, targets), _features(mapped, allowed, options)]
    xy, importance = [whole.xy[targets], allowed.xy[options]], None
    if isinstance(mapped, Map):
        data, importance = mapped.map_model.data, mapped.map_model.weights
        tables.append(data[tables[0].columns])
        xy.append(reprojected(Sites(data).xy, data.crs, whole.crs))
    location = _LOCATION_SPREAD * unit_spread(ground_coordinates(np.vstack(xy), whole.crs))
    coordinates = np.hstack([location, _feature_coordinates(tables, importance)])
    at_targets, at_options, at_plots = np.split(
        coordinates, np.cumsum([len(targets), len(options)])
    )
    best = _greedy_cover(at_targets, relative_errors(whole)[targets] ** 2, at_options, at_plots, n)

    plots = _rows(mapped, allowed, options[best], tables[1].take(best))
    plots.attrs["random_state"] = seed
    return plots


def _features(mapped: object, candidates: Candidates, chosen: Array) -> pd.DataFrame:
    """The model's features at some candidates; without a model, whatever the domain has."""
    if isinstance(mapped, Map):
        places = mapped._domain.places
        if isinstance(places, RasterDomain):
            found = values_at(places.bands, candidates.xy[chosen], candidates.crs)[0]
            return table_of(places.bands, found)[mapped._domain.own_features]
        return pd.DataFrame(_domain_rows(mapped, candidates, chosen)[mapped._domain.own_features])
    columns: dict[Hashable, object] = {}
    if candidates.classes is not None:
        columns["mapped"] = pd.Categorical(candidates.classes[candidates.strata[chosen]])
    elif candidates.values is not None:
        columns["mapped"] = candidates.values[chosen]
    elif candidates.predictors is not None:
        return candidates.predictors.take(chosen)
    return pd.DataFrame(columns, range(len(chosen)))


def _domain_rows(mapped: Map, candidates: Candidates, chosen: Array) -> gpd.GeoDataFrame:
    places = mapped._domain.places
    assert isinstance(places, PointDomain)
    assert places.own_sites.table is not None
    assert candidates.positions is not None
    return places.own_sites.table.take(candidates.positions[chosen])


def _rows(
    mapped: object, candidates: Candidates, chosen: Array, features: pd.DataFrame
) -> gpd.GeoDataFrame:
    if candidates.rows is None:
        return gpd.GeoDataFrame(
            features.reset_index(drop=True), geometry=candidates.points(chosen).geometry
        )
    if isinstance(mapped, Map):
        return _domain_rows(mapped, candidates, chosen)
    return candidates.points(chosen)


def _feature_coordinates(tables: list[pd.DataFrame], importance: pd.Series | None) -> Array:
    """The tables' rows in turn, with each feature's variance in proportion to its importance."""
    names = tables[0].columns
    shares = pd.Series(1.0, names) if importance is None else importance[names].clip(lower=0)
    shares = shares / shares.sum() if shares.sum() > 0 else pd.Series(1 / max(len(names), 1), names)
    axes = [np.zeros((sum(map(len, tables)), 0))]
    for name, share in shares.items():
        parts = [without_dates(table[name]) for table in tables]
        if all(map(is_numeric_dtype, parts)):
            values = pd.concat([part.astype(float) for part in parts]).to_frame()
        else:
            values = pd.get_dummies(np.concatenate([part.astype(object) for part in parts]))
        values = values.astype(float)
        axes.append(np.sqrt(share) * unit_spread(values.fillna(values.mean()).fillna(0).to_numpy()))
    return np.hstack(axes)


def _greedy_cover(targets: Array, weights: Array, options: Array, plots: Array, n: int) -> Array:
    """The `n` options that in turn most reduce the targets' weighted distance to a plot."""
    distances = scipy.spatial.distance.cdist(targets, options)
    nearest = distances.max(axis=1)
    if len(plots):
        nearest = scipy.spatial.KDTree(plots).query(targets)[0]
    gains = weights @ np.maximum(nearest[:, None] - distances, 0)
    chosen = np.empty(n, dtype=int)
    for turn in range(n):
        chosen[turn] = best = gains.argmax()
        # Only the targets that the new plot is nearest to change the gain of the other options.
        served = np.flatnonzero(distances[:, best] < nearest)
        before, after = nearest[served, None], distances[served, best, None]
        gains -= weights[served] @ (before - distances[served].clip(after, before))
        nearest[served], gains[best] = after[:, 0], -np.inf
    return chosen
