"""The anticipator's learner: supervised, from a replay of frames and the true layout under each."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import torch

from exploration.rollout import Transition
from exploration.training.learner import Optimiser
from exploration.training.stores import Replay
from mapper.anticipation import anticipation_loss
from mapper.mapping import Mapper
from mapper.scores import confusion, ious
from policies.actor_critic import ArraySpec


@dataclass(frozen=True)
class ReplaySettings:
    capacity: int = 20_000
    keep_every: int = 4
    batch_size: int = 32
    batches: int = 24
    occupied_weight: float = 2.0


def replay_spec(ego_cells: int) -> dict[str, ArraySpec]:
    return {
        "projection": ArraySpec((2, ego_cells, ego_cells), np.uint8),
        "layout": ArraySpec((ego_cells, ego_cells), np.uint8),
    }


class FrameScores:
    """The IoU of anticipated and of projected egocentric maps with the true layout, pooled over frames."""

    def __init__(self, mapper: Mapper) -> None:
        self._mapper, self._counts = mapper, np.zeros((2, 3, 3), np.int64)

    def add(self, transition: Transition, rows: np.ndarray) -> np.ndarray:
        """Score these rows' frames. Returns their true layouts."""
        truth, projector, update = transition.step.final_truth, self._mapper.projector, transition.update
        assert update.anticipation is not None
        layouts = np.stack(
            [truth.layouts[row].map.seen_from(truth.poses[row], projector.cells, projector.cell_m) for row in rows]
        )
        for counts, ego_maps in zip(self._counts, (update.anticipation, update.projection)):
            counts += confusion(self._mapper.classify(ego_maps[rows]), layouts)
        return layouts

    def take(self) -> dict[str, float]:
        """The scores since the last call; none if there was no frame."""
        (anticipated, projected), self._counts = self._counts, np.zeros_like(self._counts)
        if not anticipated.any():
            return {}
        return {**ious(anticipated), **{f"projection_{name}": value for name, value in ious(projected).items()}}


class MapperLearner:
    name = "mapper"

    def __init__(self, mapper: Mapper, optimiser: Optimiser, settings: ReplaySettings, period: int) -> None:
        self.period, self.optimiser, self._settings = period, optimiser, settings
        self._replay, self._scores = Replay(replay_spec(mapper.projector.cells), settings.capacity), FrameScores(mapper)

    @property
    def store_bytes(self) -> int:
        return self._replay.nbytes

    @property
    def ready(self) -> bool:
        return len(self._replay) > 0

    def observe(self, transition: Transition) -> None:
        rows = transition.rows[(transition.state.steps[transition.rows] - 1) % self._settings.keep_every == 0]
        if len(rows):
            layouts = self._scores.add(transition, rows)
            self._replay.add({"projection": transition.update.projection[rows], "layout": layouts})

    def update(self) -> dict[str, float]:
        optimiser, losses = self.optimiser, []
        for _ in range(self._settings.batches):
            batch = self._replay.sample(self._settings.batch_size, optimiser.rng)
            logits = optimiser.network(optimiser.tensor(batch["projection"]).float())
            loss = anticipation_loss(logits, optimiser.tensor(batch["layout"]), self._settings.occupied_weight)
            optimiser.step(loss)
            losses.append(loss.detach())
        return {"loss": torch.stack(losses).mean().item(), **self._scores.take()}
