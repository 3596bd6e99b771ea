"""Spatial cross-validation for GeoPandas: folds that respect geography, scored and mapped."""

from geosample import datasets
from geosample.core.errors import CRSError, FoldError
from geosample.diagnostics.bootstrap import Bootstrap, block_bootstrap
from geosample.diagnostics.distances import FoldDistances, fold_distances
from geosample.diagnostics.lags import Correlogram, correlogram
from geosample.diagnostics.moran import Moran, morans_i
from geosample.diagnostics.sorting_bias import (
    SortingBias,
    fold_sorting_bias,
    match_absences,
    spatial_sorting_bias,
)
from geosample.diagnostics.variogram import Variogram, autocorrelation_range, variogram
from geosample.domain.sampling import sample_domain
from geosample.evaluation.compare import compare
from geosample.evaluation.comparison import Comparison
from geosample.evaluation.evaluate import evaluate
from geosample.evaluation.evaluation import Evaluation
from geosample.evaluation.importance.intrinsic import model_importance
from geosample.evaluation.importance.permutation import permutation_importance
from geosample.evaluation.importance.result import Importance, plot_importance_ranks
from geosample.evaluation.selection.result import Selection
from geosample.evaluation.selection.search import select_features
from geosample.evaluation.views.scales import ScoreProfile
from geosample.files.tables.points import read_points
from geosample.folds.fold import Fold
from geosample.folds.folds import Folds, read_folds
from geosample.mapping.applicability import Applicability, area_of_applicability
from geosample.mapping.change import map_change
from geosample.mapping.change_result import MapChange
from geosample.mapping.error.result import MapError
from geosample.mapping.estimate_error import estimate_map_error
from geosample.mapping.fit import fit_map
from geosample.mapping.map import Map
from geosample.mapping.map_model import MapModel, read_map_model
from geosample.mapping.mess import Similarity, mess
from geosample.mapping.predict import predict_map
from geosample.mapping.zones.result import ZoneSummary
from geosample.raster.extraction import extract
from geosample.raster.rasters import Rasters
from geosample.reporting.methods import methods
from geosample.reporting.page import report
from geosample.schemes.block import spatial_block_cv
from geosample.schemes.clustering import spatial_clustering_cv
from geosample.schemes.forecast import forecast_cv
from geosample.schemes.holdout import spatial_holdout
from geosample.schemes.knndm import spatial_knndm_cv
from geosample.schemes.location import spatial_leave_location_out_cv
from geosample.schemes.nndm import spatial_nndm_cv
from geosample.schemes.thinning import thin
from geosample.schemes.vfold import spatial_buffer_vfold_cv, vfold_cv
from geosample.space.coordinates import from_xy
from geosample.space.projection import project
from geosample.survey.assess import assess_map
from geosample.survey.assessment import Assessment
from geosample.survey.design import design_sample
from geosample.survey.suggest import suggest_plots

__version__ = "0.3.0"

__all__ = [
    "Applicability",
    "Assessment",
    "Bootstrap",
    "CRSError",
    "Comparison",
    "Correlogram",
    "Evaluation",
    "Fold",
    "FoldDistances",
    "FoldError",
    "Folds",
    "Importance",
    "Map",
    "MapChange",
    "MapError",
    "MapModel",
    "Moran",
    "Rasters",
    "ScoreProfile",
    "Selection",
    "Similarity",
    "SortingBias",
    "Variogram",
    "ZoneSummary",
    "area_of_applicability",
    "assess_map",
    "autocorrelation_range",
    "block_bootstrap",
    "compare",
    "correlogram",
    "datasets",
    "design_sample",
    "estimate_map_error",
    "evaluate",
    "extract",
    "fit_map",
    "fold_distances",
    "fold_sorting_bias",
    "forecast_cv",
    "from_xy",
    "map_change",
    "match_absences",
    "mess",
    "methods",
    "model_importance",
    "morans_i",
    "permutation_importance",
    "plot_importance_ranks",
    "predict_map",
    "project",
    "read_folds",
    "read_map_model",
    "read_points",
    "report",
    "sample_domain",
    "select_features",
    "spatial_block_cv",
    "spatial_buffer_vfold_cv",
    "spatial_clustering_cv",
    "spatial_holdout",
    "spatial_knndm_cv",
    "spatial_leave_location_out_cv",
    "spatial_nndm_cv",
    "spatial_sorting_bias",
    "suggest_plots",
    "thin",
    "variogram",
    "vfold_cv",
]
