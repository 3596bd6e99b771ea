"""The rows that a command works on, and the record of how they came from the user's file."""

from argparse import Namespace
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NoReturn

import geopandas as gpd
import numpy as np
import pandas as pd

from geosample.cli import species
from geosample.cli.schemes import flag
from geosample.core.columns import flags, is_measurement
from geosample.core.errors import count, in_prose
from geosample.core.result import Narrative, Result
from geosample.files.tables import inputs
from geosample.raster.rasters import Rasters
from geosample.schemes.thinning import thin
from geosample.space.coordinates import known_crs, matching_names
from geosample.space.crs import crs_name
from geosample.space.projection import project


class Sample(Result):
    """`target`, `presence` and `group` name columns of `data`, or are None."""

    def __init__(self, arguments: Namespace, bands: Sequence[str] = ()) -> None:
        self._arguments, self._name = arguments, arguments.input.name
        self._steps: list[str] = []
        self._data = data = _read(arguments, bands)
        # A table's points may be projected as they are read.
        is_moved = arguments.crs and not data.crs.equals(arguments.crs, ignore_axis_order=True)
        self._read_from = known_crs(arguments.crs) if is_moved else None
        target, presence = getattr(arguments, "target", None), arguments.presence
        if presence is True and target is None and not bands:
            raise ValueError("--presence needs the name of a column.")
        presence = target if presence is True else presence
        self.presence = presence and inputs.find_column(data, presence, "--presence")
        self.target = inputs.label_column(data, target, "--target") if target else self.presence
        self.group: Hashable | None = None
        if self.presence is not None:
            flags(data[self.presence], "--presence")
        if arguments.species:
            self._keep_species(arguments.species)
        statuses = [self.presence, *matching_names(data.columns, species.STATUS)]
        if self.target is not None and self.target in statuses and not arguments.species:
            # Background has no species, or a made-up one.
            is_record = self.presence is None or flags(data[self.presence], "--presence")
            species.refuse_several(data[np.broadcast_to(is_record, len(data))])

    def _keep_species(self, names: list[str]) -> None:
        data, kept = self.data, species.rows_of(self.data, names)
        self.say(f"Kept the {kept.sum():,} of {count(len(data), 'row')} that are {in_prose(names)}")
        if self.presence is not None:
            kept |= species.are_shared(data, ~flags(data[self.presence], "--presence"), ~kept)
        self.data = data[kept].copy()

    def keep_presences(self) -> None:
        """For rows that are all to be taken as presences, of one species."""
        if not self._arguments.species:
            species.refuse_several(self.data)
        absent = species.absences(self.data)
        if absent.all():
            raise ValueError("Every record is an absence, so there are no presences to map.")
        if absent.any():
            self.data = self.data[~absent]
            self.say(f"Left out {count(int(absent.sum()), 'record')} of absence")

    @property
    def data(self) -> gpd.GeoDataFrame:
        return self._data

    @data.setter
    def data(self, rows: gpd.GeoDataFrame) -> None:
        self._data = rows

    def say(self, step: str) -> None:
        """Print a step, and keep it for the report."""
        print(step)
        self._steps.append(step)

    def project(self) -> None:
        before = self._read_from or self.data.crs
        self.data = self.data if self._read_from else project(self.data)
        if self.data.crs != before:
            print(f"Projected from {crs_name(before)} to {crs_name(self.data.crs)}")

    def thin(self, rasters: Rasters | None = None) -> None:
        """Thin the presences as --thin says, or all rows if none are marked."""
        if (typed := self._arguments.thin) is None:
            return
        if typed == "cell" and rasters is None:
            raise ValueError("--thin cell needs the rasters of a map. Give a distance, as in 5km.")
        data, keep = self.data, np.zeros(len(self.data), dtype=bool)
        if self.presence is not None:
            keep = ~flags(data[self.presence], "--presence")
        places = project(data.geometry.reset_index(drop=True)[~keep])
        distance = rasters if rasters and typed == "cell" else typed
        kept = thin(places, distance, random_state=self._arguments.seed)
        keep[kept.index] = True
        self.data = data[keep]
        noun = "rows" if self.presence is None else "presences"
        spacing = "one in each cell" if typed == "cell" else f"more than {typed} apart"
        self.say(f"Thinning kept {len(kept):,} of {len(places):,} {noun}, {spacing}")

    @property
    def title(self) -> str:
        return f"Training rows from {self._name}"

    @property
    def notes(self) -> list[str]:
        return list(self._steps)

    def summary(self) -> pd.DataFrame:
        values = self.data[self.target]
        if is_measurement(values):
            return values.describe().to_frame().T
        return values.value_counts(sort=False).sort_index().rename("rows").to_frame()

    def plot(self, *, ax: Any = None) -> NoReturn:
        raise NotImplementedError("The map of the folds shows the rows.")

    def _pictures(self) -> list[Callable[[], Any]]:
        return []

    def _narrative(self) -> Narrative:
        return Narrative(method=[f"{step}." for step in self._steps])


def _read(arguments: Namespace, bands: Sequence[str]) -> gpd.GeoDataFrame:
    def named(*options: str) -> list[tuple[str, str]]:
        given = [(flag(option), getattr(arguments, option, None)) for option in options]
        listed = [(o, names if isinstance(names, list) else [names]) for o, names in given]
        columns = [(o, name) for o, names in listed for name in names if isinstance(name, str)]
        return [(o, n) for o, n in columns if o == "--target" or not matching_names(bands, n)]

    numeric = ("time", "where", "presence", "cluster_on", "match_on")
    return inputs.read_input(
        arguments.input,
        **{name: getattr(arguments, name) for name in inputs.TABLE_OPTIONS},
        layer=arguments.layer,
        missing=arguments.missing,
        categorical=[name for _, name in named("categorical")],
        bands=bands,
        projected=not bands and not arguments.species,  # The CRS is chosen for the rows kept.
        drop_incomplete=arguments.drop_incomplete,
        labels=[name for _, name in named("group", "time")],
        quantities=[name for _, name in named(*numeric)],
        required=named("target", "group", "stratify", *numeric),
    )
