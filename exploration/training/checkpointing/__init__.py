"""A run's checkpoints: the weights that it starts from, and how it is saved and resumed."""
