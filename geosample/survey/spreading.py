"""What a sample is spread over, and where it is denser."""

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from geosample.core.arrays import Array
from geosample.survey.candidates import Candidates, ground_coordinates

# Spreads are relative to one standard deviation along a map axis. The mapped value needs little,
# since the estimator corrects for it.
_VALUE_SPREAD = 0.35
_PREDICTOR_SPREAD = 1.0
# With more axes, the nearest point no longer tells how much a group varies.
_MAX_COMPONENTS = 2
# Density in proportion to the error would be best if the expected error were exact.
_DENSITY_EXPONENT = 0.75
_RELATIVE_ERROR_RANGE = (0.2, 5.0)


def error_deviations(candidates: Candidates) -> Array | None:
    """The expected standard deviation of the map's error at each candidate, if it is known."""
    errors = candidates.expected_error
    if (
        errors is None
        or not (known := np.isfinite(errors) & (errors >= 0)).any()
        or not errors[known].any()
    ):
        return None
    errors = np.where(known, errors, errors[known].mean())
    return errors if candidates.classes is None else np.sqrt(errors)


def relative_errors(candidates: Candidates) -> Array:
    """The error relative to its mean, within limits that leave no area without points."""
    if (deviations := error_deviations(candidates)) is None:
        return np.ones(len(candidates))
    mean = np.average(deviations, weights=candidates.weights)
    return (deviations / mean).clip(*_RELATIVE_ERROR_RANGE)


def sampling_effort(candidates: Candidates) -> Array:
    """The share of the points that each candidate should attract, up to a factor."""
    return candidates.weights * relative_errors(candidates) ** _DENSITY_EXPONENT


def spreading_axes(candidates: Candidates) -> dict[str, Array]:
    """The coordinates in which groups are compact, by what they describe."""
    axes = {"location": unit_spread(ground_coordinates(candidates.xy, candidates.crs)) * np.sqrt(2)}
    if candidates.values is not None:
        axes["mapped value"] = _VALUE_SPREAD * _standard_ranks(candidates.values)[:, None]
    if error_deviations(candidates) is not None:
        axes["expected error"] = np.log(relative_errors(candidates))[:, None]
    if candidates.predictors is not None:
        name = "predictors" if candidates.classes is None else "class probabilities"
        axes[name] = _PREDICTOR_SPREAD * unit_spread(_principal_components(candidates.predictors))
    return axes


def unit_spread(coordinates: Array) -> Array:
    """Centred coordinates whose variances add up to 1, with their proportions kept."""
    centred = coordinates - coordinates.mean(axis=0)
    return centred / (np.sqrt(centred.var(axis=0).sum()) or 1)


def _standard_ranks(values: Array) -> Array:
    """Ranks, so that skewed values and outliers do not dominate. Gaps get the middle rank."""
    ranks = pd.Series(values).rank()
    return unit_spread(ranks.fillna((ranks.count() + 1) / 2).to_numpy())


def _principal_components(predictors: pd.DataFrame, max_levels: int = 20) -> Array:
    columns = []
    for _, values in predictors.items():
        if is_numeric_dtype(values):
            columns.append(_standard_ranks(values.to_numpy(dtype=float, na_value=np.nan)))
        else:
            columns += [(values == v).to_numpy() for v in values.value_counts().index[:max_levels]]
    centred = np.column_stack(columns).astype(float)
    centred -= centred.mean(axis=0)
    return centred @ np.linalg.eigh(centred.T @ centred)[1][:, -_MAX_COMPONENTS:]
