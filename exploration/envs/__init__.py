"""Tasks, and the backends that they run on."""
