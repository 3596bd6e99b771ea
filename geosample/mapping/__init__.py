"""A model applied over a domain, and how far to trust it there."""
