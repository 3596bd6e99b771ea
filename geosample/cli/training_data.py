"""The rows that a command works on, and the steps that prepare them."""

import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Hashable, Sequence

import geopandas as gpd
import numpy as np
import pandas as pd

import geosample as gs
from geosample.cli import reading, species
from geosample.core.arrays import Array
from geosample.core.columns import flags
from geosample.core.errors import argument, count, in_prose, listing
from geosample.files.tables.missing import complete_rows
from geosample.files.tables.names import find_column, label_column
from geosample.space.coordinates import matching_names
from geosample.space.crs import crs_name

# Options that name columns.
_LABELS = ("group", "time")
_NUMERIC = ("time", "where", "presence", "cluster_on", "match_on")
_REQUIRED = ("target", "group", "stratify", *_NUMERIC)


def add_arguments(parser: ArgumentParser) -> None:
    reading.add_arguments(parser)
    add = parser.add_argument_group("training data").add_argument
    add("--categorical", nargs="+", default=[], metavar="NAME", help="columns or bands of classes")
    add(
        "--presence",
        nargs="?",
        const=True,
        metavar="COLUMN",
        help="the column with 1 for presence and 0 for background (the target)",
    )
    add("--species", nargs="+", metavar="NAME", help="use only this species, such as 'Lynx lynx'")
    add("--thin", metavar="DISTANCE", help="the minimum spacing of presences; 'cell' for a map")


class TrainingData:
    """The rows of INPUT. `target`, `presence` and `group` are column names in `data`, or None.

    `notes` collects the lines to print after the result. `steps` are those that the report shows.
    """

    def __init__(self, arguments: Namespace, notes: list[str], bands: Sequence[str] = ()) -> None:
        self._arguments, self._bands, self.notes = arguments, bands, notes
        self.steps: list[str] = []
        self.lost_classes: list[str] = []
        self.group: Hashable | None = None
        self.data = data = self._read()
        target, presence = getattr(arguments, "target", None), arguments.presence
        if presence is True and target is None and not bands:
            raise ValueError("--presence needs the name of a column.")
        presence = target if presence is True else presence
        self.presence = presence and find_column(data, presence, "--presence")
        self.target = label_column(data, target, "--target") if target else self.presence
        # Background rows have no species or a placeholder, so only the other rows are checked.
        records = data if self.presence is None else data[flags(data[self.presence], "--presence")]
        statuses = [self.presence, *matching_names(data.columns, species.STATUS)]
        if self.target is not None and self.target in statuses and not arguments.species:
            species.check_single_species(records)

    def record(self, step: str) -> None:
        self.notes.append(step)
        self.steps.append(step)

    def project(self) -> None:
        before, self.data = self.data.crs, gs.project(self.data)
        if self.data.crs != before:
            self.notes.append(f"Projected from {crs_name(before)} to {crs_name(self.data.crs)}")

    def thin(self, rasters: gs.Rasters | None = None) -> None:
        """Apply --thin to the presences, or to all rows if there is no presence column."""
        if (distance := self._arguments.thin) is None:
            return
        if distance == "cell" and rasters is None:
            raise ValueError("--thin cell works only in a map. Give a distance, such as 5km.")
        data = self.data
        rows = data if self.presence is None else data[flags(data[self.presence], "--presence")]
        spacing = rasters if rasters and distance == "cell" else distance
        kept = gs.thin(gs.project(rows.geometry), spacing, random_state=self._arguments.seed)
        self.data = data.drop(index=rows.index.difference(kept.index))
        noun = "rows" if self.presence is None else "presences"
        result = "one in each cell" if distance == "cell" else f"more than {distance} apart"
        self.record(f"Thinning kept {len(kept):,} of {len(rows):,} {noun}, {result}")

    def _read(self) -> gpd.GeoDataFrame:
        with warnings.catch_warnings(action="always", category=UserWarning):
            warnings.showwarning = lambda message, *_, **__: self.notes.append(str(message))
            data = reading.read_input(
                self._arguments,
                categorical=self._columns("categorical"),
                labels=self._columns(*_LABELS),
                numeric=self._columns(*_NUMERIC),
                row_filter=self._select_rows,
            )
            missing = {}
            for name, option in self._columns(*_REQUIRED).items():
                values = data[find_column(data, name, option)]
                is_missing = values.isna() | values.isin([np.inf, -np.inf])
                missing[f"{option} {name!r}"] = is_missing.to_numpy(dtype=bool)
            data = complete_rows(data, missing, self._arguments.drop_incomplete)
        for name in data.select_dtypes("category"):
            data[name] = data[name].cat.remove_unused_categories()
        return (
            data
            if data.index.is_unique and data.index.nlevels == 1
            else data.reset_index(drop=True)
        )

    def _columns(self, *options: str) -> dict[str, str]:
        """The column names given to these options, each with its option. Bands are excluded."""
        return {
            name: argument(option)
            for option in options
            for name in np.atleast_1d(getattr(self._arguments, option, [])).tolist()
            if isinstance(name, str)
            and (option == "target" or not matching_names(self._bands, name))
        }

    def _select_rows(self, table: pd.DataFrame) -> Array:
        """Check the column names, and apply --species before any coordinates are checked."""
        for name, option in self._columns("categorical", *_REQUIRED).items():
            if self._bands and option == "--categorical" and not matching_names(table, name):
                bands = listing(self._bands, 30)
                raise ValueError(f"{option}: no column or band is named {name!r}. Bands: {bands}.")
            find_column(table, name, option)
        if not (names := self._arguments.species):
            return np.ones(len(table), dtype=bool)
        kept = species.rows_of(table, names)
        self.record(f"Kept the {kept.sum():,} of {count(len(table), 'row')} for {in_prose(names)}")
        for name in self._columns("target" if self._arguments.presence is True else "presence"):
            values = pd.to_numeric(table[find_column(table, name, "--presence")], errors="coerce")
            kept |= species.shared_background(table, values.isin([0]).to_numpy(), ~kept)
        return kept
