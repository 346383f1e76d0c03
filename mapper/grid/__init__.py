"""The layered occupancy grid, and how egocentric maps, object labels and bumps are written into it."""
