"""Metrics that compare an agent's map and pose with the truth, and the statistics that summarise them."""
