"""What a map and its model say about themselves, in reprs and in reports."""

from collections.abc import Mapping
from dataclasses import replace

from geosample.core.errors import count, in_prose
from geosample.core.result import Facets, Narrative, level_text, number, percent
from geosample.domain.cells import RasterDomain
from geosample.evaluation.views.narrative import (
    BACKGROUND_LIMIT,
    UNSUITABLE_FOR_PRESENCES,
    are_categorical,
    categorical_features,
    describe_model,
    describe_rows,
    describe_use,
    model_facets,
)
from geosample.mapping import domain_description
from geosample.mapping.applicability import applicability_narrative
from geosample.mapping.error.result import MapError
from geosample.mapping.layers import LayerCalculator
from geosample.mapping.mess import mess_narrative
from geosample.mapping.state import FittedState
from geosample.mapping.surface import LayerStatistics
from geosample.models.default_features import describe_left_out
from geosample.models.estimators import final_step

MOSTLY_INSIDE = 0.9


def model_notes(state: FittedState) -> list[str]:
    learner, fitted = state.learner, state.fitted
    features = count(len(learner.features), "feature")
    kind = state.learner.description.kind or type(final_step(fitted.estimator)).__name__
    notes = [f"{kind} on {_rows(state)}, with {features}"]
    if fitted.classes is not None and fitted.positive is not None and not state.has_background:
        notes.append(f"Positive class: {fitted.classes[fitted.positive]}")
    if fitted.threshold is not None:
        notes.append(f"Threshold: {_threshold(state)}")
    return notes + ([describe_left_out(learner.left_out)] if learner.left_out else [])


def map_notes(
    calculator: LayerCalculator, statistics: Mapping[str, LayerStatistics], error: MapError | None
) -> list[str]:
    """The headline error comes first."""
    notes = [] if error is None else [f"{error.title}, a model-based estimate", *error._warnings]
    if "applicable" in statistics:
        inside = statistics["applicable"].mean
        note = f"{percent(inside).capitalize()} of the map is inside the area of applicability"
        is_warned = error is not None and inside < MOSTLY_INSIDE
        notes.append(note + ("; outside it, the error may be much larger" if is_warned else ""))
    return notes + model_notes(calculator.state) + _refusals(calculator, statistics)


def negative_warning(state: FittedState, statistics: Mapping[str, LayerStatistics]) -> str | None:
    """Small negative values are common, as from a linear model, and change no total by much."""
    if state.fitted.classes is not None or "prediction" not in statistics:
        return None
    lowest, observed = statistics["prediction"].low, state.learner.y.astype(float)
    if observed.min() < 0 or lowest >= -observed.std():
        return None
    return (
        f"Predictions go down to {number(lowest, 3)}, although {state.learner.target} is never "
        "negative in the data. They lower the mapped means and totals."
    )


def map_facets(calculator: LayerCalculator) -> Facets:
    return {
        **model_facets(calculator.state.learner),
        **domain_description.facets(calculator.domain),
    }


def map_narrative(
    calculator: LayerCalculator, statistics: Mapping[str, LayerStatistics], error: MapError | None
) -> Narrative:
    state, errors = calculator.state, calculator.errors
    n_places = max(layer.count for layer in statistics.values())
    narrative = Narrative(
        _range(state, statistics),
        [describe_model(state.learner), _use(calculator, n_places), *_choices(state)],
        subject=[_subject(calculator, n_places)],
        unsuitable=UNSUITABLE_FOR_PRESENCES if state.has_background else (),
    )
    narrative += Narrative(method=domain_description.method(calculator.domain))
    if "applicable" in statistics and state.folds is not None:
        weighted = state.weights is not None and state.weights.nunique() > 1
        inside = statistics["applicable"]
        narrative += applicability_narrative(inside, state.folds, weighted=weighted)
    if "novel" in statistics:
        narrative += mess_narrative(statistics["novel"])
    if not narrative.limits:
        narrative += Narrative(limits=["This map was not checked for extrapolation."])
    if error is not None:
        own = error._narrative()
        headlines = [replace(line, facets=map_facets(calculator)) for line in own.headlines]
        narrative += replace(own, subject=(), headlines=headlines)
    if errors and errors.coverage is not None:
        calibrated = (
            f"The {level_text(state.level)} prediction intervals were calibrated on the "
            f"held-out rows, and contained {percent(errors.coverage)} of them."
        )
        narrative += Narrative(method=[calibrated])
    limits = [f"{note}." for note in _refusals(calculator, statistics)]
    if state.has_background:
        limits.append(BACKGROUND_LIMIT)
    return narrative + Narrative(limits=limits)


def _rows(state: FittedState) -> str:
    positive = state.fitted.positive
    return describe_rows(state.learner, has_background=state.has_background, positive=positive)


def _subject(calculator: LayerCalculator, n_places: int) -> str:
    state, places = calculator.state, calculator.domain.places
    extent = f"at {count(n_places, places.noun)}"
    if isinstance(places, RasterDomain):
        extent = (
            f"for {count(n_places, places.noun)} of {domain_description.cell_size(places.grid)}"
        )
    mapped = "suitability and range" if state.has_background else state.learner.target
    return f"A model predicted {mapped} {extent}. It was trained on {_rows(state)}."


def _range(state: FittedState, statistics: Mapping[str, LayerStatistics]) -> list[str]:
    fitted, predicted = state.fitted, statistics.get("prediction")
    if not state.has_background or fitted.threshold is None or not (predicted and predicted.area):
        return []
    share = percent(predicted.by_class[fitted.positive] / predicted.area)
    return [
        f"The predicted range covers {share} of the map. It is where suitability reaches the "
        f"threshold {_threshold(state)}."
    ]


def _use(calculator: LayerCalculator, n_places: int) -> str:
    state, domain = calculator.state, calculator.domain
    use = f"was fitted on all {_rows(state)}, and applied to {count(n_places, domain.noun)}"
    if rasters := domain_description.facets(domain).get("rasters"):
        use += f" of {rasters}"
    if fixed := [f"{name} set to {value}" for name, value in domain.constants.items()]:
        use += f", with {in_prose(fixed)}"
    use += f" (seed {state.seed})." if calculator.errors or calculator.dissimilarity else "."
    return describe_use(state.learner, f"For the map of {state.learner.target},", use)


def _choices(state: FittedState) -> list[str]:
    """What the fit chose or assumed: tuned parameters, the threshold and categorical bands."""
    fitted, sentences = state.fitted, []
    if state.tuned_parameters:
        sentences.append(f"On all rows, the search chose {state.tuned_parameters}.")
    if fitted.threshold is not None and fitted.classes is not None:
        rule = (
            f"The class {fitted.classes[fitted.positive or 0]} was predicted where its probability"
        )
        if state.has_background:
            rule = "The range was defined as the area where the relative suitability"
        sentences.append(f"{rule} reached the threshold {_threshold(state)}.")
    as_categories = categorical_features(state.learner)
    if coded := [name for name in state.schema.categorical if name not in as_categories]:
        sentences.append(
            f"Of the bands, {are_categorical(coded)}, but reached the model as numbers."
        )
    return sentences


def _threshold(state: FittedState) -> str:
    rule = f", chosen by {state.threshold_rule}" if state.threshold_rule else ""
    return f"{state.fitted.threshold:.3g}{rule}"


def _refusals(calculator: LayerCalculator, statistics: Mapping[str, LayerStatistics]) -> list[str]:
    if "refused" not in statistics:
        return []
    places = count(statistics["refused"].count, calculator.domain.noun)
    return [f"No prediction for {places} of a class that the data lacks"]
