"""What a cross-validation tells a reviewer."""

import inspect
import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from geosample.core.errors import count, in_prose
from geosample.core.result import Narrative, number
from geosample.evaluation.headline import headline, headline_metric
from geosample.evaluation.run import Run
from geosample.evaluation.views import notes
from geosample.models.estimators import final_step
from geosample.models.learner import Learner

_LONGEST_REPR = 120
_SOURCES = {
    "boyce": "Hirzel et al. 2006",
    "null_auc": "Hijmans 2012",
    "matched_auc": "Hijmans 2012",
}


class ModelSentence(str):
    """Which model learned what. `key` is equal for sentences that differ in feature order alone."""

    key: str


class UseSentence(str):
    """What was done with a model. `unnamed` will do in a paragraph that has no other model."""

    unnamed: str


def describe_model(learner: Learner) -> ModelSentence:
    categorical = set(categorical_features(learner))

    def sentence(features: list[Hashable]) -> str:
        classes = [name for name in features if name in categorical]
        listed = in_prose(features) + (f"; {are_categorical(classes)}" if classes else "")
        weighted = "" if learner.weights is None else ", with weighted rows"
        inputs = f"{count(len(features), 'feature')} ({listed}){weighted}"
        return f"{_model_name(learner)} predicted {learner.target} from {inputs}."

    described = ModelSentence(sentence(learner.features))
    described.key = sentence(sorted(learner.features, key=str))
    return described


def describe_use(learner: Learner, before: str, after: str) -> UseSentence:
    """The words around a model's name."""
    name = _model_name(learner).replace("A model built", "the model built")
    described = UseSentence(f"{before} {name} {after}")
    described.unnamed = f"{before} the model {after}"
    return described


def categorical_features(learner: Learner) -> list[Hashable]:
    return [name for name, kind in learner.X.dtypes.items() if kind.kind not in "biufmM"]


def are_categorical(names: Sequence[Hashable]) -> str:
    return f"{in_prose(names)} {'was' if len(names) == 1 else 'were'} categorical"


def _model_name(learner: Learner) -> str:
    model, final = learner.model, final_step(learner.model)
    if not hasattr(final, "fit"):
        name = f"A model built by the function {getattr(final, '__name__', type(final).__name__)}"
    else:
        shown, library = " ".join(repr(final).split()), type(final).__module__.partition(".")[0]
        name = shown if len(shown) <= _LONGEST_REPR and " at 0x" not in shown else _brief(final)
        if library != "sklearn" and (release := getattr(sys.modules[library], "__version__", "")):
            name += f" from {library} {release}"
        name += "" if final is model else ", after a pipeline's preprocessing,"
    if learner.validation is not None:
        name = f"{name.removesuffix(',')}, stopped early on a spatial part of its training rows,"
    return name


def _brief(model: Any) -> str:
    """Its name, with the plain settings that differ from the defaults."""
    signatures = (
        inspect.signature(vars(kind)["__init__"])
        for kind in type(model).__mro__[::-1]
        if inspect.isfunction(vars(kind).get("__init__"))
    )
    defaults = {name: p.default for each in signatures for name, p in each.parameters.items()}
    settings = ", ".join(
        f"{name}={value!r}"
        for name, value in model.get_params(deep=False).items()
        if isinstance(value, str | int | float) and repr(value) != repr(defaults.get(name))
    )
    return f"{type(model).__name__}({settings})"


def of_runs(runs: Mapping[tuple[Hashable, Hashable], Run]) -> Narrative:
    """For runs by model and scheme."""
    narrative, n_models = Narrative(), len({model for model, _ in runs})
    for (model, _), run in runs.items():
        others = ", ".join(
            f"{run.metric_label(name)} {'undefined' if np.isnan(score) else number(score, 3)}"
            for name, score in run.pooled_scores.drop(headline_metric(run)).items()
        )
        whose = f"{run.learner.target}{f' by {model}' if n_models > 1 else ''}"
        quality = f"For {whose}: {headline(run)}." + f" Other pooled scores: {others}." * bool(
            others
        )
        quality = " ".join([quality, *(f"{note}." for note in notes.baselines(run))])
        narrative += run.folds._narrative() + Narrative([quality], _method(run), run.cautions)
    reach = (
        "A cross-validated score describes predictions made as far from the training rows as the "
        "test rows were, in conditions that the sample holds."
    )
    return narrative + Narrative(limits=[reach])


def _method(run: Run) -> list[str]:
    cited = {name: source for metric, source in _SOURCES.items() for name in run.names_of([metric])}
    labels = [run.metric_label(n) + (f" ({cited[n]})" if n in cited else "") for n in run.metrics]
    positive = run.outcomes.pos_label
    method = [
        describe_model(run.learner),
        f"Held-out predictions were scored by {in_prose(labels)}"
        + ("." if positive is None else f", with {positive} as the positive class."),
    ]
    if shifted := notes.shift_note(run):
        method.append(f"{shifted}, measured on the same simulated rows in every fold.")
    return method
