"""The error to expect over a map, rather than over the sample."""
