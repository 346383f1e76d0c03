"""Functions that turn a config into objects. The objects take plain arguments, and never read a config themselves."""
