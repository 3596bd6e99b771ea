"""Errors, argument checks, columns, parallel runs and the result base: what all layers share."""
