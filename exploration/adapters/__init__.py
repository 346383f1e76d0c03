"""The code that `exploration.gym` and `exploration.parallel_env` share, to offer our tasks to other trainers."""
