"""Folds from existing assignments: one label per row, or pairs of positions."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import ArrayLike

from geosample.core.arguments import refuse_unused
from geosample.core.arrays import Array, compact, complement
from geosample.core.columns import categories
from geosample.core.errors import FoldError, count, listing
from geosample.folds.description import Provenance, design_setting
from geosample.folds.fold_warnings import buffer_warning, warn_together
from geosample.folds.margins import parse_margins
from geosample.folds.rule import MAX_REPEATS, NEVER_TESTED, Rule
from geosample.space.sites import Sites
from geosample.space.units import Distance

Pairs = Iterable[tuple[ArrayLike, ArrayLike]]


class Splitter(Protocol):
    """A cross-validator in scikit-learn's style."""

    def split(self, X: Any, y: Any, groups: Any, /) -> Pairs: ...


class ListedSplit(NamedTuple):
    """A fold's test rows, and either its training or its excluded rows, whichever are fewer."""

    test: Array
    rows: Array
    are_training: bool


class ListedRule(Rule):
    """Folds that cannot be described by labels, and therefore list their rows."""

    follows_labels = False

    def __init__(self, sites: Sites, listed: list[ListedSplit]) -> None:
        self.listed = listed
        super().__init__(sites, _labels_in_repeats(len(sites), [fold.test for fold in listed]))

    def held_out(self, fold: int) -> tuple[Array, Array]:
        test, rows, are_training = self.listed[fold]
        excluded = complement(len(self.sites), test, rows) if are_training else rows
        return test.astype(np.intp), excluded.astype(np.intp)

    def _fingerprint_parts(self) -> list[Any]:
        return [part for f in self.listed for part in (f.test, [-1, f.are_training], f.rows, [-1])]


def from_labels(
    data: Any, labels: Any, radius: Distance | None, buffer: Distance | None
) -> tuple[Rule, Provenance]:
    sites = Sites(data)
    distances, settings = parse_margins(sites, radius=radius, buffer=buffer)
    values = sites.values(labels, "labels")
    settings = design_setting("labels", values, sites.table) | settings
    tested = ~values.isin([NEVER_TESTED]).to_numpy()
    if not tested.any():
        raise FoldError("Every label is -1, so no row is tested. Give some rows a fold.")
    codes = np.full((1, len(sites)), NEVER_TESTED)
    codes[0, tested], names = categories(values[tested])
    shown = None if list(names) == list(range(len(names))) else [str(name) for name in names]
    rule = Rule(sites, codes, radius=distances.get("radius"), buffer=distances.get("buffer"))
    messages = warn_together(buffer_warning(rule))
    return rule, Provenance("Given folds", settings, None, shown, messages)


def from_splits(data: Any, splits: Any, target: Any, group: Any) -> tuple[Rule, Provenance]:
    sites, settings = Sites(data), {}
    groups = None if group is None else sites.values(group, "group")
    if hasattr(splits, "split") and not isinstance(splits, str | type):
        settings["splitter"] = type(splits).__name__
        y = None if target is None else sites.values(target, "target")
        splits = _run(splits, data, y, groups)
    elif isinstance(splits, Iterable) and not isinstance(splits, str):
        refuse_unused("to pairs of positions", target=target, group=group)
    else:
        raise TypeError(
            "splits must be a scikit-learn splitter, such as KFold(5), or pairs of training and "
            f"test positions; got {splits!r}."
        )
    settings |= {} if groups is None else design_setting("group", groups, sites.table)
    listed = [_checked(pair, fold, len(sites)) for fold, pair in enumerate(splits)]
    if not listed:
        raise FoldError("splits is empty. A generator can be read only once, so create a new one.")
    rule: Rule = ListedRule(sites, listed)
    if len(rule.labels) <= MAX_REPEATS and not any(len(fold.rows) for fold in listed):
        rule = Rule(sites, rule.labels)
    return rule, Provenance("Given splits", settings)


def _run(splitter: Splitter, data: Any, y: Any, groups: Any) -> Iterator[Any]:
    try:
        yield from splitter.split(data, y, groups)
    except FoldError:
        raise
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{type(splitter).__name__} could not split the data: {error} (A splitter gets its y "
            "from target=, and its groups from group=.)"
        ) from error


def _checked(pair: Any, fold: int, n: int) -> ListedSplit:
    try:
        train, test = pair
    except (TypeError, ValueError):
        raise ValueError(
            f"Split {fold} is not a pair of training and test positions. Give a list of pairs, "
            "such as [(train, test)]; for one label per row, use Folds.from_labels."
        ) from None
    trained, tested = _mask(train, "training", fold, n), _mask(test, "test", fold, n)
    if len(both := (trained & tested).nonzero()[0]):
        raise FoldError(
            f"Split {fold} trains on {count(len(both), 'row')} that it also tests (positions "
            f"{listing(both)}). Remove them from the training or the test rows."
        )
    excluded = ~(trained | tested)
    are_training = bool(np.count_nonzero(trained) < np.count_nonzero(excluded))
    rows = (trained if are_training else excluded).nonzero()[0]
    return ListedSplit(
        compact(tested.nonzero()[0]), compact(rows) if len(rows) else rows, are_training
    )


def _mask(given: Any, role: str, fold: int, n: int) -> Array:
    rows = np.asarray(given)
    if rows.dtype == bool and rows.shape == (n,):
        rows = rows.nonzero()[0]
    if not rows.size:
        raise FoldError(f"Split {fold} has no {role} rows. Remove that split.")
    if rows.ndim != 1 or rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n:
        raise ValueError(
            f"The {role} rows of split {fold} must be positions from 0 to {n - 1:,}, or True/False "
            "for each row. Turn index labels into positions with data.index.get_indexer(labels)."
        )
    mask = np.zeros(n, dtype=bool)
    mask[rows] = True
    if np.count_nonzero(mask) < len(rows):
        raise FoldError(
            f"Split {fold} lists some {role} rows twice, which Folds cannot represent. Use "
            "np.unique, or pass the splits as cv= to scikit-learn's cross_validate."
        )
    return mask


def _labels_in_repeats(n: int, tests: list[Array]) -> Array:
    """Labels in the fewest repeats of equal length such that none tests a row twice."""
    latest, previous_test = np.full(n, -1), np.empty(len(tests), dtype=np.intp)
    for fold, test in enumerate(tests):
        previous_test[fold], latest[test] = latest[test].max(), fold
    folds = np.arange(len(tests))
    lengths = (size for size in range(len(tests), 0, -1) if len(tests) % size == 0)
    size = next(size for size in lengths if (previous_test < folds - folds % size).all())
    labels = np.full((len(tests) // size, n), NEVER_TESTED, dtype=np.min_scalar_type(-size - 1))
    for fold, test in enumerate(tests):
        labels[fold // size, test] = fold % size
    return labels
