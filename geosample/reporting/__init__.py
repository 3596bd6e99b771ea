"""Results in; one HTML page and a methods paragraph out."""
