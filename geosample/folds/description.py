"""Descriptions of folds: how they were built, and a table of their sizes."""

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from geosample.core.columns import strata
from geosample.core.errors import CRSError, count
from geosample.core.result import Narrative
from geosample.folds.rule import Rule
from geosample.space.crs import crs_name

_MAX_LISTED_FOLDS, _PREVIEW_FOLDS = 10, 3
MAX_SUMMARY_CELLS = 50_000_000
# The keys of settings are stored in files, so they cannot be renamed.
_PHRASES = {"dealt": "assigned {}", "groups kept whole": "{} groups kept whole"}


@dataclass(frozen=True)
class Provenance:
    """The scheme's name, its settings as text, its seed, any fold names, and any warnings."""

    scheme: str
    settings: dict[str, str] = field(default_factory=dict)
    seed: int | None = None
    names: list[str] | None = None
    cautions: list[str] = field(default_factory=list)

    @property
    def details(self) -> str:
        return ", ".join(
            _PHRASES[name].format(value)
            if name in _PHRASES
            else f"{name}{' from the column' * (value == name)} {value}"
            for name, value in self.settings.items()
        )

    @property
    def details_and_seed(self) -> str:
        seed = "" if self.seed is None else f"seed {self.seed}"
        return ", ".join(filter(None, [self.details, seed]))


def design_setting(name: str, values: pd.Series, table: pd.DataFrame | None) -> dict[str, str]:
    """The setting that records which column an option used, even if only values were passed."""
    if values.name is not None and (table is None or values.name in table):
        return {name: str(values.name)}
    for label, column in () if table is None else table.items():
        if all(np.array_equal(column.iloc[:n], values.iloc[:n]) for n in (100, None)):
            return {name: str(label)}
    return {f"{name} from": "the given values"} if values.name is None else {name: str(values.name)}


def fold_table(rule: Rule, provenance: Provenance, n_folds: int) -> pd.DataFrame:
    """The repeat and the name, where they apply, of each of the first `n_folds` folds."""
    table = pd.DataFrame(index=pd.RangeIndex(n_folds, name="fold"))
    if len(rule.labels) > 1:
        table["repeat"] = table.index // rule.per_repeat
    if provenance.names is not None:
        table["name"] = provenance.names[:n_folds]
    return table


def summarise(rule: Rule, provenance: Provenance, target: Any) -> pd.DataFrame:
    sites = rule.sites
    codes, classes = (None, []) if target is None else strata(sites.values(target, "target"))
    if len(classes) * len(rule) > MAX_SUMMARY_CELLS:
        raise ValueError(f"target has {len(classes):,} classes, too many to count in every fold.")
    try:
        neighbours = sites.neighbours
    except CRSError:
        neighbours = None  # Random and grouped folds accept any CRS, or none.
    sizes = np.empty((len(rule), 2), dtype=np.int64)
    gaps = np.full(len(rule), np.nan)
    counts = np.empty((len(rule), len(classes)), dtype=np.int64)
    for fold in range(len(rule)):
        test, excluded = rule.held_out(fold)
        sizes[fold] = len(test), len(excluded)
        if neighbours is not None:
            held = np.concatenate([test, excluded])
            gaps[fold] = neighbours.nearest_outside(neighbours[test], held)[0].min()
        if codes is not None:
            counts[fold] = np.bincount(codes[test], minlength=len(classes))
    table = _size_table(rule, provenance, sizes)
    table["min_distance"] = gaps
    table["unit"] = None if neighbours is None else sites.unit.name
    return table.join(pd.DataFrame(counts, table.index, [f"n_test_{name}" for name in classes]))


# Keyed by the first word of the scheme's name.
_CITATIONS = {
    "kNNDM": "Linnenbrink et al. 2024, doi:10.5194/gmd-17-5897-2024",
    "NNDM": "Milà et al. 2022, doi:10.1111/2041-210X.13851",
    "Leave-location-and-time-out": "Meyer et al. 2018",
}


def headline(rule: Rule, provenance: Provenance) -> str:
    repeats = f" in each of {len(rule.labels)} repeats" if len(rule.labels) > 1 else ""
    if provenance.scheme.endswith("folds"):
        return f"{provenance.scheme} (k = {rule.per_repeat:,}{repeats})"
    return f"{provenance.scheme}: {count(rule.per_repeat, 'fold')}{repeats}"


def short_description(rule: Rule, provenance: Provenance) -> str:
    """A phrase such as "5 block folds" or "39 leave-location-out folds"."""
    scheme = re.sub(r"^[A-Z](?=[a-z])", lambda first: first[0].lower(), provenance.scheme)
    kind = re.sub(r" (folds|splits)$", "", scheme)
    repeats = f", repeated {len(rule.labels)} times" if len(rule.labels) > 1 else ""
    return count(rule.per_repeat, f"{kind} fold") + repeats


def narrative(rule: Rule, provenance: Provenance) -> Narrative:
    source = _CITATIONS.get(provenance.settings.get("places", provenance.scheme).split()[0])
    details = "; ".join(filter(None, [provenance.details_and_seed, source]))
    rows = f"{count(len(rule.sites), 'row')}, in {crs_name(rule.sites.crs)}"
    method = f"The {rows}, were split into {short_description(rule, provenance)}"
    method += f" ({details})" if details else ""
    if rule.radius is None and (n_untested := _n_in_no_fold(rule)):
        method += f", with {len(rule.sites) - n_untested:,} of them tested"
    return Narrative(method=[f"{method}."], limits=provenance.cautions)


def _n_in_no_fold(rule: Rule) -> int:
    return int((rule.labels.max(axis=0) < 0).sum())


def _size_table(rule: Rule, provenance: Provenance, sizes: Any) -> pd.DataFrame:
    n_test, n_excluded = np.transpose(sizes)
    return fold_table(rule, provenance, len(sizes)).assign(
        n_train=len(rule.sites) - n_test - n_excluded, n_test=n_test, n_excluded=n_excluded
    )


def notes(rule: Rule, provenance: Provenance) -> list[str]:
    rows = f"{count(len(rule.sites), 'row')} in {crs_name(rule.sites.crs)}"
    if n_untested := _n_in_no_fold(rule):
        rows += f", {n_untested:,} of them in no fold"
        rows += "" if rule.radius is None else " unless within the radius"
    warnings = (f"Warning: {text}" for text in provenance.cautions)
    return [*filter(None, [rows, provenance.details_and_seed]), *warnings]


def preview(rule: Rule, provenance: Provenance) -> tuple[pd.DataFrame, list[str]]:
    """The sizes of the first folds, and a line that counts any others."""
    shown = len(rule) if len(rule) <= _MAX_LISTED_FOLDS else _PREVIEW_FOLDS
    sizes = [[len(rows) for rows in rule.held_out(fold)] for fold in range(shown)]
    rest = [f"... and {len(rule) - shown:,} more folds; see summary()"] if len(rule) > shown else []
    return _size_table(rule, provenance, sizes).reset_index(), rest
