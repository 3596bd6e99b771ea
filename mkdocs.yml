site_name: geosample
strict: true
theme:
  name: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: {warn_missing_types: false}
            show_source: false
            show_bases: false
            inherited_members: true
            separate_signature: true
            filters: ["!^_"]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - Home: index.md
  - Jobs:
      - cross-validation.md
      - maps.md
      - presence-background.md
      - time-and-groups.md
      - reports.md
      - command-line.md
  - Choices:
      - choosing-a-scheme.md
      - choosing-a-model.md
      - score-uncertainty.md
      - diagnostics.md
  - Reference:
      - crs.md
      - rasters.md
      - scikit-learn.md
      - map-error.md
      - files.md
      - dask.md
      - from-r.md
      - api.md
  - Evidence:
      - accuracy.md
      - performance.md
  - contributing.md
