"""Config to objects. Nothing that they build reads a config."""
