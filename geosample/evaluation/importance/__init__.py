"""Feature importance."""
