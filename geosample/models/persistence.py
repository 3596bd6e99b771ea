"""A fitted estimator as skops bytes, from which it loads without running stored code.

This module loads scikit-learn and skops, so import it inside functions.
"""

import io
import pickle
import warnings
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.pipeline import Pipeline

from geosample.core.errors import needs_extra
from geosample.models.adapters import UnsupervisedPipeline
from geosample.models.trusted_types import TRUSTED_TYPES

with needs_extra("models", "Saving and opening a map model"):
    import skops.io


class UntrustedTypesError(TypeError):
    def __init__(self, names: list[str]) -> None:
        super().__init__(names)
        self.names = names


def dumps(estimator: Any, table: pd.DataFrame) -> bytes:
    """Store what the estimator needs to predict rows like `table`, and no class of geosample."""
    plain = pickle.loads(_pickled(estimator, lambda part: _replacement(part, table)))
    return skops.io.dumps(plain)


def types_in(data: bytes) -> list[str]:
    """The types in stored bytes that do not load by default."""
    return sorted(set(skops.io.get_untrusted_types(data=data)) - set(TRUSTED_TYPES))


def loads(data: bytes, trusted: Iterable[str]) -> Any:
    """The caller must check the predictions, since library versions may differ."""
    from skops.io.exceptions import UntrustedTypesFoundException

    trusted = [*TRUSTED_TYPES, *trusted]
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", InconsistentVersionWarning)
            estimator = skops.io.loads(data, trusted)
    except UntrustedTypesFoundException:
        raise UntrustedTypesError(sorted(set(types_in(data)) - set(trusted))) from None
    _pickled(estimator, _restore)
    return estimator


def _pickled(root: Any, visit: Callable[[Any], Any]) -> bytes:
    """Pickle is the one way to reach every object inside an estimator. The bytes stay in memory."""

    class Visitor(pickle.Pickler):
        def reducer_override(self, part: Any) -> Any:
            return visit(part)

    buffer = io.BytesIO()
    Visitor(buffer).dump(root)
    return buffer.getvalue()


def _replacement(part: Any, table: pd.DataFrame) -> Any:
    """What `part` is stored as, in the form of `__reduce__`."""
    if isinstance(part, type):
        return NotImplemented
    if hasattr(part, "cv_results_") and hasattr(part, "best_estimator_"):
        return _same, (part.best_estimator_,)  # The other candidates of a search predict nothing.
    if not type(part).__module__.startswith("geosample."):
        return NotImplemented
    if isinstance(part, Pipeline):
        return Pipeline, (part.steps,)
    if hasattr(part, "kept_features"):
        selector = ColumnTransformer(
            [("keep", "passthrough", part.kept_features)], verbose_feature_names_out=False
        )
        return _same, (selector.set_output(transform="pandas").fit(table),)
    if isinstance(part, list | dict):
        return _same, (part.copy(),)
    return _same, (None,)  # Folds and scorers are needed only to fit.


def _same(value: Any) -> Any:
    return value


def _restore(part: Any) -> Any:
    """Make a loaded part safe to use, and to fit again."""
    _check_tree(part)
    if type(part) is Pipeline and type(part[-1]).__name__ == "MaxentFeatureTransformer":
        part.__class__ = UnsupervisedPipeline
    return NotImplemented


def _check_tree(part: Any) -> None:
    """scikit-learn follows a tree's indices without checking them, so a bad one crashes Python."""
    if type(part).__name__ == "TreePredictor":
        nodes = part.nodes
        splits = np.flatnonzero(nodes["is_leaf"] == 0)
        _check_children(splits, [nodes["left"], nodes["right"]], len(nodes))
    elif hasattr(part, "_predictors") and hasattr(part, "n_features_in_"):
        for tree in (tree for trees in part._predictors for tree in trees):
            _check_features(tree.nodes["feature_idx"], part.n_features_in_)
    elif type(part).__name__ == "Tree" and not isinstance(part, type):
        splits = np.flatnonzero(part.children_left != -1)
        _check_children(splits, [part.children_left, part.children_right], part.node_count)
        _check_features(part.feature[splits], part.n_features)


def _check_children(splits: Any, sides: list[Any], n_nodes: int) -> None:
    if not n_nodes or any(((s[splits] <= splits) | (s[splits] >= n_nodes)).any() for s in sides):
        raise ValueError("a decision tree refers to nodes that it does not have")


def _check_features(features: Any, n_features: int) -> None:
    if ((features < 0) | (features >= n_features)).any():
        raise ValueError("a decision tree refers to features that the model does not have")
