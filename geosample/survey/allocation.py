"""How many points a sample needs, and how many of them each stratum gets."""

import math
from numbers import Real

import numpy as np
import scipy

from geosample.core.arrays import Array
from geosample.core.errors import argument, count
from geosample.survey.candidates import Candidates
from geosample.survey.spreading import error_deviations, sampling_effort

_MIN_PER_CLASS_RANGE = (2, 50)
_SHARE_FOR_MINIMUMS = 1 / 3
_MIN_POINTS_FOR_A_MARGIN = 30
_MAX_POINTS_FOR_A_MARGIN = 1_000_000
_Z_95 = 1.96


def allocate(candidates: Candidates, n: int, min_per_class: int | None) -> Array:
    """The points in each stratum: in proportion to its effort, with a minimum for rare ones."""
    available = np.bincount(candidates.strata)
    if n > available.sum():
        raise ValueError(
            f"{argument('n', n)} is more than the {count(available.sum(), 'location')} of the "
            "domain. Ask for fewer points."
        )
    if min_per_class is None:
        share = int(_SHARE_FOR_MINIMUMS * n / len(available))
        min_per_class = int(np.clip(share, *_MIN_PER_CLASS_RANGE))
    minimums = np.minimum(min_per_class, available)
    if n < minimums.sum():
        raise ValueError(
            f"{argument('n', n)} is too few: {len(available)} mapped classes with {min_per_class} "
            f"points each need {minimums.sum():,}. Ask for more points, merge classes, or lower "
            f"{argument('min_per_class')}."
        )
    effort = np.bincount(candidates.strata, sampling_effort(candidates))

    def sizes(log_rate: float) -> Array:
        return (effort * np.exp(log_rate)).clip(minimums, available)

    limits = np.log([0.5 / effort.max(), 2 * n / effort.min()])
    exact = sizes(scipy.optimize.brentq(lambda rate: sizes(rate).sum() - n, *limits))
    whole = exact.astype(int)
    whole[np.argsort(whole - exact, kind="stable")[: n - whole.sum()]] += 1
    return whole


def size_for_margin(candidates: Candidates, margin: float, min_per_class: int | None) -> int:
    """The points that give 95% intervals of this half-width, before any gain from spreading."""
    areas = np.bincount(candidates.strata, candidates.weights)
    _check_margin(candidates, margin)
    variances = (areas / areas.sum()) ** 2 * _unit_variances(candidates)
    fewest = len(areas) * (min_per_class or _MIN_PER_CLASS_RANGE[0])
    n = max(_MIN_POINTS_FOR_A_MARGIN, fewest)
    while n < len(candidates):
        achieved = _Z_95 * np.sqrt((variances / allocate(candidates, n, min_per_class)).sum())
        if achieved <= margin:
            return n
        n = math.ceil(n * min(achieved / margin, 1e3) ** 2)
    if candidates.weights.sum() <= candidates.cell_areas.sum() * (1 + 1e-9):
        return len(candidates)  # Visiting every location leaves no sampling error.
    if n > _MAX_POINTS_FOR_A_MARGIN:
        raise ValueError(
            f"{argument('margin', margin)} needs over {_MAX_POINTS_FOR_A_MARGIN:,} points. Give a "
            "wider margin, in the unit of the map."
        )
    return n


def _check_margin(candidates: Candidates, margin: float) -> None:
    if candidates.classes is None and candidates.values is None:
        raise ValueError(
            f"{argument('margin')} needs a map, from which to expect the variance. Name its band "
            f"or column with {argument('mapped')}, or give {argument('n')}."
        )
    is_number = isinstance(margin, Real) and not isinstance(margin, bool)
    if not is_number or not 0 < margin < (np.inf if candidates.classes is None else 0.5):
        kind = (
            "a positive number in the unit of the map"
            if candidates.classes is None
            else "a share below 0.5 for a map of classes, such as 0.05 for 5 percentage points"
        )
        raise ValueError(f"{argument('margin')} must be {kind}; got {margin!r}.")


def _unit_variances(candidates: Candidates) -> Array:
    """The variance to expect at one point of each stratum; a cautious one if it is unknown."""
    weights, deviations = candidates.weights, error_deviations(candidates)
    if deviations is None and candidates.values is not None:
        deviations = candidates.values - candidates.mean_value  # As if R² were 0.5.
    if deviations is None:
        return np.array([0.25])
    totals = np.bincount(candidates.strata, weights * deviations**2)
    means = totals / np.bincount(candidates.strata, weights)
    if candidates.classes is None:
        return means
    error_rates = means.clip(max=0.5)
    return error_rates * (1 - error_rates)
