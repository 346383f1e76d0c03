"""Environments: the tasks, the backends that simulate them, and the scenes and episodes that they run."""
