"""Forest inventory plots from the R package forested."""

import os
import warnings
from pathlib import Path
from typing import Literal

import geopandas as gpd

from geosample.core.arguments import one_of
from geosample.core.errors import needs_extra
from geosample.space.coordinates import from_xy

BASE_URL = (
    "https://raw.githubusercontent.com/simonpcouch/forested/"
    "e6b87745281bb61f6f2dff66ceff98a004cf5766/data/"
)
SHA256 = {
    "wa": "6e50235e4d26b40cb59c7ccda993d06d8ec9b57a3b57b551cb05b5396b698a13",
    "ga": "29d6d77cdd4d6714d99c625ac50845ff83be54e0f61a969129552ae3a3dab08d",
}


def fetch_forested(state: Literal["wa", "ga"] = "wa") -> gpd.GeoDataFrame:
    """Real forest inventory plots, as points in EPSG:4326 that keep their `lon` and `lat`.

    The US Forest Service's FIA Program classified each plot on the ground as `forested` or not.
    The tables come from the R package forested 0.2.0 (MIT licence). They are downloaded once,
    checked against their hashes, and kept in the folder named by the environment variable
    ``GEOSAMPLE_DATA``, or else in your cache folder. Needs the `datasets` extra.

    Parameters
    ----------
    state : "wa" or "ga"
        Washington's 7,107 plots, or Georgia's 10,937.

    Returns
    -------
    GeoDataFrame

    See Also
    --------
    make_landscape : Simulated data with known values everywhere.

    Examples
    --------
    >>> len(gs.datasets.fetch_forested("wa"))  # doctest: +SKIP
    7107
    """
    one_of("state", state, list(SHA256))
    with needs_extra("datasets", "fetch_forested"), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "IProgress not found")  # No bar is shown.
        import pooch
        import rdata

    name = f"forested_{state}"
    folder = Path(os.environ.get("GEOSAMPLE_DATA") or pooch.os_cache("geosample")).expanduser()
    path = folder / f"{name}.rda"
    try:
        pooch.retrieve(BASE_URL + path.name, f"sha256:{SHA256[state]}", path.name, folder)
    except OSError as error:
        raise OSError(
            f"Could not download {BASE_URL}{path.name} into {folder} ({error}). Check the "
            "connection, or set GEOSAMPLE_DATA to a folder that contains the file or is writable."
        ) from error
    classes = rdata.conversion.DEFAULT_CLASS_MAP
    tibbles = {**classes, "tbl_df": classes["data.frame"]}
    table = rdata.read_rda(path, constructor_dict=tibbles)[name].reset_index(drop=True)
    # rdata returns names and levels as NumPy strings, which scikit-learn ignores as feature names.
    table.columns = [str(column) for column in table]
    for column in table.select_dtypes("category"):
        table[column] = table[column].cat.rename_categories(str)
    return from_xy(table, crs=4326, keep=True)
