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
            separate_signature: true
            filters: ["!^_"]
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - choosing-a-scheme.md
  - crs.md
  - scikit-learn.md
  - diagnostics.md
  - map-error.md
  - command-line.md
  - files.md
  - dask.md
  - performance.md
  - from-r.md
  - api.md
  - contributing.md
