"""Building the parts of a training run from its config. Nothing here writes into the run's folder."""
