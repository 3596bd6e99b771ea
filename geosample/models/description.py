"""Describing an estimator in words, in enough detail to repeat the work."""

import inspect
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np

from geosample.core.errors import in_prose
from geosample.models.estimators import final_step

_MAX_LISTED_VALUES = 10
# The parameters that contain other estimators or a search space. They get their own sentences.
_STRUCTURE = ("estimator", "estimators", "regressor", "param_grid", "param_distributions")


@dataclass(frozen=True)
class ModelDescription:
    """The model's class as `kind`, its `name` with settings, and sentences on its `structure`.

    A function has no `kind`, since it may build any model.
    """

    kind: str | None
    name: str
    structure: list[str]

    @classmethod
    def of(cls, model: Any, *, stops_early: bool) -> "ModelDescription":
        main, structure = main_estimator(model), list(structure_sentences(model))
        kind, function = type(main).__name__, getattr(main, "__name__", type(main).__name__)
        name = (
            estimator_name(main)
            if hasattr(main, "fit")
            else f"A model built by the function {function}"
        )
        if stops_early:
            structure.append("Training stopped early on a spatial subset of the training rows.")
        return cls(kind if hasattr(main, "fit") else None, name, structure)


def best_parameters(fitted: Any) -> str | None:
    """The parameters that a fitted search chose; None for any other model."""
    best = getattr(final_step(fitted), "best_params_", None)
    return in_prose(f"{name}={value}" for name, value in best.items()) if best else None


def main_estimator(model: Any) -> Any:
    """The estimator that makes the predictions, inside any pipelines and searches."""
    if hasattr(model, "steps"):
        return main_estimator(model.steps[-1][1])
    return main_estimator(model.estimator) if _search_space(model) is not None else model


def estimator_name(model: Any) -> str:
    """Its class with the parameters that differ from their defaults, and its library's version."""
    settings = ", ".join(f"{name}={value}" for name, value in parameters(model).items())
    library = type(model).__module__.partition(".")[0]
    version = library != "sklearn" and getattr(sys.modules.get(library), "__version__", None)
    return f"{type(model).__name__}({settings})" + (f" from {library} {version}" if version else "")


def parameters(model: Any) -> dict[str, str]:
    """The parameters that differ from their defaults, as text."""
    constructors = (vars(kind).get("__init__") for kind in type(model).__mro__[::-1])
    defaults = {
        name: parameter.default
        for constructor in filter(inspect.isfunction, constructors)
        for name, parameter in inspect.signature(constructor).parameters.items()
    }
    # A paper must state Maxent's feature classes, and its defaults differ between programs.
    defaults.pop("feature_types", None)
    given = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    return {
        name: _value(value)
        for name, value in given.items()
        if name not in _STRUCTURE and value is not None and repr(value) != repr(defaults.get(name))
    }


def structure_sentences(model: Any) -> Iterator[str]:
    """Sentences on the preprocessing, tuning and members that surround `main_estimator`."""
    if hasattr(model, "steps"):
        if steps := _steps(model.steps[:-1]):
            yield f"The preprocessing was {steps}."
        yield from structure_sentences(model.steps[-1][1])
    elif (space := _search_space(model)) is not None:
        yield from structure_sentences(model.estimator)
        yield f"{estimator_name(model)} tuned {space}."
    elif members := _members(model):
        yield f"The {type(model).__name__} was built from {in_prose(members)}."


def value_range(values: Sequence[Any]) -> str:
    """A few values in full, or the number and range of many."""
    if len(values) <= _MAX_LISTED_VALUES:
        return ", ".join(map(str, values))
    try:
        return f"{len(values)} values from {min(values, key=float)} to {max(values, key=float)}"
    except ValueError:
        return f"{len(values)} values"


def _phrase(model: Any) -> str:
    """An estimator with everything inside it, as one phrase."""
    if hasattr(model, "steps"):
        return f"a pipeline [{_steps(model.steps)}]"
    if hasattr(model, "transformers"):
        return _column_steps(model)
    if hasattr(model, "transformer_list"):
        return f"the union of {in_prose(_phrase(step) for _, step in model.transformer_list)}"
    if isinstance(model, str):  # "passthrough" or "drop".
        return "no transformation" if model == "passthrough" else "nothing"
    members, space = _members(model), _search_space(model)
    inside = f" of [{in_prose(members)}]" if members else ""
    return estimator_name(model) + inside + (f" over {space}" if space else "")


def _steps(steps: list[tuple[str, Any]]) -> str:
    # The features that a selection kept are listed elsewhere.
    real = (s for _, s in steps if hasattr(s, "fit") and not hasattr(s, "kept_features"))
    return ", then ".join(map(_phrase, real))


def _column_steps(transformer: Any) -> str:
    phrases = [
        f"{_phrase(step)} for {_columns(columns)}"
        for _, step, columns in transformer.transformers
        if step != "drop" and np.size(columns)
    ]
    if transformer.remainder != "drop":
        phrases.append(f"{_phrase(transformer.remainder)} for the other features")
    return ", and ".join(phrases)


def _columns(columns: Any) -> str:
    if callable(columns) or isinstance(columns, slice):
        return "selected columns"
    names = np.atleast_1d(columns)
    if names.dtype.kind in "OU":
        return in_prose(names)
    return f"columns {in_prose(names.nonzero()[0] if names.dtype == bool else names)}"


def _members(model: Any) -> list[str]:
    """The estimators inside an ensemble or another wrapper."""
    given = model.get_params(deep=False) if hasattr(model, "get_params") else {}
    named = [member for _, member in given.get("estimators") or []]
    inner = [*named, given.get("estimator"), given.get("regressor")]
    return [_phrase(member) for member in inner if hasattr(member, "fit")]


def _search_space(model: Any) -> str | None:
    """The tuned parameters with their candidates; None if the model is not a search."""
    grids = getattr(model, "param_grid", getattr(model, "param_distributions", None))
    if grids is None:
        return None
    tuned = [
        f"{name.rpartition('__')[2]} ({_candidates(values)})"
        for grid in ([grids] if isinstance(grids, Mapping) else grids)
        for name, values in grid.items()
    ]
    return in_prose(dict.fromkeys(tuned)) if tuned else "no parameters"


def _candidates(values: Any) -> str:
    if hasattr(values, "dist"):  # A SciPy distribution.
        return f"{values.dist.name}({', '.join(map(_value, values.args))})"
    return value_range(list(map(_value, values))) if np.iterable(values) else _value(values)


def _value(value: Any) -> str:
    """Like `repr`, but on one line, without memory addresses, and with long lists shortened."""
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, float):
        return f"{value:.6g}" if value % 1 else repr(value)
    if value is None or isinstance(value, str | Real):
        return repr(value)
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{_value(k)}: {_value(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list | tuple | range | np.ndarray):
        return f"[{value_range(list(map(_value, value)))}]"
    if hasattr(value, "fit") and not isinstance(value, type):
        return _phrase(value)
    if hasattr(value, "get_n_splits"):
        return getattr(value, "title", None) or " ".join(repr(value).split())
    text = repr(value)
    is_plain = " at 0x" not in text and "\n" not in text
    return getattr(value, "__name__", text if is_plain else type(value).__name__)
