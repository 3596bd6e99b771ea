"""Preparing the training rows of a map: raster values, and background for presence records."""

import warnings
from argparse import Namespace

import geopandas as gpd
import numpy as np
import pandas as pd

import geosample as gs
from geosample.cli import species
from geosample.cli.training_data import TrainingData
from geosample.core.arguments import refuse_unused, whole_number
from geosample.core.columns import lost_classes
from geosample.core.errors import count, in_prose, labels_of
from geosample.domain.cells import RasterDomain
from geosample.files.layers import field_names
from geosample.files.tables.names import find_column
from geosample.raster.extraction import MissingValuesWarning

_BACKGROUND = 10_000
_FREE_NAMES = {"source": "source "}
# A column agrees with its band if they differ by at most this share of its standard deviation,
# or in at most this share of the rows for classes.
_MAX_DIFFERENCE = 0.2


def prepare_for_map(training: TrainingData, rasters: gs.Rasters, arguments: Namespace) -> None:
    is_presence_only = training.target is None or training.data[training.target].nunique() <= 1
    if is_presence_only:
        _keep_presences(training, arguments)
    else:
        refuse_unused("unless all rows are presences", background=arguments.background)
    _add_bands(training, rasters, arguments.shapes)
    training.thin(rasters)
    if is_presence_only:
        _add_background(training, rasters, arguments)
    training.project()


def _keep_presences(training: TrainingData, arguments: Namespace) -> None:
    data = training.data
    if training.target is not None and data[training.target].isin([0]).all():
        raise ValueError(f"{training.target!r} is 0 in every row, so there are no presences.")
    if not arguments.species:
        species.check_single_species(data)
    absent = species.absences(data)
    if absent.all():
        raise ValueError("Every record is an absence, so there are no presences to map.")
    if absent.any():
        training.data = data[~absent]
        training.record(f"Dropped {count(int(absent.sum()), 'absence record')}")


def _add_bands(training: TrainingData, rasters: gs.Rasters, shapes: str | None) -> None:
    """Add the values of the bands, and drop the rows that lack any of them."""
    data, names = training.data, rasters.names
    has_shapes = not data.geom_type.isin(["Point", "MultiPoint"]).all()
    if not has_shapes:
        refuse_unused("to points", shapes=shapes)
    by_cell = has_shapes and shapes != "mean"
    # No band or column may have the name of a column that `extract` adds.
    labelled = data.filter([training.target, data.geometry.name]).rename(columns=_FREE_NAMES)
    renamed = gs.Rasters(rasters, names=[_FREE_NAMES.get(name, name) for name in names])
    with warnings.catch_warnings(action="ignore", category=MissingValuesWarning):
        found = gs.extract(labelled, renamed, how="cells" if by_cell else "mean")
    values = pd.DataFrame(found[renamed.names]).set_axis(names, axis=1)
    rows = data.drop(columns=names, errors="ignore")
    owners = data.index.get_indexer(found["source"] if by_cell else found.index)
    if by_cell:
        rows = rows.take(owners).reset_index(drop=True).set_geometry(found.geometry.array)
        (training.group,) = field_names(["source"], [*map(str, rows), *names])
        rows[training.group] = data.index[owners]
        training.record(
            f"Extracted {count(len(rows), 'cell')} from {count(len(data), 'shape')}. The cells of "
            "each shape stay in one fold"
        )
    else:
        _fill_from_columns(training, values)
    rows = pd.concat([rows, values.set_axis(rows.index)], axis=1)
    complete = values.notna().all(axis=1).to_numpy()
    if not complete.all():
        bands = in_prose(values.columns[values.isna().any()])
        if not complete.any():
            raise ValueError(f"No row has a value in every band. Values are missing in {bands}.")
        lost = data.index[np.setdiff1d(owners, owners[complete])]
        shapes_lost = f"including all cells of {count(len(lost), 'shape')}: " * by_cell
        which = f" ({shapes_lost}{labels_of(lost)})" if len(lost) else ""
        dropped = f"{(~complete).sum():,} of {count(len(rows), 'cell' if by_cell else 'row')}"
        training.record(f"Dropped {dropped} on nodata or outside the rasters in {bands}{which}")
        if training.target is not None:
            training.lost_classes = lost_classes(rows[training.target], complete)
    training.data = rows[complete]


def _fill_from_columns(training: TrainingData, values: pd.DataFrame) -> None:
    """Fill a band's missing values from the column of that name, if the two agree elsewhere."""
    incomplete, differing = values.isna().any(axis=1), []
    for name in values.columns.intersection(training.data.columns):
        band, column = values[name], training.data[name]
        both = band.notna() & column.notna()
        if band.dtype == "category":
            band, column = band.astype(object), column.astype(object)
            agree = (band[both] != column[both]).mean() <= _MAX_DIFFERENCE
            filled = band.where(band.notna(), column).astype("category")
        else:
            column = pd.to_numeric(column, errors="coerce").astype(float)
            agree = (band - column).abs().mean() <= _MAX_DIFFERENCE * column.std()
            filled = band.fillna(column)
        if agree:
            values[name] = filled
        elif both.any():
            differing.append(name)
    if differing:
        training.record(f"Raster values replaced the different values of {in_prose(differing)}")
    if n_filled := int((incomplete & values.notna().all(axis=1)).sum()):
        training.record(
            f"For {count(n_filled, 'row')} on nodata or outside the rasters, the features came "
            "from the file's own columns, which agree with the rasters elsewhere"
        )


def _add_background(training: TrainingData, rasters: gs.Rasters, arguments: Namespace) -> None:
    """Label the rows as class 1, and add random cells as class 0."""
    if arguments.background is None:  # Small rasters give all their valid cells.
        n = len(RasterDomain(rasters, rasters.crs).sample(_BACKGROUND, np.random.default_rng(0)))
    else:
        n = whole_number("--background", arguments.background, 1)
    background = gs.sample_domain(rasters, n, random_state=arguments.seed)
    # The CRS of the presences may not be valid over the whole of the rasters.
    presences = training.data.to_crs(rasters.crs)
    if presences.active_geometry_name != "geometry":
        presences = presences.rename_geometry("geometry")
    if training.target is None or not presences[training.target].isin([1]).all():
        (training.target,) = field_names(["presence"], list(map(str, presences)))
    training.presence = training.target
    presences[training.target], background[training.target] = 1, 0
    data = gpd.GeoDataFrame(pd.concat([presences, background], ignore_index=True))
    if "group" in arguments:
        training.group = find_column(presences, arguments.group, "--group")
    if training.group is not None:
        cells = [f"background {at}" for at in range(n)]
        data[training.group] = [*presences[training.group].astype(str), *cells]
    training.data = data.astype(dict.fromkeys(rasters.categorical, "category"))
    training.record(
        f"Used {count(len(presences), 'row')} as presences (1) and {count(n, 'random cell')} as "
        "background (0). The probabilities rank places by suitability, and become smaller with "
        "more background"
    )
    if arguments.target is None:
        training.notes.append("To map a column of the file instead, name it with --target")
