"""What a map and its model say about themselves, in reprs and in reports."""

from collections.abc import Mapping
from dataclasses import replace

from geosample.core.errors import count, in_prose
from geosample.core.result import (
    Basis,
    Facets,
    Headline,
    Narrative,
    interval_text,
    level_text,
    number,
    percent,
)
from geosample.domain.cells import RasterDomain
from geosample.evaluation.intervals import LEVEL
from geosample.evaluation.views.narrative import (
    BACKGROUND_LIMIT,
    SCOPE_LIMIT,
    UNSUITABLE_FOR_PRESENCES,
    are_categorical,
    categorical_features,
    describe_model,
    describe_rows,
    describe_use,
    model_facets,
)
from geosample.mapping import domain_description, presence_score
from geosample.mapping.applicability import applicability_narrative
from geosample.mapping.error.result import MapError
from geosample.mapping.layers import LayerCalculator
from geosample.mapping.mess import mess_narrative
from geosample.mapping.state import FittedState
from geosample.mapping.surface import LayerStatistics
from geosample.metrics.catalogue import METRICS
from geosample.metrics.meanings import meaning
from geosample.models.default_features import describe_left_out
from geosample.models.estimators import final_step

MOSTLY_INSIDE = 0.9
# Even a random sample leaves some of the map beyond its range.
_NOTED_BEYOND_RANGE = 0.25
_PRESENCE_SCOPE = "This score describes the training conditions, not another climate or region"
_WEIGHTS_METHOD = (
    "Each feature's weight came from the change in the model's output when that feature was "
    "shuffled among the training rows."
)


def model_notes(state: FittedState) -> list[str]:
    learner, fitted = state.learner, state.fitted
    features = count(len(learner.features), "feature")
    kind = state.learner.description.kind or type(final_step(fitted.estimator)).__name__
    notes = [f"{kind} on {_rows(state)}, with {features}"]
    if fitted.classes is not None and fitted.positive is not None and not state.has_background:
        notes.append(f"Positive class: {fitted.classes[fitted.positive]}")
    if fitted.threshold is not None:
        notes.append(f"Threshold: {_threshold(state)}")
    notes += lost_class_notes(state)
    return notes + ([describe_left_out(learner.left_out)] if learner.left_out else [])


def map_notes(
    calculator: LayerCalculator, statistics: Mapping[str, LayerStatistics], error: MapError | None
) -> list[str]:
    """The headline score comes first."""
    notes = [] if error is None else [f"{error.title}, a model-based estimate", *error._warnings]
    notes += [] if error is None else error._weight_notes
    for headline in presence_headlines(calculator):
        notes = [str(headline), _PRESENCE_SCOPE, *notes]
    notes += filter(None, [negative_note(calculator.state, statistics)])
    if "applicable" in statistics:
        inside = statistics["applicable"].mean
        note = f"{percent(inside).capitalize()} of the map is inside the area of applicability"
        is_warned = error is not None and inside < MOSTLY_INSIDE
        notes.append(note + ("; outside it, the error may be much larger" if is_warned else ""))
        notes += _beyond_range(statistics)
    return notes + model_notes(calculator.state) + _refusals(calculator, statistics)


def _beyond_range(statistics: Mapping[str, LayerStatistics]) -> list[str]:
    """The published method allows this for a feature of little weight."""
    if (share := statistics["applicable beyond range"].mean) < _NOTED_BEYOND_RANGE:
        return []
    return [
        f"{percent(share).capitalize()} of the map counts as applicable although a feature is "
        "outside its training range. The layer 'limiting' names that feature"
    ]


def presence_headlines(calculator: LayerCalculator) -> list[Headline]:
    if (score := calculator.state.presence_score) is None:
        return []
    estimate, ends = score["estimate"], score["interval"]
    target = calculator.state.learner.target
    headline = Headline(
        METRICS[presence_score.METRIC].label,
        number(estimate, 3),
        None if ends is None else interval_text(ends[0], ends[1], LEVEL),
        Basis.CROSS_VALIDATION,
        f"pooled over {score['folds']}",
        f"{meaning(presence_score.METRIC, estimate, target, 'the test rows')} {_PRESENCE_SCOPE}.",
        map_facets(calculator),
    )
    return [headline]


def lost_class_notes(state: FittedState) -> list[str]:
    if not (lost := state.lost_classes):
        return []
    return [
        f"The map can never show the class {lost[0]}, because all its training rows were on nodata"
        if len(lost) == 1
        else f"The map can never show the classes {in_prose(lost)}, because all their training "
        "rows were on nodata"
    ]


def negative_note(state: FittedState, statistics: Mapping[str, LayerStatistics]) -> str | None:
    if state.fitted.classes is not None or "prediction" not in statistics:
        return None
    predicted = statistics["prediction"]
    if state.learner.y.astype(float).min() < 0 or predicted.low >= 0:
        return None
    share = percent(predicted.negative_area / predicted.area)
    return (
        f"Predictions are negative in {share} of the map (down to {number(predicted.low, 3)}), "
        f"although {state.learner.target} is never negative in the data"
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
        limits=[f"{note}." for note in lost_class_notes(state)],
        subject=[_subject(calculator, n_places)],
        headlines=presence_headlines(calculator),
        unsuitable=UNSUITABLE_FOR_PRESENCES if state.has_background else (),
    )
    narrative += Narrative(method=domain_description.method(calculator.domain))
    if "applicable" in statistics and state.folds is not None:
        weighted = state.weights is not None and state.weights.nunique() > 1
        inside = statistics["applicable"]
        narrative += applicability_narrative(inside, state.folds, weighted=weighted)
        beyond = [f"{note}." for note in _beyond_range(statistics)]
        narrative += Narrative(method=[_WEIGHTS_METHOD] * weighted, limits=beyond)
    if "novel" in statistics:
        narrative += mess_narrative(statistics["novel"])
    if not {"applicable", "novel"} & statistics.keys():
        narrative += Narrative(limits=["This map was not checked for extrapolation."])
    if negative := negative_note(state, statistics):
        narrative += Narrative(limits=[f"{negative}."])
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
    if state.presence_score is not None:
        limits.append(SCOPE_LIMIT)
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
    groups = "" if state.groups is None else f" in {count(len(set(state.groups)), 'group')}"
    mapped = "suitability and range" if state.has_background else state.learner.target
    return f"A model predicted {mapped} {extent}. It was trained on {_rows(state)}{groups}."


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
    if (score := state.presence_score) is not None:
        bootstrap = ", with a spatial block bootstrap for its interval" * bool(score["interval"])
        sentences.append(
            f"The map's matched AUC (Hijmans 2012) was pooled over {score['folds']}{bootstrap}."
        )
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
