"""Single egocentric maps, judged against the true layout under them."""

from __future__ import annotations

import numpy as np

from exploration.rollout.loop import Transition
from mapper.grid.scores import confusion, ious
from mapper.mapping import Mapper, MapUpdate


def true_layouts(transition: Transition, rows: np.ndarray) -> np.ndarray:
    """The true classes [row, cells, cells] under the egocentric maps of a transition."""
    truth, cells, cell_m = (
        transition.step.final_truth,
        transition.update.projection.shape[-1],
        transition.maps.grids.cell_m,
    )
    return np.stack([truth.layouts[row].map.seen_from(truth.poses[row], cells, cell_m) for row in rows])


class FrameScores:
    """The IoU of the mapper's egocentric maps, and of the plain projection, pooled over frames."""

    name = "frames"

    def __init__(self, mapper: Mapper) -> None:
        self._mapper, self._counts = mapper, np.zeros((2, 3, 3), np.int64)

    def observe(self, transition: Transition) -> None:
        self.add(transition.update, transition.rows, true_layouts(transition, transition.rows))

    def add(self, update: MapUpdate, rows: np.ndarray, layouts: np.ndarray) -> None:
        due = np.isin(rows, update.anticipated_rows)
        rows, layouts = rows[due], layouts[due]
        for counts, ego_maps in zip(self._counts, (update.best, update.projection)):
            counts += confusion(self._mapper.classify(ego_maps[rows]), layouts)

    def take(self) -> dict[str, float]:
        """The scores since the last call; none if there was no frame."""
        (best, projected), self._counts = self._counts, np.zeros_like(self._counts)
        if not best.any():
            return {}
        return {**ious(best), **{f"projection_{name}": value for name, value in ious(projected).items()}}
