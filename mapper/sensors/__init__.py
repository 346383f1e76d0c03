"""Range sensors, and the projectors that turn their readings into egocentric maps."""
