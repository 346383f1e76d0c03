"""Training: the loop of rounds, the learners and their algorithms, and a run's checkpoints and logs."""
