"""The Gaussian process and the posteriors that the error model needs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from geosample.core.arrays import Array, batches, subsample
from geosample.core.parallel import in_threads
from geosample.mapping.error.holdouts import Holdout, set_apart
from geosample.mapping.error.kriging import GaussianProcess, Posterior
from geosample.mapping.error.low_rank import LowRankPosterior
from geosample.mapping.error.scaling import Points

_KRIGED_ROWS = 2_000
_TUNING_ROWS = 1_000
_COVARIANCE_PLACES = 600
_PLACES_PER_JOB = 500


class FittedProcess:
    """The `process` of `values` at the data's `points`, and its posteriors.

    `held_out` has the posterior of each hold-out's test rows, given its training rows alone.
    In the attribute `points`, the changed rows are set apart.
    `places` are a sample of the domain, and `covariance` is among `few` of them. Given their `xy`,
    there is a `low_rank` form too, beside the `exact` posterior that it was fitted to.
    """

    def __init__(
        self,
        points: Points,
        values: Array,
        is_changed: Array,
        holdouts: list[Holdout],
        places: Points,
        xy: Array | None,
        locate: Callable[[Array], Array],
        rng: np.random.Generator,
        n_threads: int,
    ) -> None:
        kriged = subsample(len(points), _KRIGED_ROWS, rng)
        tuning = subsample(len(kriged), _TUNING_ROWS, rng)
        process = GaussianProcess.fit(points[kriged], values[kriged], tuning)
        earlier, present = (
            Points(points.features, set_apart(points.location, is_changed, is_earlier=is_earlier))
            for is_earlier in (True, False)
        )
        if is_changed[kriged].any():
            apart = earlier[kriged]
            process = replace(process, points=apart, covariance=process.kernel.among(apart))
        self.process = process
        self.few = subsample(len(places), _COVARIANCE_PLACES, rng)
        self.points, few_places = earlier, places[self.few]
        self.at_few = process.posterior(few_places)
        self.covariance = process.posterior_covariance(few_places)

        def held_out_posterior(holdout: Holdout) -> Posterior:
            known = holdout.is_training[kriged].nonzero()[0]
            return process.condition_on(known).posterior(present[holdout.test])

        posteriors = in_threads(held_out_posterior, holdouts, n_threads)
        self.held_out = dict(zip(holdouts, posteriors, strict=True))
        self.low_rank = None
        if xy is not None:
            parts = [places[rows] for rows in batches(len(places), _PLACES_PER_JOB)]
            self.exact = Posterior.join(list(in_threads(process.posterior, parts, n_threads)))
            self.low_rank = LowRankPosterior(
                process, places.features, xy, self.exact, locate, rng, n_threads
            )
