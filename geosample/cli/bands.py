"""The rasters' values for the rows to train on."""

import warnings
from argparse import Namespace

import geopandas as gpd
import numpy as np
import pandas as pd
import shapely

from geosample.cli.sample import Sample
from geosample.core.arguments import refuse_unused, whole_number
from geosample.core.columns import is_measurement
from geosample.core.errors import count, in_prose, labels_of, warn
from geosample.domain.cells import RasterDomain
from geosample.domain.sampling import sample_domain
from geosample.files.layers import field_names
from geosample.files.tables.inputs import find_column
from geosample.raster.extraction import describe_conflicts, extract
from geosample.raster.rasters import Rasters

_BACKGROUND = 10_000
# A column stands for its band if they differ by this share of its spread, or of its classes.
_MAX_DIFFERENCE = 0.2


def add_bands(sample: Sample, rasters: Rasters, arguments: Namespace) -> None:
    """Give the rows the bands' values, and leave out those that have none."""
    data, names = sample.data, rasters.names
    has_shapes = shapely.get_dimensions(np.asarray(data.geometry.array)).any()
    if not has_shapes:
        refuse_unused("to points", **{"--shapes": arguments.shapes})
    by_cell = has_shapes and arguments.shapes != "mean"
    # An index of positions, and no band named like a column that `extract` adds.
    plain = Rasters(rasters, names=[f"{n} " if n in ("source", "geometry") else n for n in names])
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "NaN was given")
        found = extract(
            data.geometry.reset_index(drop=True).rename("geometry"),
            plain,
            how="cells" if by_cell else "mean",
        )
    owners = found["source"].to_numpy() if by_cell else np.arange(len(data))
    values = pd.DataFrame(found[plain.names]).set_axis(names, axis=1)
    if not by_cell:
        _fill_from_columns(sample, values)
    rows = data.drop(columns=[name for name in names if name in data]).take(owners)
    if by_cell:
        if sample.target is not None and (
            conflicts := describe_conflicts(data[[sample.target]], owners, found.geometry)
        ):
            warn(conflicts)
        rows = rows.reset_index(drop=True).set_geometry(found.geometry.array)
        (sample.group,) = field_names(["source"], [*map(str, rows), *names])
        rows[sample.group] = data.index[owners] if data.index.is_unique else owners
        sample.say(
            f"{count(len(data), 'shape')} gave {count(len(rows), 'cell')}, and the folds "
            "keep each shape whole"
        )
    gaps = values.isna()
    complete = ~gaps.any(axis=1).to_numpy()
    lacking = in_prose(values.columns[gaps.any()]) if gaps.any(axis=None) else ""
    if not complete.any():
        raise ValueError(f"No row has a value in every band: there are gaps in {lacking}.")
    if lacking:
        lost = data.index[np.setdiff1d(owners, owners[complete])]
        which = f" ({'all of ' * bool(by_cell)}{labels_of(lost)})" if len(lost) else ""
        left_out = f"{(~complete).sum():,} of {count(len(rows), 'cell' if by_cell else 'row')}"
        sample.say(f"Left out {left_out}{which}, on nodata or off the rasters in {lacking}")
        target = pd.Series() if sample.target is None else rows[sample.target]
        if len(target) and not is_measurement(target) and (gone := {*target} - {*target[complete]}):
            names_gone = in_prose(sorted(gone, key=str))
            sample.say(f"That leaves no row of class {names_gone}, so the map lacks it")
    sample.data = pd.concat([rows, values.set_axis(rows.index)], axis=1)[complete]


def _fill_from_columns(sample: Sample, values: pd.DataFrame) -> None:
    """Where a band has no value, take the row's own, if the two agree where both have one."""
    gaps, differing = values.isna().any(axis=1), []
    for name in [name for name in values if name in sample.data]:
        band, own = values[name], sample.data[name].reset_index(drop=True)
        both = band.notna() & own.notna()
        if band.dtype == "category":
            agree = (
                band[both].astype(object) != own[both].astype(object)
            ).mean() <= _MAX_DIFFERENCE
            filled = band.astype(object).where(band.notna(), own.astype(object)).astype("category")
        else:
            own = pd.to_numeric(own, errors="coerce").astype(float)
            agree = (band - own).abs().mean() <= _MAX_DIFFERENCE * own.std()
            filled = band.fillna(own)
        if agree:
            values[name] = filled
        elif both.any():
            differing.append(name)
    if differing:
        sample.say(f"The rasters replaced the file's different values of {in_prose(differing)}")
    if n_filled := int((gaps & values.notna().all(axis=1)).sum()):
        sample.say(
            f"For {count(n_filled, 'row')} on nodata or off the rasters, the features came from "
            "the file's own columns, which agree with the rasters elsewhere"
        )


def is_presences_alone(sample: Sample, arguments: Namespace) -> bool:
    """Whether the rows need background. If so, any records of absence are left out."""
    if sample.target is not None and sample.data[sample.target].nunique() > 1:
        refuse_unused(
            "unless the rows are presences alone", **{"--background": arguments.background}
        )
        return False
    if sample.target is not None and sample.data[sample.target].isin([0]).all():
        raise ValueError(f"{sample.target!r} is 0 in every row, so there are no presences to map.")
    sample.keep_presences()
    return True


def add_background(sample: Sample, rasters: Rasters, arguments: Namespace) -> None:
    """Make the rows class 1, and add random cells as class 0."""
    if arguments.background is None:  # Small rasters give all the cells they have.
        n = len(RasterDomain(rasters, rasters.crs).sample(_BACKGROUND, np.random.default_rng(0)))
    else:
        n = whole_number("--background", arguments.background, 1)
    background = sample_domain(rasters, n, random_state=arguments.seed)
    # The presences' own CRS may not reach as far as the rasters do.
    presences = sample.data.to_crs(rasters.crs)
    if presences.active_geometry_name != "geometry":
        presences = presences.rename_geometry("geometry")
    if sample.target is None or not presences[sample.target].isin([1]).all():
        (sample.target,) = field_names(["presence"], list(map(str, presences)))
    sample.presence = sample.target
    parts = [
        presences.assign(**{str(sample.target): 1}),
        background.assign(**{str(sample.target): 0}),
    ]
    data = gpd.GeoDataFrame(pd.concat(parts, ignore_index=True))
    data = data.astype(dict.fromkeys(rasters.categorical, "category"))
    if "group" in arguments:
        sample.group = find_column(presences, arguments.group, "--group")
    if sample.group is not None:
        cells = [f"background {at}" for at in range(n)]
        data[sample.group] = [*presences[sample.group].astype(str), *cells]
    sample.data = data
    sample.say(
        f"The {count(len(presences), 'row')} were taken as presences (1), against "
        f"{count(n, 'random cell')} of background (0). Probabilities rank places by suitability, "
        "and shrink as more background is drawn"
    )
    if arguments.target is None:
        print("To map a column of the file instead, name it with --target.")
