"""What a map and its model say about themselves, in reprs and in reports."""

from collections.abc import Mapping

from geosample.core.errors import count, in_prose
from geosample.core.result import Narrative, number, percent
from geosample.evaluation.views.narrative import (
    are_categorical,
    categorical_features,
    describe_model,
    describe_use,
)
from geosample.mapping.applicability import applicability_narrative
from geosample.mapping.error.result import MapError
from geosample.mapping.layers import LayerCalculator
from geosample.mapping.mess import mess_narrative
from geosample.mapping.state import FittedState
from geosample.mapping.surface import LayerStatistics
from geosample.models.default_features import describe_left_out
from geosample.models.estimators import final_step

_MOSTLY_INSIDE = 0.9


def model_notes(state: FittedState) -> list[str]:
    learner, fitted = state.learner, state.fitted
    rows = f"{type(final_step(fitted.estimator)).__name__} on {count(len(learner.y), 'row')}"
    notes = [f"{rows} and {count(len(learner.features), 'feature')}"]
    if fitted.classes is not None and fitted.positive is not None:
        notes.append(f"Positive class: {fitted.classes[fitted.positive]}")
    if fitted.threshold is not None:
        notes.append(f"Threshold: {_threshold(state)}")
    return notes + ([describe_left_out(learner.left_out)] if learner.left_out else [])


def map_notes(
    calculator: LayerCalculator, statistics: Mapping[str, LayerStatistics], error: MapError | None
) -> list[str]:
    """The headline error comes first."""
    notes = []
    if error is not None:
        notes += [f"{error.title}; random folds give {number(error.random_cv, 3)}"]
        notes += error._warnings
    if "applicable" in statistics:
        inside = percent(statistics["applicable"].mean).capitalize()
        notes.append(f"{inside} of the map is inside the area of applicability")
        notes += _extrapolation(statistics) if error else []
    notes += model_notes(calculator.state)
    if calculator.errors and calculator.errors.coverage is not None:
        coverage, level = percent(calculator.errors.coverage), exact_percent(calculator.state.level)
        notes.append(f"{level} intervals contain {coverage} of the rows that calibrated them")
    if "refused" in statistics:
        places = count(statistics["refused"].count, calculator.domain.noun)
        notes.append(f"No prediction for {places} of a class that the data lacks")
    return notes


def map_narrative(
    calculator: LayerCalculator, statistics: Mapping[str, LayerStatistics], error: MapError | None
) -> Narrative:
    state, errors = calculator.state, calculator.errors
    n_places = max(layer.count for layer in statistics.values())
    narrative = Narrative(method=[describe_model(state.learner), _use(calculator, n_places)])
    narrative += error._narrative() if error else Narrative()
    if errors and errors.coverage is not None:
        calibrated = (
            f"The {exact_percent(state.level)} prediction intervals were calibrated on those rows, "
            f"and contained {percent(errors.coverage)} of them."
        )
        narrative += Narrative(method=[calibrated])
    if "applicable" in statistics and state.folds is not None:
        narrative += Narrative([f"{note}." for note in _extrapolation(statistics) if error])
        weighted = state.weights is not None and state.weights.nunique() > 1
        inside = statistics["applicable"]
        narrative += applicability_narrative(inside, state.folds, weighted=weighted)
    if "novel" in statistics:
        narrative += mess_narrative(statistics["novel"])
    return narrative


def exact_percent(share: float) -> str:
    return f"{100 * share:g}%"


def _use(calculator: LayerCalculator, n_places: int) -> str:
    state, domain = calculator.state, calculator.domain
    learner, fitted = state.learner, state.fitted
    given = f"all {count(len(learner.y), 'row')} and {count(len(learner.features), 'feature')}"
    use = f"was fitted on {given}, and applied to {count(n_places, domain.noun)}"
    if fixed := [f"{name} set to {value}" for name, value in domain.constants.items()]:
        use += f", with {in_prose(fixed)}"
    use += f" (seed {state.seed})." if calculator.errors or calculator.dissimilarity else "."
    if fitted.threshold is not None and fitted.classes is not None:
        positive = fitted.classes[fitted.positive or 0]
        use += f" It predicts {positive} from the threshold {_threshold(state)}."
    as_categories = categorical_features(learner)
    if coded := [name for name in state.schema.categorical if name not in as_categories]:
        use += f" Of the bands, {are_categorical(coded)}, but reached the model as numbers."
    return describe_use(learner, f"For the map of {learner.target},", use)


def _threshold(state: FittedState) -> str:
    rule = f", chosen by {state.threshold_rule}" if state.threshold_rule else ""
    return f"{state.fitted.threshold:.3g}{rule}"


def _extrapolation(statistics: Mapping[str, LayerStatistics]) -> list[str]:
    if (inside := statistics["applicable"].mean) >= _MOSTLY_INSIDE:
        return []
    outside = f"{percent(1 - inside)} of the map outside the area of applicability"
    return [f"In the {outside}, the error may be much larger"]
