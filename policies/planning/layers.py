"""What each cell of a costmap holds, and what it costs to drive through."""

import numpy as np

#: The layer of what has been observed. Its values are `UNKNOWN`, `FREE` or `OCCUPIED`.
SEEN = 0
#: The layer of what the mapper predicts for cells that it has not observed, with the same values.
PREDICTED = 1
#: The layer that is 1 where a robot has driven.
TRAIL = 2
#: The layer of what a cell costs on top of `OPEN_COST`.
PENALTY = 3
#: The layer that is 1 where mapped floor counts as covered. Unknown cells never count, whatever this layer holds.
COVERED = 4
#: The layer that counts how often an unknown cell was in plain view and gave no reading, up to `MAX_MISSES`.
MISSES = 5
NUM_LAYERS = 6

#: After this many misses, an unknown cell is taken to hide what lies behind it, as a black wall does.
MAX_MISSES = 3

#: The cost of a cell of open floor.
OPEN_COST = 2
#: The penalty of a cell that no path may enter.
BLOCKED = 255
#: The penalty of a gap that looks slightly too narrow. Such a gap is the last resort and not a wall, because the map is
#: only accurate to a cell, and a bump will settle the matter.
SQUEEZE = 40
#: Obstacles are inflated by rings of increasing radius. These are their penalties, from the innermost ring outwards.
RING_PENALTIES = np.array([BLOCKED, SQUEEZE, 4, 1], np.uint8)
#: The penalty of a predicted wall. It is finite, so that a wrong prediction costs a detour and never seals a door.
PREDICTED_WALL_PENALTY = 8
