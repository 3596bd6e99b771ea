"""What is said of folds that can be built but will mislead."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geosample.core.arrays import Array, subsample
from geosample.core.errors import listing, warn
from geosample.folds.rule import Rule
from geosample.space.sites import Sites

_ALL_FOLDS = 128
_SAMPLED_FOLDS = 10
_ROW_BUDGET = 2_000_000


def announce(*cautions: str | None) -> list[str]:
    """Raise one warning for the cautions that apply, and return them."""
    found = [caution for caution in cautions if caution]
    if found:
        warn(" ".join(found))
    return found


def class_caution(rule: Rule, codes: Array, names: Sequence[Any]) -> str | None:
    """Which classes some fold can't train on, given each row's position in `names`.

    With a radius, buffer or time, and very many folds, only the likeliest folds are tried.
    """
    totals = np.bincount(codes, minlength=len(names))
    lacking: dict[int, int] = {}
    for fold in _suspect_folds(rule, codes, totals):
        held = np.bincount(codes[np.concatenate(rule.held_out(fold))], minlength=len(names))
        for code in ((held == totals) & (totals > 0)).nonzero()[0]:
            lacking.setdefault(code, fold)
    if not lacking:
        return None
    folds = sorted(set(lacking.values()))
    return (
        f"No row of class {listing(names[code] for code in sorted(lacking))} is left to train on "
        f"in fold {listing(folds)}, so a model can't predict it there and the scores will mislead. "
        "Use smaller blocks, groups or buffers, or merge or drop the class."
    )


def buffer_caution(rule: Rule) -> str | None:
    """Whether one buffer for all folds takes most of the rows that they would train on."""
    if rule.buffer is None or isinstance(rule.buffer, np.ndarray):
        return None
    left = available = 0
    for fold in _sample(rule):
        test, excluded = rule.held_out(fold)
        left += len(rule.sites) - len(test) - len(excluded)
        available += len(rule.sites) - (int(rule.ties(test).sum()) if rule.has_ties else len(test))
    if 2 * left >= available:
        return None
    return (
        f"The buffer of {rule.sites.unit.show(rule.buffer)} takes about {1 - left / available:.0%} "
        "of the training rows, so the scores will describe a model fitted on far less data. Use a "
        "smaller buffer, larger blocks or more folds."
    )


def domain_caution(sites: Sites, distances: Array) -> str | None:
    """Whether all the domain lies farther from the data than any test row could."""
    gap, span = distances.min(), sites.neighbours.diagonal()
    if gap <= span:
        return None
    return (
        f"The domain is nowhere near the data: at least {sites.unit.show(gap)} from rows that span "
        f"{sites.unit.show(span)}. No folds can imitate predictions that far away, so the scores "
        "will be optimistic. Check the domain and its CRS."
    )


def _sample(rule: Rule) -> list[int]:
    return subsample(len(rule), _SAMPLED_FOLDS, np.random.default_rng(0)).tolist()


def _suspect_folds(rule: Rule, codes: Array, totals: Array) -> list[int]:
    """Folds that may hold out a whole class."""
    by_labels = rule.labels_say_all
    affordable = _ROW_BUDGET // len(codes)
    if not by_labels and len(rule) <= max(_ALL_FOLDS, affordable):
        return list(range(len(rule)))
    # One row stands for each class: with margins, the tested row nearest the class's centre.
    rows = np.arange(len(codes))
    if not by_labels:
        centres = [
            np.bincount(codes, axis, len(totals)) / totals.clip(1) for axis in rule.sites.xy.T
        ]
        off = np.hypot(
            *(axis - at[codes] for axis, at in zip(rule.sites.xy.T, centres, strict=True))
        )
        off[rule.labels[0] < 0] = np.inf
        least = np.full(len(totals), np.inf)
        np.minimum.at(least, codes, off)
        rows = (off == least[codes]).nonzero()[0]
    member = np.zeros(len(totals), dtype=np.intp)
    member[codes[rows]] = rows
    folds = []
    for repeat, labels in enumerate(rule.labels):
        own = labels[member].astype(np.intp)
        if by_labels:
            own[codes[labels != own[codes]]] = -1  # Such a class is in other folds too.
        own = own[totals.argsort()]
        folds += (own[own >= 0] + repeat * rule.per_repeat).tolist()
    return list(dict.fromkeys(folds))[: max(affordable, _SAMPLED_FOLDS)] + (
        [] if by_labels else _sample(rule)
    )
