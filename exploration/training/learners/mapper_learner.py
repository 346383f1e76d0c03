"""The mapper's learner: its networks are supervised from one replay of frames."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
import torch
from torch import Tensor

from exploration.metrics.frame_scores import FrameScores, true_layouts
from exploration.rollout.loop import Transition
from exploration.training.algorithms.optimiser import Optimiser
from exploration.training.algorithms.replay_buffer import ReplayBuffer
from mapper.anticipation import Anticipator, anticipation_loss
from mapper.frames import relative
from mapper.mapping import Mapper
from mapper.pose.learned import PAIR_SHAPE, PoseEstimator
from policies.networks.distributions import ArraySpec


@dataclass(frozen=True)
class ReplaySettings:
    capacity: int = 20_000
    keep_every: int = 4
    batch_size: int = 32
    batches: int = 24


class SupervisedTask(Protocol):
    """What one network keeps of a frame, and how it learns from that."""

    spec: dict[str, ArraySpec]

    def frames(self, transition: Transition, rows: np.ndarray) -> dict[str, np.ndarray]: ...

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]: ...

    def take_scores(self) -> dict[str, float]: ...


class AnticipationTask:
    """The label is the true layout: all of it, or only the part within `grow_m` of what the depth camera sees."""

    def __init__(self, mapper: Mapper, anticipator: Anticipator, grow_m: float | None, occupied_weight: float) -> None:
        self._mapper, self._anticipator, self._occupied_weight = mapper, anticipator, occupied_weight
        self._scores, self._brush = FrameScores(mapper), None
        cells, camera = mapper.projector.cells, mapper.projector.sensor
        if grow_m is not None:
            reach = min(round(grow_m / mapper.projector.cell_m), cells)
            y, x = np.ogrid[-reach : reach + 1, -reach : reach + 1]
            self._brush = (x**2 + y**2 <= reach**2).astype(np.uint8)
        self.spec = {"projection": ArraySpec((2, cells, cells), np.uint8), "label": ArraySpec((cells, cells), np.uint8)}
        if "rgb" in anticipator.inputs:
            self.spec["rgb"] = ArraySpec((camera.height, camera.width, 3), np.uint8)

    def frames(self, transition: Transition, rows: np.ndarray) -> dict[str, np.ndarray]:
        labels, projection = true_layouts(transition, rows), transition.update.projection[rows].astype(np.uint8)
        self._scores.add(transition.update, rows, labels)
        if self._brush is not None:
            labels *= np.stack([cv2.dilate(explored, self._brush) for explored in projection[:, 1]])
        images = {"rgb": transition.step.final_observation["rgb"][rows]} if "rgb" in self.spec else {}
        return {"projection": projection, "label": labels, **images}

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        (visible, anticipated), losses = self._anticipator(batch), {}
        if anticipated is not None:
            losses["loss"] = anticipation_loss(anticipated, batch["label"], self._occupied_weight)
        if visible is not None:  # the sum of a projection's two channels is its class
            losses["visible_loss"] = anticipation_loss(visible, batch["projection"].sum(1), self._occupied_weight)
        return losses

    def take_scores(self) -> dict[str, float]:
        return self._scores.take()


class PoseTask:
    """The label is what the odometry's move lacks of the true one."""

    def __init__(self, estimator: PoseEstimator) -> None:
        self._estimator = estimator
        self.spec = {"view_pair": ArraySpec(PAIR_SHAPE, np.float32), "correction": ArraySpec((3,), np.float32)}

    def frames(self, transition: Transition, rows: np.ndarray) -> dict[str, np.ndarray]:
        pose, true_moves = transition.update.pose, relative(transition.truth.poses, transition.step.final_truth.poses)
        assert pose.view_pairs is not None
        return {"view_pair": pose.view_pairs[rows], "correction": (true_moves - pose.odometry_moves)[rows]}

    def losses(self, batch: Mapping[str, Tensor]) -> dict[str, Tensor]:
        return {"pose_loss": self._estimator.loss(batch["view_pair"], batch["correction"])}

    def take_scores(self) -> dict[str, float]:
        return {}


def replay_spec(lessons: Sequence[SupervisedTask]) -> dict[str, ArraySpec]:
    return {name: spec for lesson in lessons for name, spec in lesson.spec.items()}


class MapperLearner:
    name = "mapper"

    def __init__(
        self, lessons: Sequence[SupervisedTask], optimiser: Optimiser, settings: ReplaySettings, period: int
    ) -> None:
        self.period, self.optimiser, self._lessons, self._settings = period, optimiser, lessons, settings
        self._replay = ReplayBuffer(replay_spec(lessons), settings.capacity)

    @property
    def storage_bytes(self) -> int:
        return self._replay.nbytes

    @property
    def ready(self) -> bool:
        return len(self._replay) > 0

    def observe(self, transition: Transition) -> None:
        rows = transition.rows[transition.state.steps[transition.rows] % self._settings.keep_every == 0]
        rows = rows[~transition.step.final_truth.away[rows]]  # on another floor, the layout is no label
        if len(rows):
            self._replay.add(
                {name: array for one in self._lessons for name, array in one.frames(transition, rows).items()}
            )

    def update(self) -> dict[str, float]:
        optimiser, history = self.optimiser, []
        for _ in range(self._settings.batches):
            if not self.ready:  # but another worker is
                optimiser.step(None)
                continue
            frames = self._replay.sample(self._settings.batch_size, optimiser.rng)
            batch = {name: optimiser.to_tensor(array) for name, array in frames.items()}
            losses = {name: loss for lesson in self._lessons for name, loss in lesson.losses(batch).items()}
            stacked = torch.stack(list(losses.values()))
            optimiser.step(stacked.sum())
            history.append(stacked.detach())
        if not history:
            return {}
        scores = {name: value for lesson in self._lessons for name, value in lesson.take_scores().items()}
        return {**dict(zip(losses, torch.stack(history).mean(0).tolist())), **scores}
