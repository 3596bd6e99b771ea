"""The section of a report that describes the training rows."""

from collections.abc import Callable
from typing import Any, NoReturn

import pandas as pd

from geosample.core.columns import is_measurement
from geosample.core.result import Narrative, Result


class DataSummary(Result):
    def __init__(self, file_name: str, target: pd.Series, steps: list[str]) -> None:
        self._file_name, self._target, self._steps = file_name, target, steps

    @property
    def title(self) -> str:
        return f"Training rows from {self._file_name}"

    @property
    def notes(self) -> list[str]:
        return list(self._steps)

    def summary(self) -> pd.DataFrame:
        if is_measurement(self._target):
            return self._target.describe().to_frame().T
        return self._target.value_counts(sort=False).sort_index().rename("rows").to_frame()

    def plot(self, *, ax: Any = None) -> NoReturn:
        raise NotImplementedError("The map of the folds shows the training rows.")

    def _pictures(self) -> list[Callable[[], Any]]:
        return []

    def _narrative(self) -> Narrative:
        return Narrative(method=[f"{step}." for step in self._steps])
