"""Any Gymnasium environment, as a backend."""
