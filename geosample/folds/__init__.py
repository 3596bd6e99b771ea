"""The `Folds` class: its radius and buffer rule, its regions, and its storage in GeoPackages."""
