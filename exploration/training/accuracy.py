"""`map_accuracy_m2` step by step, as a reward: only the cells that may have changed are looked at."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from exploration.rollout import Transition
from exploration.sim.scene import CELL_M
from mapper.frames import from_frame, join_windows, window_around, window_corners
from mapper.grid import ANTICIPATED, BUMPED, OBSERVED, VISITED
from mapper.kernels import Ragged, kernel, spread
from mapper.occupancy import FREE, OCCUPIED, UNKNOWN

_RIGHT = 4  # a bit beside a cell's true class


class AccuracyTracker:
    def __init__(self, rows: int) -> None:
        self._verdicts = Ragged(rows, np.zeros((0, 0), np.uint8))

    def gains_m2(self, transition: Transition) -> np.ndarray:
        """How much each row's map has gained in this step. An episode's first step includes its first frame."""
        grids, rows, starts = transition.maps.grids, transition.rows, transition.truth.starts
        changed = transition.update.windows.copy()
        for row in rows[transition.decision.first[rows]]:
            self._verdicts[row] = transition.truth.layouts[row].map.cells.copy()
            changed[row] = join_windows(changed[row], grids.written[row])
        on_scene = window_around(from_frame(starts[:, None], window_corners(changed, grids.cell_m)), CELL_M)
        gains = np.zeros(len(starts), np.int64)
        maps = (grids.layers.packed, grids.extents, changed, grids.cell_m, grids.level)
        spread(_rescore, rows, self._verdicts.packed, on_scene, starts, *maps, gains)
        return gains * CELL_M**2


@kernel
def _rescore(
    rows: np.ndarray,
    all_verdicts: Sequence[np.ndarray],
    on_scene: np.ndarray,
    starts: np.ndarray,
    grids: Sequence[np.ndarray],
    extents: np.ndarray,
    changed: np.ndarray,
    cell_m: float,
    level: int,
    gains: np.ndarray,
) -> None:
    for row in rows:
        verdicts, grid, gain = all_verdicts[row], grids[row], 0
        cos, sin = np.cos(starts[row, 2]) / cell_m, np.sin(starts[row, 2]) / cell_m
        left, bottom = extents[row, 0], extents[row, 1]
        x0, y0, x1, y1 = (
            changed[row, 0] - left,
            changed[row, 1] - bottom,
            changed[row, 2] - left,
            changed[row, 3] - bottom,
        )
        for y in range(max(on_scene[row, 1], 0), min(on_scene[row, 3], verdicts.shape[0])):
            dy, line = (y + 0.5) * CELL_M - starts[row, 1], verdicts[y]
            for x in range(max(on_scene[row, 0], 0), min(on_scene[row, 2], len(line))):
                dx, verdict = (x + 0.5) * CELL_M - starts[row, 0], line[np.uint64(x)]
                map_x, map_y = cos * dx + sin * dy - left, cos * dy - sin * dx - bottom
                if verdict == UNKNOWN or not (x0 <= map_x < x1 and y0 <= map_y < y1):
                    continue
                u, v, claim = np.uint32(map_x), np.uint32(map_y), UNKNOWN
                if grid[BUMPED, v, u] or grid[VISITED, v, u]:
                    claim = OCCUPIED if grid[BUMPED, v, u] else FREE
                elif grid[OBSERVED + 1, v, u] >= level:
                    claim = OCCUPIED if grid[OBSERVED, v, u] >= level else FREE
                elif grid[ANTICIPATED + 1, v, u] >= level:
                    claim = OCCUPIED if grid[ANTICIPATED, v, u] >= level else FREE
                if (claim == verdict & ~_RIGHT) != (verdict >= _RIGHT):
                    line[x] ^= _RIGHT
                    gain += -1 if verdict >= _RIGHT else 1
        gains[row] = gain
