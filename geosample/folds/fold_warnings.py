"""Warnings about folds that are valid but give misleading scores."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from geosample.core.arrays import Array, members, subsample
from geosample.core.errors import listing, warn
from geosample.folds.rule import Rule
from geosample.space.sites import Sites

_SAMPLED_FOLDS = 10


def warn_together(*messages: str | None) -> list[str]:
    """Raise the messages that are not None as one warning, and return them."""
    found = [message for message in messages if message]
    if found:
        warn(" ".join(found))
    return found


def class_warning(rule: Rule, codes: Array, names: Sequence[Any]) -> str | None:
    """A message if some fold cannot train on a class. `codes` are positions in `names`."""
    totals = np.bincount(codes, minlength=len(names))
    lacking: dict[int, int] = {}
    classes = [rows for rows in members(codes, len(names)) if len(rows)]
    for fold in np.unique(np.concatenate([*map(rule.folds_that_may_hold_out, classes)])).tolist():
        held = np.bincount(codes[np.concatenate(rule.held_out(fold))], minlength=len(names))
        for code in ((held == totals) & (totals > 0)).nonzero()[0]:
            lacking.setdefault(code, fold)
    if not lacking:
        return None
    folds = sorted(set(lacking.values()))
    return (
        f"No row of class {listing(names[code] for code in sorted(lacking))} is left to train on "
        f"in fold {listing(folds)}, so a model cannot predict it there and the scores will be "
        f"misleading. Use smaller blocks, groups or buffers, or merge or drop the class."
    )


def buffer_warning(rule: Rule) -> str | None:
    """A message if a fixed buffer excludes most of the training rows."""
    if rule.buffer is None or isinstance(rule.buffer, np.ndarray):
        return None
    left = available = 0
    for fold in subsample(len(rule), _SAMPLED_FOLDS, np.random.default_rng(0)).tolist():
        test, excluded = rule.held_out(fold)
        left += len(rule.sites) - len(test) - len(excluded)
        available += len(rule.sites) - int(rule.linked_rows(test).sum())
    if 2 * left >= available:
        return None
    return (
        f"The buffer of {rule.sites.unit.show(rule.buffer)} excludes about "
        f"{1 - left / available:.0%} of the training rows, so the scores will describe a model "
        f"fitted on far less data. Use a smaller buffer, larger blocks or more folds."
    )


def domain_warning(sites: Sites, distances: Array) -> str | None:
    """A message if the whole domain is farther from the data than any test row can be."""
    gap, span = distances.min(), sites.neighbours.diagonal()
    if gap <= span:
        return None
    return (
        f"The domain is very far from the data: at least {sites.unit.show(gap)} from rows that "
        f"span {sites.unit.show(span)}. No folds can imitate predictions that far away, so the "
        f"scores will be optimistic. Check the domain and its CRS."
    )
