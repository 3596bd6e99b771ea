"""One module per way of choosing the held-out rows."""
