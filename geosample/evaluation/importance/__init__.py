"""Which features mattered."""
