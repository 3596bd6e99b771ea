# Read by Zensical: `zensical serve` or `zensical build`.
site_name: geosample
theme:
  font: false  # Web fonts would come from another host.
  icon: {logo: lucide/map}
  features: [content.code.copy, navigation.footer, navigation.sections, toc.follow]
extra_css: [stylesheets/manual.css]
markdown_extensions:
  - md_in_html
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true, toc_depth: 3}
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [tools/api_reference.py]
            docstring_style: numpy
            docstring_section_style: list
            heading_level: 3
            show_root_toc_entry: false
            docstring_options: {warn_missing_types: false}
            show_source: false
            show_bases: false
            inherited_members: true
            separate_signature: true
            filters: ["!^_"]
nav:
  - Home: index.md
  - Jobs:
      - cross-validation.md
      - maps.md
      - totals-and-change.md
      - validation.md
      - presence-background.md
      - time-and-groups.md
      - reports.md
      - command-line.md
      - validation-commands.md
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
