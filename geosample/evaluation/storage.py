"""Writing an evaluation to GeoPackage layers. See docs/files.md for the format."""

import pandas as pd

from geosample.core.aliases import FilePath
from geosample.evaluation.headline import headline_metric
from geosample.evaluation.run import EvaluationRun
from geosample.files import geopackage, index_fields
from geosample.files.layers import as_multi, layer
from geosample.files.styles import Categories, Ramp, Style
from geosample.folds.storage import warn_of_other_splits
from geosample.metrics.catalogue import AUCS
from geosample.plotting import palettes


def write(path: FilePath, run: EvaluationRun, predictions: pd.DataFrame, overwrite: bool) -> None:
    table = pd.DataFrame(predictions.drop(columns="geometry")).reset_index(drop=True)
    index, _ = index_fields.to_fields(predictions.index, list(table))
    rows = run.rule.sites.shapes[run.held_out.rows]
    scores = as_multi(run.scores)
    layers = {
        "scores": layer(scores.drop(columns="geometry"), scores.geometry.array, scores.crs),
        "predictions": layer(table.assign(**index), rows, run.rule.sites.crs),
    }
    contents = {
        "target": str(run.learner.target),
        "features": [str(name) for name in run.learner.features],
        "pos_label": None if run.outcomes.pos_label is None else str(run.outcomes.pos_label),
        "scheme": run.folds.scheme,
        "settings": run.folds.settings,
        "seed": run.folds.seed,
        "fingerprint": run.rule.fingerprint(),
    }
    others = geopackage.write(path, "evaluation", layers, contents, overwrite, _styles(run))
    warn_of_other_splits(path, "evaluation", contents, others)


def _styles(run: EvaluationRun) -> dict[str, Style]:
    """Folds are coloured by the headline score, and rows by their prediction."""
    metric, classes = headline_metric(run), run.outcomes.classes
    known = run.fold_scores[metric].dropna().to_numpy()
    is_auc = metric in run.names_of(AUCS) and len(known)
    cmap, limits = palettes.auc_scale(known) if is_auc else (None, None)
    styles: dict[str, Style] = {"scores": Ramp.of(metric, known, cmap=cmap, limits=limits)}
    if classes is None:
        return styles | {"predictions": Ramp.of("predicted", run.outcomes.predicted)}
    colors = palettes.class_colors(classes.tolist(), subject=str(run.learner.target))
    labels = list(map(str, classes))
    if run.is_presence_background:
        labels = ["Outside the range", "In the range"][:: 1 if run.outcomes.positive else -1]
    return styles | {"predictions": Categories("predicted", classes.tolist(), labels, colors)}
