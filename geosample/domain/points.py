"""A domain of rows, each of which counts equally."""

from collections.abc import Hashable
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import shapely

from geosample.core.arguments import refuse_unused
from geosample.core.arrays import Array, batches, subsample
from geosample.core.columns import feature_table, snapshot
from geosample.domain.base import Chunk, Domain
from geosample.space.sites import Sites

_ROWS_AT_ONCE = 50_000


class PointDomain(Domain):
    """Shapes are located at their centroids. Rows in which every feature is missing are skipped.

    The geometry is validated only when it is needed, so dissimilarity also works on a plain table.
    """

    def __init__(
        self, rows: Any, data_sites: Sites | None, features: list[Hashable], name: str
    ) -> None:
        self._rows, self._data_sites, self._name = snapshot(rows), data_sites, name
        self.index = rows.index.copy()
        self._table = feature_table(rows, features) if features else pd.DataFrame(index=self.index)
        self.has_data = ~self._table.isna().to_numpy().all(axis=1) | (not features)
        if not self.has_data.any():
            raise ValueError(
                f"Every feature is missing in every row of {name}. Fill them in first."
            )

    @cached_property
    def sites(self) -> Sites:
        """The rows in the CRS of the data."""
        if self._data_sites is None:
            return self.own_sites
        return self._data_sites.beside(self._rows, self._name)

    @cached_property
    def own_sites(self) -> Sites:
        return Sites(self._rows, self._name)

    def parts(self) -> list[slice]:
        return list(batches(len(self.index), _ROWS_AT_ONCE))

    def read(self, part: slice) -> Chunk:
        positions = self.has_data[part].nonzero()[0]
        return replace(self.at(positions + part.start), positions=positions)

    def sample(self, n: int, rng: np.random.Generator) -> Chunk:
        rows = self.has_data.nonzero()[0]
        return self.at(rows[subsample(len(rows), n, rng)])

    def at(self, rows: Array) -> Chunk:
        """The points at these positions."""
        return Chunk(self._table.take(rows), rows, lambda: self.sites.xy[rows])

    def matching_points(self, n_points: int | None) -> Array:
        refuse_unused("to a domain of points, which are used as given", n_points=n_points)
        if self.sites.all_points or len(self._table.columns):
            return self.sites.xy[self.has_data]
        return shapely.get_coordinates(self.sites.shapes)
