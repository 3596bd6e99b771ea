"""Areas, means and totals of a map by zone."""
