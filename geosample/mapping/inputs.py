"""A domain's tables in the very form that the model was trained on."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from geosample.core.arrays import Array
from geosample.core.columns import feature_table, is_measurement, without_dates
from geosample.core.errors import FoldError, listing
from geosample.domain.base import Chunk, Domain
from geosample.domain.cells import RasterDomain
from geosample.domain.opening import open_domain
from geosample.domain.polygons import PolygonDomain
from geosample.folds.cautions import announce
from geosample.mapping.band_units import unit_caution
from geosample.models import estimators
from geosample.models.fitted import Fitted
from geosample.models.learner import Learner
from geosample.models.outcomes import Predictions
from geosample.space.features import has_unseen_level
from geosample.space.sites import Sites

_CHECKED_PLACES = 1_000


class ModelInputs(Domain):
    """A domain with the features in the learner's order and types.

    `constants` and `coordinates` are features that the domain doesn't carry.
    """

    def __init__(
        self,
        given: Any,
        sites: Sites,
        learner: Learner,
        constants: Mapping[Hashable, Any] | None = None,
        coordinates: Sequence[Hashable] = (),
    ) -> None:
        self._learner, self._constants, self._coordinates = learner, constants or {}, coordinates
        own = [name for name in learner.features if name not in [*self._constants, *coordinates]]
        self._places = open_domain(given, sites, own)
        if isinstance(self._places, PolygonDomain):
            raise ValueError("domain must be rasters or points, which polygons are not.")
        self.noun = self._places.noun
        is_classifier = hasattr(learner.model, "fit") and estimators.is_classifier(learner.model)
        if is_classifier or not is_measurement(pd.Series(learner.y)):
            self.n_classes = len(pd.unique(learner.y))
        self._times = {name: kind for name, kind in learner.X.dtypes.items() if kind.kind in "mM"}
        # The data's longitudes run either from 0 or from -180, and the rasters' need not agree.
        is_lonlat = sites.crs is not None and sites.crs.is_geographic
        self._west = (0 if sites.xy[:, 0].max() > 180 else -180) if is_lonlat else None
        declared = (
            self._places.rasters.categorical if isinstance(self._places, RasterDomain) else []
        )
        self.levels = {
            name: pd.Index(values.dropna().astype(object).unique())
            for name, values in learner.X.items()
            if name in declared or not is_numeric_dtype(without_dates(values))
        }
        if self.levels and isinstance(self._places, RasterDomain):
            self._check_levels(self._places.sample(_CHECKED_PLACES, np.random.default_rng(0)).table)
        self.cautions: list[str] = []
        if isinstance(self._places, RasterDomain):
            self.cautions = announce(unit_caution(learner.X, sites, self._places.bands))

    @property
    def places(self) -> Domain:
        return self._places

    def parts(self) -> Sequence[Any]:
        return self._places.parts()

    def read(self, part: Any) -> Chunk:
        return self._completed(self._places.read(part))

    def pieces(self, part: Any, size: int) -> Iterator[Chunk]:
        return map(self._completed, self._places.pieces(part, size))

    def sample(self, n: int, rng: np.random.Generator) -> Chunk:
        """Of the places whose classes the data has, since a model may refuse the others."""
        chunk = self._completed(self._places.sample(n, rng))
        unseen = has_unseen_level(chunk.table, self.levels)
        return self._part(chunk, ~unseen) if 0 < unseen.sum() < len(chunk) else chunk

    def matching_points(self, n_points: int | None) -> Array:
        return self._places.matching_points(n_points)

    def predict(
        self, fitted: Fitted, chunk: Chunk, *, is_last_use: bool = False
    ) -> tuple[Chunk, Array | None, Predictions | None]:
        """The places that the model answers for, a mask of them if they are not all, its answers.

        It need not answer where a class is one that the data lacks.
        """
        # A model may overwrite its input, which does no harm to cells that were read for it alone.
        is_spare = is_last_use and not self.levels and isinstance(self._places, RasterDomain)
        try:
            with self._learner.naming_failure("to predict the domain"):
                return chunk, None, fitted.predict(chunk.table if is_spare else chunk.table.copy())
        except FoldError:
            if not (unseen := has_unseen_level(chunk.table, self.levels)).any():
                raise
        known = self._part(chunk, ~unseen)
        return known, ~unseen, self.predict(fitted, known)[2] if len(known) else None

    def _part(self, chunk: Chunk, rows: Array) -> Chunk:
        areas = None if chunk.areas is None else chunk.areas[rows]
        table = self._conformed(chunk.table[rows].copy())
        return Chunk(table, chunk.positions[rows], lambda: chunk.xy[rows], areas)

    def _completed(self, chunk: Chunk) -> Chunk:
        table = chunk.table
        if self._constants or self._coordinates:
            places = (
                dict(zip(self._coordinates, self._axes(chunk), strict=True))
                if self._coordinates
                else {}
            )
            added = pd.DataFrame({**self._constants, **places}, table.index)
            table = pd.concat([table.drop(columns=added.columns, errors="ignore"), added], axis=1)
            table = table[self._learner.features].copy()
        return replace(chunk, table=self._conformed(table), locate=lambda: chunk.xy)

    def _axes(self, chunk: Chunk) -> tuple[Array, Array]:
        x, y = chunk.xy.T
        if self._west is not None:
            x = x + 360 * (x < self._west) - 360 * (x > self._west + 360)
        return x, y

    def _conformed(self, table: pd.DataFrame) -> pd.DataFrame:
        """Models read categories by code and dates by ticks, so both must keep their meaning."""
        for name, kind in self._times.items():
            try:
                if table[name].dtype.kind in "iuf":
                    raise TypeError("it has numbers")
                table[name] = table[name].astype(kind)
            except (TypeError, ValueError) as error:
                raise ValueError(
                    f"{name!r} is {kind} in data, but not in the domain: {error}"
                ) from error
        for name in self.levels:
            kind, values = self._learner.X[name].dtype, table[name]
            if isinstance(kind, pd.CategoricalDtype):
                found = pd.Index(values.dropna().unique().tolist())
                new = found[~found.isin(kind.categories)]
                levels = kind.categories.append(new) if len(new) else kind.categories
                codes = levels.get_indexer(values.astype(object))
                table[name] = pd.Categorical.from_codes(codes, levels, kind.ordered)
            elif isinstance(values.dtype, pd.CategoricalDtype):
                table[name] = np.asarray(values)
        return table

    def _check_levels(self, table: pd.DataFrame) -> None:
        for name in self.levels.keys() & set(table):
            if not table[name].isin(self.levels[name]).any():
                raise ValueError(
                    f"The classes of {name!r} are {listing(self.levels[name])} in data, but "
                    f"{listing(table[name].unique())} in the rasters. Give both the same ones, as "
                    "gs.extract does."
                )


def as_declared(data: pd.DataFrame, features: list[Hashable], domain: Domain) -> pd.DataFrame:
    """The features of `data`, as categories where the domain's bands are declared so."""
    table, places = feature_table(data, features), domain.places
    declared = places.rasters.categorical if isinstance(places, RasterDomain) else []
    return table.astype({name: "category" for name in features if name in declared})
