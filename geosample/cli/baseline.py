"""The map that `predict` compares its own with, which is checked before the work starts."""

import filecmp
from pathlib import Path

import pandas as pd

import geosample as gs
from geosample.cli.outputs import MAP_FILE, MODEL_FILE
from geosample.core.columns import is_measurement
from geosample.mapping import change_inputs
from geosample.raster.rasters import bands_of


def comparable(baseline: gs.Rasters, model: gs.MapModel, features: gs.Rasters) -> gs.Rasters:
    """The baseline, ready to be compared with the model's map of `features`."""
    band = change_inputs.compared_band(baseline, "--baseline")
    if band.source.is_map:  # Its only band may be another layer, such as the expected error.
        bands_of(baseline, ["prediction"], "--baseline")
    grid = bands_of(features)[0].source.grid
    change_inputs.check_grids({"--baseline": band.source.grid, "--rasters": grid})
    classes = change_inputs.classes_of(band)[0]
    predicted = None if model.classes is None else pd.Index(model.classes)
    if classes is None and predicted is not None:
        # A map from other software seldom says whether its numbers are classes.
        values = change_inputs.sampled_values(band)
        if values.isin(predicted).all() or not is_measurement(values):
            classes = pd.Index(values.unique())
            baseline = gs.Rasters(baseline, categorical=[band.name])
    change_inputs.common_classes(
        {"--baseline": classes, "the model": predicted}, f"Use a map of {model.target}"
    )
    return baseline


def is_of_another_model(baseline_file: Path, model_file: Path) -> bool:
    """Whether the baseline's run saved a model that differs from this one."""
    theirs = baseline_file.with_name(MODEL_FILE)
    is_map_run = baseline_file.name == MAP_FILE and theirs.exists()
    return is_map_run and not filecmp.cmp(theirs, model_file, shallow=False)
