"""The sentences that describe an evaluation in a report and in the methods paragraph."""

import inspect
import sys
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from geosample.core.errors import count, in_prose
from geosample.core.result import Narrative, number
from geosample.evaluation.headline import headline, headline_metric
from geosample.evaluation.run import EvaluationRun, RunKey
from geosample.evaluation.views import notes
from geosample.models.estimators import final_step
from geosample.models.learner import Learner

_LONGEST_REPR = 120
_SOURCES = {
    "boyce": "Hirzel et al. 2006",
    "null_auc": "Hijmans 2012",
    "matched_auc": "Hijmans 2012",
}
_BOYCE_METHOD = (
    "The Boyce index B used 101 windows, each a tenth of the range of the predictions, and "
    "consecutive equal ratios were counted once. Unlike the published index, it is reported as "
    "(B - c) / (1 - c), truncated at -1, where c is the mean of B over 200 permutations of the "
    "presences, so that a model without skill scores about 0."
)


class ModelSentence(str):
    """Describes a model. Sentences that differ only in feature order have the same `key`."""

    key: str


class UseSentence(str):
    """Describes the use of a model. `unnamed` is for a paragraph that has only one model."""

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
    """A sentence with the model's name between `before` and `after`."""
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
    """The class name, with the simple parameters that differ from their defaults."""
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


def of_runs(runs: Mapping[RunKey, EvaluationRun]) -> Narrative:
    """The narrative for runs by model and scheme."""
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
        "A cross-validated score applies to predictions that are as far from the training data as "
        "the test rows were, and to conditions that occur in the sample."
    )
    return narrative + Narrative(limits=[reach])


def _method(run: EvaluationRun) -> list[str]:
    cited = {name: source for metric, source in _SOURCES.items() for name in run.names_of([metric])}
    labels = [run.metric_label(n) + (f" ({cited[n]})" if n in cited else "") for n in run.metrics]
    positive = run.outcomes.pos_label
    method = [
        describe_model(run.learner),
        f"Held-out predictions were scored by {in_prose(labels)}"
        + ("." if positive is None else f", with {positive} as the positive class."),
    ]
    if shifted := notes.shift_note(run):
        method.append(f"{shifted}, which was measured on the same simulated rows in every fold.")
    if run.names_of(["boyce"]):
        method.append(_BOYCE_METHOD)
    return method
