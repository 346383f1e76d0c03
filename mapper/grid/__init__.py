"""The layered occupancy grid, and how egocentric maps are registered into it."""
