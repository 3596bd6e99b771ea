"""The map that `predict` compares its own with, which is checked before the work starts."""

import filecmp
from pathlib import Path

import numpy as np

import geosample as gs
from geosample.cli.outputs import MAP_FILE, MODEL_FILE
from geosample.core.columns import is_measurement
from geosample.core.errors import listing
from geosample.domain.cells import RasterDomain
from geosample.raster.rasters import bands_of

_CHECKED_CELLS = 1_000


def comparable(baseline: gs.Rasters, model: gs.MapModel, features: gs.Rasters) -> gs.Rasters:
    """The baseline, ready to be compared with the model's map of `features`."""
    band, grid = bands_of(baseline)[0], bands_of(features)[0].source.grid
    if band.source.is_map or len(baseline.names) > 1:
        (band,) = bands_of(baseline, ["prediction"], "--baseline")
    if not band.source.grid.matches(grid):
        raise ValueError(
            f"--baseline has {band.source.grid}, but --rasters has {grid}. Make both maps on one "
            "grid."
        )
    has_classes = band.classes is not None or band.is_boolean
    if model.classes is None:
        if has_classes:
            raise ValueError("--baseline is a map of classes, but the model predicts numbers.")
        return baseline
    cells = RasterDomain(baseline, baseline.crs, [band.name], "--baseline")
    values = cells.sample(_CHECKED_CELLS, np.random.default_rng(0)).table[band.name]
    is_known = values.isin(model.classes)
    # A map from other software seldom says whether its numbers are classes.
    if not is_known.any() or (not is_known.all() and not has_classes and is_measurement(values)):
        raise ValueError(
            f"--baseline has the values {listing(values.unique().tolist())}, but the model "
            f"predicts the classes {listing(model.classes)}."
        )
    return baseline if has_classes else gs.Rasters(baseline, categorical=[band.name])


def is_of_another_model(baseline_file: Path, model_file: Path) -> bool:
    """Whether the baseline's run saved a model that differs from this one."""
    theirs = baseline_file.with_name(MODEL_FILE)
    is_map_run = baseline_file.name == MAP_FILE and theirs.exists()
    return is_map_run and not filecmp.cmp(theirs, model_file, shallow=False)
