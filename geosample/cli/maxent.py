"""Maxent with elapid's default features, for tables that have classes and missing values.

elapid's own encoder refuses a class that the training rows lack, which is common in spatial folds.
So its features of numbers are made in a separate step, and the classes are encoded beside them.
"""

from sklearn.impute import SimpleImputer
from sklearn.pipeline import Pipeline

from geosample.core.errors import needs_extra
from geosample.models.adapters import UnsupervisedPipeline

with needs_extra("maxent", "--model maxent"):
    from elapid import MaxentFeatureTransformer, MaxentModel


def numeric_features() -> Pipeline:
    filled = SimpleImputer(strategy="median", keep_empty_features=True)
    return UnsupervisedPipeline([("filled", filled), ("features", MaxentFeatureTransformer())])


def model_of_features(seed: int) -> MaxentModel:
    # The other solver, glmnet, is seldom installed, and its models do not load by default.
    model = MaxentModel(feature_types=["linear"], use_sklearn=True)
    model.random_state = seed  # Older versions of elapid have no such argument.
    return model
