"""One model under five designs on the Cook Agronomy Farm data. Takes the path of that table."""

import sys

import pandas as pd
from sklearn.ensemble import RandomForestRegressor

import geosample as gs

data = gs.from_xy(pd.read_parquet(sys.argv[1]), "Easting", "Northing", crs=26911)
loggers = gs.spatial_leave_location_out_cv(data, "SOURCEID", n_splits=5, random_state=0)
designs = {
    "random": gs.vfold_cv(data, n_splits=5, random_state=0),
    "new places": loggers,
    "new periods": gs.spatial_leave_location_out_cv(
        data, None, time="Date", period="6M", time_buffer="7 days"
    ),
    "forecast": gs.forecast_cv(data, "Date", n_splits=4, horizon="3 months", gap="7 days"),
    "new places in the future": gs.forecast_cv(
        data, "Date", n_splits=4, horizon="3 months", gap="7 days", places=loggers
    ),
}
forest = RandomForestRegressor(
    30, max_features=1 / 3, min_samples_leaf=5, max_samples=0.25, random_state=0
)
features = data.columns.drop(["VW", "SOURCEID", "Date", "geometry"])
results = gs.compare(
    {"forest": forest}, data, designs, target="VW", features=features, metrics=["r2", "rmse"]
)
print(results.summary().round(3))
