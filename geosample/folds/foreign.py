"""What to do with splits made elsewhere, where Folds are wanted."""

from typing import Any


def advice_for(given: Any) -> str:
    kind = type(given).__name__
    if not hasattr(given, "get_n_splits"):
        return (
            "For pairs of training and test positions use gs.Folds.from_splits(data, splits), and "
            "for one label per row gs.Folds.from_labels(data, labels)."
        )
    needs = ", target=..." * ("Stratified" in kind) + ", group=..." * ("Group" in kind)
    advice = f"gs.Folds.from_splits(data, splitter{needs}) makes Folds of it."
    if kind == "TimeSeriesSplit":
        advice += " It goes by the order of the rows; gs.forecast_cv(data, time) goes by date."
    return advice
