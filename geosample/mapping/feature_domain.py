"""A domain whose tables have the form that a model was trained on."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.arrays import Array
from geosample.core.errors import listing
from geosample.domain.base import Chunk, Domain
from geosample.domain.cells import RasterDomain
from geosample.domain.opening import open_domain
from geosample.domain.points import PointDomain
from geosample.domain.polygons import PolygonDomain
from geosample.mapping.schema import FeatureSchema
from geosample.raster.bands import by_source
from geosample.raster.rasters import Rasters
from geosample.space.features import has_unseen_level

_CHECKED_PLACES = 1_000


class FeatureDomain(Domain):
    """The places of `given`, with the features of `schema` in their order and types.

    `constants` apply to all places. The schema's own apply where `given` lacks the feature.
    """

    def __init__(
        self, given: Any, schema: FeatureSchema, constants: Mapping[Hashable, object]
    ) -> None:
        supplied = given.names if isinstance(given, Rasters) else getattr(given, "columns", [])
        defaults = {name: value for name, value in schema.constants.items() if name not in supplied}
        self.schema, self.constants = schema, defaults | dict(constants)
        added = [*self.constants, *schema.coordinates]
        if isinstance(given, Rasters) and (bands := [name for name in added if name in supplied]):
            raise ValueError(
                f"{listing(bands)} is a band, so it cannot also be a constant or a coordinate."
            )
        self.own_features = [name for name in schema.names if name not in added]
        self._places = open_domain(given, schema.sites, self.own_features)
        if isinstance(self._places, PolygonDomain):
            raise ValueError("domain must be rasters or points, not polygons.")
        self.noun, self._versions = self._places.noun, self._raster_versions()
        if schema.levels and isinstance(self._places, RasterDomain):
            self._check_levels(self._places.sample(_CHECKED_PLACES, np.random.default_rng(0)).table)

    @property
    def places(self) -> Domain:
        return self._places

    def parts(self) -> Sequence[Any]:
        return self._places.parts()

    def read(self, part: Any) -> Chunk:
        return self.completed(self._places.read(part))

    def pieces(self, part: Any, size: int) -> Iterator[Chunk]:
        return map(self.completed, self._places.pieces(part, size))

    def sample(self, n: int, rng: np.random.Generator) -> Chunk:
        """Without places of a class that the data lacks, since a model may refuse them."""
        chunk = self.completed(self._places.sample(n, rng))
        unseen = has_unseen_level(chunk.table, self.schema.levels)
        return self.subset(chunk, ~unseen) if 0 < unseen.sum() < len(chunk) else chunk

    def at(self, places: Array) -> Chunk:
        """Points by position, or cells by flat number, with the values that were mapped."""
        if isinstance(self._places, PointDomain):
            return self.completed(self._places.at(places))
        assert isinstance(self._places, RasterDomain)
        if self._versions != self._raster_versions():
            raise OSError("The rasters have changed since the map was made. Make the map again.")
        numbers = self._places.numbers_at(*np.divmod(places, self._places.grid.shape[1]))
        return self.completed(self._places.chunk_at(places, numbers))

    def _raster_versions(self) -> list[Hashable]:
        bands = self._places.bands if isinstance(self._places, RasterDomain) else []
        return [source.version() for source in by_source(bands)]

    def subset(self, chunk: Chunk, rows: Array) -> Chunk:
        areas = None if chunk.areas is None else chunk.areas[rows]
        table = self.schema.conform(chunk.table[rows].copy())
        return Chunk(table, chunk.positions[rows], lambda: chunk.xy[rows], areas)

    def completed(self, chunk: Chunk) -> Chunk:
        """A chunk of the underlying places, with the constants and coordinates added."""
        table, schema = chunk.table, self.schema
        if self.constants or schema.coordinates:
            located = schema.coordinate_features(chunk.xy) if schema.coordinates else {}
            added = pd.DataFrame({**self.constants, **located}, table.index)
            table = pd.concat([table.drop(columns=added.columns, errors="ignore"), added], axis=1)
            table = table[schema.names].copy()
        return replace(chunk, table=schema.conform(table), locate=lambda: chunk.xy)

    def _check_levels(self, table: pd.DataFrame) -> None:
        for name, levels in self.schema.levels.items():
            if name in table and not table[name].isin(levels).any():
                raise ValueError(
                    f"The classes of {name!r} are {listing(levels)} in data, but "
                    f"{listing(table[name].unique())} in the rasters. Use the same classes in "
                    "both, as gs.extract does."
                )
