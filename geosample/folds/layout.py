"""The geometry of folds: their blocks and regions."""

from functools import cached_property
from typing import Any

import geopandas as gpd
import numpy as np

from geosample.core.arrays import Array, members
from geosample.core.errors import CRSError
from geosample.folds.description import Provenance, fold_table
from geosample.folds.rule import Rule
from geosample.space.grid import Blocks
from geosample.space.outline import clip_to_world
from geosample.space.territory import Territories, dissolve


class Layout:
    """Builds the polygons on first use, and caches them."""

    def __init__(self, rule: Rule, blocks: Blocks | None) -> None:
        self._rule = rule
        self.blocks = blocks
        self._regions: dict[int, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Layout, (self._rule, self.blocks)

    @cached_property
    def block_polygons(self) -> Array:
        is_grid = self.blocks is not None and self.blocks.names is None
        return self._clipped(self._whole_blocks) if is_grid else self._whole_blocks

    def block_labels(self, repeat: int) -> Array:
        """Each block's fold within a repeat."""
        labels = np.empty(len(self.block_polygons), dtype=np.intp)
        if self.blocks is not None:
            labels[self.blocks.of_row] = self._rule.labels[repeat]
        return labels

    def block_frame(self) -> gpd.GeoDataFrame | None:
        if self.blocks is None:
            return None
        n_repeats = len(self._rule.labels)
        repeat, block = np.divmod(np.arange(n_repeats * len(self.blocks)), len(self.blocks))
        numbers = np.empty((n_repeats, len(self.blocks)), dtype=np.int64)
        numbers[:, self.blocks.of_row] = self._rule.fold_numbers()
        columns = {
            "block": block,
            **({} if self.blocks.names is None else {"name": self.blocks.names[block]}),
            "fold": numbers.ravel(),
            **({"repeat": repeat} if n_repeats > 1 else {}),
            "n_rows": np.bincount(self.blocks.of_row)[block],
        }
        polygons = self.block_polygons[block]
        return gpd.GeoDataFrame(columns, geometry=polygons, crs=self._rule.sites.crs)

    def region_frame(self, provenance: Provenance) -> gpd.GeoDataFrame:
        table = fold_table(self._rule, provenance, len(self._rule)).reset_index()
        regions = self.regions(range(len(self._rule)))
        return gpd.GeoDataFrame(table, geometry=regions, crs=self._rule.sites.crs)

    def regions(self, folds: range) -> Array:
        """The union of each fold's blocks, or else of its rows' Voronoi cells."""
        new = [fold for fold in folds if fold not in self._regions]
        seeds = [self._rule.seeds(fold) for fold in new]
        if self.blocks is None:
            built = self._territories.of(seeds)
        else:
            built = dissolve(self._whole_blocks, [self.blocks.of_row[rows] for rows in seeds])
        self._regions.update(zip(new, self._clipped(built), strict=True))
        return np.array([self._regions[fold] for fold in folds], dtype=object)

    def territories(self, codes: Array) -> Array:
        """The union of the Voronoi cells of the rows that have each code."""
        groups = members(codes, codes.max() + 1)
        return self._clipped(Territories(self._rule.sites, [codes]).of(groups))

    def _clipped(self, areas: Array) -> Array:
        try:
            metric = self._rule.sites.crs_check.metric
        except CRSError:  # Random and grouped folds accept any CRS.
            return areas
        return clip_to_world(areas, metric)

    @cached_property
    def _whole_blocks(self) -> Array:
        return np.empty(0, dtype=object) if self.blocks is None else self.blocks.polygons()

    @cached_property
    def _territories(self) -> Territories:
        return Territories(self._rule.sites, self._rule.labels)
