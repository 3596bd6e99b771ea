"""What to do with splits made elsewhere, where Folds are wanted."""

from typing import Any

# These test each row once and train on all the others, which is what fold labels can say.
_PARTITIONS = {
    *("KFold", "StratifiedKFold", "GroupKFold", "StratifiedGroupKFold"),
    *("LeaveOneOut", "LeaveOneGroupOut", "PredefinedSplit"),
}
_KEEP = "pass it as cv= to scikit-learn's cross_validate"


def advice_for(given: Any) -> str:
    kind = type(given).__name__
    if kind in _PARTITIONS:
        return (
            "Its folds partition the rows, so they carry over: labels = np.full(len(data), -1); "
            "for fold, (_, test) in enumerate(cv.split(data, y, groups)): labels[test] = fold; "
            "then gs.Folds.from_labels(data, labels)."
        )
    if kind == "TimeSeriesSplit":
        return (
            "Folds train on all the rows they don't hold out, so a copy of its folds would train "
            f"on the future. To forecast, {_KEEP}. To hold out places and periods on either side, "
            "use gs.spatial_leave_location_out_cv(data, group, time=..., n_splits=5)."
        )
    if hasattr(given, "get_n_splits"):
        return (
            f"It may test a row twice, or train on only some of the others, so {_KEEP}. "
            "For repeated random folds, use gs.vfold_cv(data, n_repeats=...)."
        )
    return (
        "For folds made elsewhere that test each row at most once and train on all the others, "
        f"use gs.Folds.from_labels. If it holds other splits, such as past and future, {_KEEP}."
    )
