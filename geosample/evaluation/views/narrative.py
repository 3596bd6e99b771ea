"""The sentences that describe an evaluation in a report and in the methods paragraph."""

from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from geosample.core.errors import count, in_prose
from geosample.core.result import (
    Basis,
    Facets,
    Headline,
    Narrative,
    interval_text,
    level_text,
    number,
)
from geosample.evaluation import ranking
from geosample.evaluation.headline import headline_metric, score_label
from geosample.evaluation.intervals import LEVEL, BootstrapOptions, shown_interval
from geosample.evaluation.run import EvaluationRun, RunKey
from geosample.evaluation.views import notes
from geosample.folds.folds import folds_in_prose, provenance_of
from geosample.metrics.catalogue import BOYCE_INDICES, METRICS
from geosample.metrics.meanings import meaning
from geosample.models.description import (
    main_estimator,
    parameters,
    value_range,
)
from geosample.models.learner import Learner
from geosample.schemes.vfold import RANDOM

# Background is not absence, so errors depend on how many points were drawn. Random folds reward a
# model for being near known presences.
UNSUITABLE_FOR_PRESENCES = (Basis.MODEL, Basis.RANDOM_FOLDS)
_MAX_SEPARATE_MODELS = 3
_SOURCES = {
    **dict.fromkeys(BOYCE_INDICES, "Hirzel et al. 2006"),
    "null_auc": "Hijmans 2012",
    "matched_auc": "Hijmans 2012",
}
_THRESHOLD_METHODS: dict[str | None, str] = {
    "max_tss": "maximised the true skill statistic on five inner spatial folds",
    "omission_10": "omitted a tenth of the presences on five inner spatial folds",
    "prevalence": "was the share of the positive class in the training rows",
}
SCOPE_LIMIT = (
    "A cross-validated score does not cover places farther from the data than the test rows were, "
    "or conditions that were not sampled."
)
BACKGROUND_LIMIT = (
    "Background points are not absences, so suitability is relative, and is not a probability of "
    "presence."
)
_BOYCE_METHOD = (
    "For the Boyce index, predictions were first replaced by their percentiles in the background, "
    "so that each of its 101 windows covered a tenth of the background. Consecutive equal ratios "
    "were counted once."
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
        listed = in_prose(features, len(features))
        listed += f"; {are_categorical(classes)}" if classes else ""
        weighted = "" if learner.weights is None else ", with weighted rows"
        inputs = f"{count(len(features), 'feature')} ({listed}){weighted}"
        main = f"{learner.description.name} predicted {learner.target} from {inputs}."
        return " ".join([main, *learner.description.structure])

    described = ModelSentence(sentence(learner.features))
    described.key = sentence(sorted(learner.features, key=str))
    return described


def describe_use(learner: Learner, before: str, after: str) -> UseSentence:
    """A sentence with the model's name between `before` and `after`."""
    name = learner.description.name.replace("A model built", "the model built")
    described = UseSentence(f"{before} {name} {after}")
    described.unnamed = f"{before} the model {after}"
    return described


def describe_rows(learner: Learner, *, has_background: bool, positive: int | None) -> str:
    """Such as "200 rows" or "80 presences and 1,000 background points"."""
    if not has_background or positive is None:
        return count(len(learner.y), "row")
    n_presences = int((learner.classes[0] == positive).sum())
    background = count(len(learner.y) - n_presences, "background point")
    return f"{count(n_presences, 'presence')} and {background}"


def model_facets(learner: Learner) -> Facets:
    """A function may build any kind of model, so it has no "model" facet."""
    description = learner.description
    return {
        "target": str(learner.target),
        **({"model": description.kind} if description.kind else {}),
        "settings": description.name,
        "features": ", ".join(sorted(map(str, learner.features))),
        "structure": " ".join(learner.description.structure),
    }


def run_facets(run: EvaluationRun) -> Facets:
    design = provenance_of(run.folds).details_and_seed
    return {**model_facets(run.learner), "folds": folds_in_prose(run.folds), "design": design}


def categorical_features(learner: Learner) -> list[Hashable]:
    return [name for name, kind in learner.X.dtypes.items() if kind.kind not in "biufmM"]


def are_categorical(names: Sequence[Hashable]) -> str:
    return f"{in_prose(names)} {'was' if len(names) == 1 else 'were'} categorical"


def _describe_models(learners: list[Learner]) -> list[str]:
    """A description of each model. Many settings of the same estimator are summarised together."""
    families: dict[str, list[Learner]] = {}
    for learner in learners:
        kind = type(main_estimator(learner.model)).__name__
        rest = describe_model(learner).key.removeprefix(learner.description.name)
        families.setdefault(kind + rest, []).append(learner)
    sentences: list[str] = []
    for family in families.values():
        settings = [parameters(main_estimator(learner.model)) for learner in family]
        varied = {
            name: values
            for name in dict.fromkeys(name for each in settings for name in each)
            if len(values := list(dict.fromkeys(s.get(name, "default") for s in settings))) > 1
        }
        if len(family) <= _MAX_SEPARATE_MODELS or not varied:
            sentences += map(describe_model, family)
            continue
        ranges = in_prose(f"{name} ({value_range(values)})" for name, values in varied.items())
        sentences += [
            describe_model(family[0]),
            f"This was the first of {len(family)} compared settings, which varied {ranges}.",
        ]
    return sentences


def of_runs(runs: Mapping[RunKey, EvaluationRun]) -> Narrative:
    """The narrative for runs by model and scheme."""
    ordered = ranking.ranked(runs, metric := ranking.default_metric(runs))
    learners = {model: run.learner for (model, _), run in runs.items()}
    narrative = sum((run.folds._narrative() for run in runs.values()), Narrative())
    narrative += Narrative(method=_describe_models(list(learners.values())))
    for run in ordered.values():
        narrative += Narrative(method=_scoring_method(run), limits=run.warnings)
    first, limits = next(iter(runs.values())), [SCOPE_LIMIT]
    if has_background := first.is_presence_background:
        limits.insert(0, BACKGROUND_LIMIT)
    if metric and len(learners) > _MAX_SEPARATE_MODELS:
        limits.append(f"The best score of {len(learners)} models on the same folds is optimistic.")
    rows = describe_rows(
        first.learner, has_background=has_background, positive=first.outcomes.positive
    )
    models = count(len(learners), "model")
    return narrative + Narrative(
        limits=limits,
        subject=[f"Cross-validation of {models} of {first.learner.target}, on {rows}."],
        headlines=list(_headlines(ordered, metric)),
        unsuitable=UNSUITABLE_FOR_PRESENCES if has_background else (),
    )


def _headlines(ordered: Mapping[RunKey, EvaluationRun], metric: str | None) -> Iterator[Headline]:
    """Every model has one, since a map in the same report may use any of them."""
    models = list(dict.fromkeys(model for model, _ in ordered))
    for (model, _), run in ordered.items():
        name, folds = metric or headline_metric(run), folds_in_prose(run.folds)
        score, source = run.pooled_scores[name], f"pooled over {folds}"
        if np.isnan(score):  # A scorer that needs the model has no pooled score.
            score, source = run.fold_scores[name].mean(), f"the mean of {folds}"
        if np.isnan(score):
            continue
        if len(models) > 1:
            place = "the best" if metric and model == models[0] else "one"
            source += f", for {model}, {place} of {len(models)} models"
        low, high = shown_interval(run, name)
        built_in = next((key for key in METRICS if name in run.names_of([key])), "")
        scored = "the test rows" + ", by weight" * (run.learner.weights is not None)
        yield Headline(
            score_label(run, name),
            number(score, 3),
            interval_text(low, high, LEVEL) if np.isfinite(low) else None,
            Basis.RANDOM_FOLDS if run.folds.scheme == RANDOM else Basis.CROSS_VALIDATION,
            source,
            meaning(built_in, score, run.learner.target, scored),
            run_facets(run),
        )


def _scoring_method(run: EvaluationRun) -> list[str]:
    cited = {name: source for metric, source in _SOURCES.items() for name in run.names_of([metric])}
    labels = [run.metric_label(n) + (f" ({cited[n]})" if n in cited else "") for n in run.metrics]
    scored = (
        f"Held-out predictions on {folds_in_prose(run.folds)} were scored by {in_prose(labels)}"
    )
    if run.is_presence_background:
        scored += ", comparing presences with background points"
    elif run.outcomes.pos_label is not None:
        scored += f", with {run.outcomes.pos_label} as the positive class"
    method = [f"{scored}."]
    if run.learner.weights is not None:
        method.append(f"{notes.WEIGHTED}.")
    if run.held_out.thresholds is not None and run.threshold_name in _THRESHOLD_METHODS:
        method.append(f"In each fold, the threshold {_THRESHOLD_METHODS[run.threshold_name]}.")
    if np.isfinite(shown_interval(run, headline_metric(run))[0]):
        options = BootstrapOptions()
        method.append(
            f"The {level_text(LEVEL)} interval of a cross-validated score came from a spatial "
            f"block bootstrap ({options.n_resamples} resamples, seed {options.seed})."
        )
    if shifted := notes.shift_note(run):
        method.append(f"{shifted}, which was measured on the same simulated rows in every fold.")
    if run.names_of(["boyce"]):
        method.append(_BOYCE_METHOD)
    return method
