"""The zones by which a command summarises its map."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

import geopandas as gpd

import geosample as gs
from geosample.cli.outputs import CommandOutputs
from geosample.cli.reading import read_second_file
from geosample.core.arguments import refuse_unused
from geosample.core.errors import refuse_rows
from geosample.files.spreadsheets import write_csv
from geosample.files.tables.names import label_column
from geosample.mapping.zones.checks import PER_KM2, check_options, footprints_on, zone_polygons
from geosample.raster.rasters import bands_of

_TABLE, _LAYER_FILE = "zones.csv", "results.gpkg"


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("zones").add_argument
    add("--zones", type=Path, metavar="FILE", help="polygons to summarise the map by")
    add("--zones-layer", metavar="NAME", help="the layer of that file")
    add("--zone-names", metavar="COLUMN", help="the zones' names (the first unique text column)")
    add("--per", choices=PER_KM2, help="give totals of a target that is measured per this area")


class Zones:
    """The polygons of --zones, which are read and checked before the work starts."""

    def __init__(self, arguments: Namespace, outputs: CommandOutputs, rasters: gs.Rasters) -> None:
        self._arguments, self._outputs = arguments, outputs
        outputs.file(arguments.out / _TABLE)
        outputs.geopackage(arguments.out / _LAYER_FILE, "zones")
        shapes = read_second_file(arguments.zones, arguments.zones_layer, "--zones-layer")
        footprints_on(bands_of(rasters)[0].source.grid, zone_polygons(shapes))
        self._polygons = named_zones(shapes, arguments.zone_names)

    def check_map(self, layers: list[str], *, has_classes: bool) -> None:
        check_options(layers, self._arguments.per, has_classes=has_classes)

    def summarise(self, mapped: gs.Map, level: float) -> gs.ZoneSummary:
        """Print and save the values of each zone."""
        arguments = self._arguments
        summary = mapped.aggregate(
            self._polygons, level=level, per=arguments.per, n_jobs=arguments.jobs
        )
        self._outputs.show(summary)
        table = summary.summary().assign(unit=summary.unit).reset_index()
        write_csv(table, arguments.out / _TABLE, arguments.overwrite)
        summary.to_file(arguments.out / _LAYER_FILE, overwrite=arguments.overwrite)
        return summary


def open_zones(arguments: Namespace, outputs: CommandOutputs, rasters: gs.Rasters) -> Zones | None:
    if arguments.zones is not None:
        return Zones(arguments, outputs, rasters)
    options = {name: getattr(arguments, name) for name in ("per", "zone_names", "zones_layer")}
    refuse_unused("without --zones", **options)
    outputs.note_if_left_over(arguments.out / _TABLE, f"the zones in {_LAYER_FILE}")
    return None


def named_zones(shapes: gpd.GeoDataFrame, typed: str | None) -> gpd.GeoSeries:
    """One polygon for each name. Without a column of names, the zones are numbered from 1."""
    if typed is None:
        texts = (values for _, values in shapes.drop(columns=shapes.geometry.name).items())
        unique = (v for v in texts if v.dtype.kind == "O" and v.is_unique and v.notna().all())
        names = next(unique, range(1, len(shapes) + 1))
    else:
        names = shapes[label_column(shapes, typed, "--zone-names")]
        refuse_rows(names.isna().to_numpy(), shapes.index, "--zone-names: the name is missing")
    zones = gpd.GeoDataFrame({"zone": list(names)}, geometry=shapes.geometry.array)
    if zones["zone"].is_unique:
        return zones.set_index("zone").geometry
    zones.geometry = zones.make_valid(method="structure", keep_collapsed=False)
    return zones.dissolve("zone", sort=False).geometry
