"""The types of the arguments that many functions share."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from os import PathLike
from typing import Any, Literal, Protocol, TypeAlias

import geopandas as gpd
from numpy.typing import ArrayLike


class Estimator(Protocol):
    """A classifier or regressor with the scikit-learn interface."""

    def fit(self, X: Any, y: Any, /) -> Any: ...


Model: TypeAlias = Estimator | Callable[[gpd.GeoDataFrame], Estimator]
Geometry: TypeAlias = gpd.GeoDataFrame | gpd.GeoSeries
ColumnOrValues: TypeAlias = Hashable | ArrayLike
Columns: TypeAlias = Hashable | Iterable[Hashable]
MetricLike: TypeAlias = str | Callable[..., float]
Metrics: TypeAlias = MetricLike | Iterable[MetricLike] | Mapping[str, MetricLike]
Progress: TypeAlias = bool | Literal["auto"]
FilePath: TypeAlias = str | PathLike[str]
