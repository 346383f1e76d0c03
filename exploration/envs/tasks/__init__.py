"""The navigation tasks, and the metrics that all tasks share."""
