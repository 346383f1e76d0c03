"""The navigation tasks, and the measures that all tasks share."""
