"""What an assessment rests on, as short notes and as the sentences of a methods section."""

from dataclasses import dataclass

import numpy as np

from geosample.core.errors import argument, count, in_prose
from geosample.core.result import level_text
from geosample.survey.design_columns import RecordedDesign
from geosample.survey.observations import Observations
from geosample.survey.weighting import Weighting

HECTARES = {"ha": 1.0, "km2": 100.0}
_UNIT_NAMES = {"ha": "ha", "km2": "km²", "points": "points of the domain"}
_FEW_POINTS = 30
_MOST_CLASS_CODES = 60


@dataclass(frozen=True)
class LabelledSample:
    observations: Observations
    weighting: Weighting
    design: RecordedDesign | None
    level: float

    @property
    def n_labelled(self) -> int:
        return len(self.observations.observed)

    @property
    def n_rows(self) -> int:
        return len(self.observations.is_labelled)

    @property
    def n_drawn(self) -> int:
        return self.n_rows if self.design is None else self.design.n_points

    @property
    def unit_name(self) -> str:
        """The unit of the areas in the tables."""
        if self.weighting.total_area is None:
            return "shares of the total"
        return _UNIT_NAMES.get(self.weighting.area_unit or "", "the unit of the strata's areas")

    @property
    def reading_unit(self) -> tuple[float, str]:
        """The factor and the unit in which readers are shown areas: hectares, if possible."""
        factor = HECTARES.get(self.weighting.area_unit or "")
        return (1.0, self.unit_name) if factor is None else (factor, "ha")


def area_note(sample: LabelledSample) -> str:
    total, (factor, unit) = sample.weighting.total_area, sample.reading_unit
    if total is None:
        return "Areas are shares of the total"
    if sample.weighting.area_unit is None:
        return f"Total area: {area_text(total)}, in {unit}"
    in_hectares = f" ({area_text(total * factor)} ha)" if factor != 1 else ""
    return f"Total area: {area_text(total)} {sample.unit_name}{in_hectares}"


def cautions(sample: LabelledSample) -> list[str]:
    """What may make the estimates less reliable than their intervals say."""
    found, weighting = sample.observations, sample.weighting
    notes = []
    unlabelled, deleted = sample.n_rows - sample.n_labelled, sample.n_drawn - sample.n_rows
    if unlabelled or deleted:
        causes = [f"{unlabelled:,} unlabelled"] * bool(unlabelled)
        causes += [f"{deleted:,} deleted"] * bool(deleted)
        notes.append(
            f"No observation for {unlabelled + deleted:,} of {sample.n_drawn:,} points "
            f"({', '.join(causes)}); the estimates assume that they are like the rest of their "
            "stratum"
        )
    if found.fill_values:
        codes = in_prose(f"{code:.10g}" for code in found.fill_values)
        notes.append(f"Fill values read as missing: {codes}")
    if n_unmapped := int(found.is_unmapped.sum()):
        notes.append(
            f"The map has no value at {count(n_unmapped, 'point')}; the accuracy and the errors "
            "apply to the rest of the area"
        )
    estimator = weighting.estimator
    alone = (estimator.stratum_sizes[estimator.strata] == 1) & (estimator.unsampled_weights > 1e-12)
    if alone.any():
        names = in_prose((weighting.stratum_names[at] for at in estimator.strata[alone]), 8)
        notes.append(f"Strata with one labelled point, whose variance is only approximate: {names}")
    if sample.n_labelled < _FEW_POINTS:
        notes.append(f"With fewer than {_FEW_POINTS} points, the intervals are approximate")
    return notes + _value_cautions(found)


def _value_cautions(found: Observations) -> list[str]:
    if found.mapped is None:
        return []
    if found.classes is None:
        distinct = np.union1d(found.observed, found.mapped[~found.is_unmapped])
        if len(distinct) > _MOST_CLASS_CODES or (distinct % 1).any():
            return []
        return [
            f"The values are read as quantities; for classes, use {argument('categorical', True)}"
        ]
    unmapped = [
        f"{label} (did you mean {similar}?)" if similar else label
        for label, similar in found.unmapped_classes.items()
    ]
    return [f"Observed, but mapped at no point: {in_prose(unmapped, 8)}"] if unmapped else []


def method_sentences(sample: LabelledSample) -> list[str]:
    return [*_design_sentences(sample), *_estimator_sentences(sample), _interval_sentence(sample)]


def _design_sentences(sample: LabelledSample) -> list[str]:
    weighting, design, (factor, unit) = sample.weighting, sample.design, sample.reading_unit
    estimator, points = weighting.estimator, count(sample.n_drawn, "point")
    extent = ""
    if weighting.area_unit is not None and weighting.total_area is not None:
        extent = f" from {area_text(weighting.total_area * factor)} {unit}"
    shares = np.bincount(estimator.strata, estimator.weights)
    strata = [
        f"{name} ({100 * share:.3g}% of the area, {count(size, 'labelled point')})"
        for share, size, name in sorted(
            zip(shares, estimator.stratum_sizes, map(str, weighting.stratum_names), strict=True),
            reverse=True,
        )
    ]
    listed = [f"The strata were {in_prose(strata, 30)}."] * (len(strata) > 1)
    if design is None:
        kind = "stratified" if listed else "simple" if not np.ptp(estimator.weights) else "weighted"
        return [f"The reference data were a {kind} random sample of {points}{extent}.", *listed]
    seed = "" if design.seed is None else f", seed {design.seed}"
    axes = (design.spread_by or "location").split(" + ")
    density = ", and smaller where the expected error was high" * ("expected error" in axes)
    return [
        f"A probability sample of {points} was drawn{extent} (geosample's design_sample{seed}).",
        *listed,
        f"{'Each stratum' if listed else 'The area'} was split into as many groups as it had "
        f"points. The groups were compact in {in_prose(axes)}{density}. One point was drawn at "
        "random from each group, and weighted by the group's area.",
    ]


def _estimator_sentences(sample: LabelledSample) -> list[str]:
    found, estimator = sample.observations, sample.weighting.estimator
    sentences = []
    if n_missing := sample.n_drawn - sample.n_labelled:
        sentences.append(
            f"No observation was available for {count(n_missing, 'point')}, so the weights of the "
            "other points were scaled to the area of their stratum."
        )
    if found.classes is not None:
        subject = "Class areas" if found.mapped is None else "Accuracies and class areas"
        sentences.append(
            f"{subject} were estimated with area-weighted means and ratios (Olofsson et al. 2014; "
            "Stehman 2014)."
        )
    elif estimator.uses_map_values:
        sentences.append(
            "The mean and the bias were estimated by regression on the values of the map that the "
            "sample was designed on, and the other measures with area-weighted means."
        )
    else:
        sentences.append("All measures were estimated with area-weighted means.")
    source = (
        "the variance within strata, without a finite population correction"
        if sample.design is None
        else "the difference between each point and its nearest neighbour in the same stratum, "
        "with a finite population correction"
    )
    return [*sentences, f"Standard errors were linearized, and came from {source}."]


def _interval_sentence(sample: LabelledSample) -> str:
    intervals = f"The {level_text(sample.level)} confidence intervals"
    if sample.observations.classes is not None:
        return (
            f"{intervals} were Clopper-Pearson intervals adapted to unequal weights: quantiles of "
            "beta distributions with the estimate's mean and variance, after one point of typical "
            "weight was added as a miss (lower limit) or as a hit (upper limit)."
        )
    return (
        f"{intervals} were Student's intervals with Satterthwaite's degrees of freedom, extended "
        "on the skewed side by a Cornish-Fisher term; for the squared and absolute errors and for "
        "1 - R², on the log scale. The upper margin of the mean squared error was extended by half "
        "of the largest weighted squared error."
    )


def area_text(area: float) -> str:
    return f"{area:,.0f}" if area >= 100 else f"{area:.3g}"
