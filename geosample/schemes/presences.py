"""Distance matching on the presences only. Background rows join the fold of a presence."""

from functools import cached_property

import numpy as np
import pandas as pd

from geosample.core.aliases import ColumnOrValues
from geosample.core.arrays import Array, dense_codes
from geosample.core.columns import flags
from geosample.core.errors import FoldError
from geosample.schemes.builder import FoldBuilder
from geosample.schemes.groups import group_means
from geosample.space.sites import Sites


class Presences:
    """The rows whose distances are matched: those that `presence` marks, or without it, all."""

    def __init__(self, builder: FoldBuilder, presence: ColumnOrValues | None) -> None:
        self._all_sites = builder.sites
        self.mask = np.ones(len(builder.sites), dtype=bool)
        if presence is not None:
            self.mask = flags(builder.design_values(presence, "presence"), "presence")
        self.rows = self.mask.nonzero()[0]
        self.has_background = not self.mask.all()
        if self.has_background and len(self.rows) < 2:
            raise FoldError(
                f"presence marks {len(self.rows)} of the {len(self.mask):,} rows, but folds need "
                "at least 2 presences. Give True or 1 for a presence, False or 0 for background."
            )

    def keep_one_per_group(self, groups: Array) -> None:
        """Match only the presence nearest to the middle of each group. The others join its fold."""
        xy, own = self._all_sites.xy[self.rows], dense_codes(groups[self.rows])[1]
        offsets = pd.Series(np.hypot(*(xy - group_means(xy, own)[own]).T))
        self.rows = np.sort(self.rows[offsets.groupby(own).idxmin().to_numpy()])
        self.mask = np.isin(np.arange(len(groups)), self.rows)

    @cached_property
    def sites(self) -> Sites:
        return self._all_sites.subset(self.mask)

    def assigned_presences(
        self, distances: Array, nearest: Array, groups: Array | None = None
    ) -> Array:
        """The presence whose fold each row joins, given each row's nearest presence and distance.

        A group joins one of its own presences or, if it has none, the presence nearest to it.
        """
        nearest = np.where(self.mask, self.mask.cumsum() - 1, nearest)
        if groups is None:
            return nearest
        closest = pd.Series(np.where(self.mask, -1, distances)).groupby(groups).idxmin().to_numpy()
        return nearest[closest[groups]]
