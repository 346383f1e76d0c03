"""Running any Gymnasium environment in our trainer. For our tasks in another trainer, see `exploration.gym`."""
