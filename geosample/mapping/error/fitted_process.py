"""All that the error model takes from its Gaussian process. None of it needs the user's model."""

from collections.abc import Callable

import numpy as np

from geosample.core.arrays import Array, subsample
from geosample.mapping.error.holdouts import Holdout
from geosample.mapping.error.kriging import GaussianProcess
from geosample.mapping.error.low_rank import LowRankPosterior
from geosample.mapping.error.scaling import Points

_KRIGED_ROWS = 2_000
_TUNING_ROWS = 1_000
_COVARIANCE_PLACES = 600


class FittedProcess:
    """The `process` of `values` at the data's `points`, and its posteriors.

    `held_out` has the posterior of each hold-out's test rows, given its training rows alone.
    `places` are a sample of the domain, and `covariance` is among `few` of them. Given their `xy`,
    there is a `low_rank` form too, beside the `exact` posterior that it was fitted to.
    """

    def __init__(
        self,
        points: Points,
        values: Array,
        holdouts: list[Holdout],
        places: Points,
        xy: Array | None,
        locate: Callable[[Array], Array],
        rng: np.random.Generator,
    ) -> None:
        kriged = subsample(len(points), _KRIGED_ROWS, rng)
        tuning = subsample(len(kriged), _TUNING_ROWS, rng)
        self.process = process = GaussianProcess.fit(points[kriged], values[kriged], tuning)
        self.held_out = {
            h: process.condition_on(h.is_training[kriged].nonzero()[0]).posterior(points[h.test])
            for h in holdouts
        }
        self.few = subsample(len(places), _COVARIANCE_PLACES, rng)
        self.at_few = process.posterior(places[self.few])
        self.covariance = process.posterior_covariance(places[self.few])
        self.low_rank = None
        if xy is not None:
            self.exact = process.posterior(places)
            self.low_rank = LowRankPosterior(process, places.features, xy, self.exact, locate, rng)
