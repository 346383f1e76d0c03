"""What the map's completer learns from: tiles of the agent's own map, and the truth in their hidden cells."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from exploration.rollout.loop import Transition
from mapper.completion import Completer
from mapper.completion.network import SOLID
from mapper.completion.tiles import HIDDEN, tile_around
from mapper.frames import compose
from mapper.grid.grids import VISITED
from mapper.grid.occupancy import UNKNOWN
from policies.networks.distributions import ArraySpec

_SCATTER_M = 1.0


class CompletionTask:
    """Tiles lie anywhere along the way so far. Around the robot, most hidden cells are floor that is about to be seen;
    the guesses that stay on the map are those that it left behind."""

    def __init__(self, completer: Completer, rng: np.random.Generator) -> None:
        self._completer, self._rng = completer, rng
        self.spec = dict.fromkeys(("tile", "hidden"), ArraySpec((completer.tile_cells,) * 2, np.uint8))

    def frames(self, transition: Transition, rows: np.ndarray) -> dict[str, np.ndarray]:
        pairs = np.stack([self._example(transition, row) for row in rows])
        return {"tile": pairs[:, 0], "hidden": pairs[:, 1]}

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        tiles, labels = batch["tile"], batch["hidden"]
        # Any of a square's eight symmetries is as likely a building.
        *flips, swap = self._rng.integers(2, size=3)
        axes = [axis for axis, flip in zip((1, 2), flips) if flip]
        tiles, labels = (one.flip(axes).transpose(1, 1 + swap) for one in (tiles, labels))
        return {"loss": self._completer.network.loss(tiles, labels)}

    def take_scores(self) -> dict[str, float]:
        return {}

    def _example(self, transition: Transition, row: int) -> np.ndarray:
        grids, truth, cells = transition.maps.grids, transition.step.final_truth, self._completer.tile_cells
        window, layout = grids.written[row], truth.layouts[row]
        visited = grids.part(row, window)[VISITED]
        y, x = divmod(self._rng.choice(np.flatnonzero(visited > 0)), visited.shape[1])
        centre_m = (window[:2] + np.array([x, y])) * grids.cell_m + self._rng.uniform(-_SCATTER_M, _SCATTER_M, 2)
        tile = tile_around(grids, row, centre_m, cells)
        corner = compose(truth.starts[row], tile.origin)
        true, floor = (one.square_at(corner, cells, grids.cell_m).cells for one in (layout.map, layout.floor))
        labels = true + ((true | floor) == UNKNOWN) * np.uint8(SOLID)
        return np.stack([tile.cells, labels * (tile.cells == HIDDEN)])
