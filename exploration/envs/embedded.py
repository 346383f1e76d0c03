"""The embedded simulator as a backend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from exploration.envs.capabilities import BackendOffers
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.layouts import Layouts, standing_place
from exploration.envs.records import Placement, Truth
from exploration.envs.sensors import Sensors
from exploration.sim.layout import Layout
from exploration.sim.motion.surface import FloorPlanSurface
from exploration.sim.noise import Noise, NoiseModel
from exploration.sim.sensors.renderer import FloorPlanRenderer
from mapper.errors import InputError
from mapper.frames import relative
from mapper.robot import Robot

EMBEDDED_OFFERS = BackendOffers(velocities=True, mesh_labels=False)


class EmbeddedBackend:
    """A team's odometry is all in one frame, that of its first robot's start. Its robots do not see each other."""

    def __init__(
        self,
        rows: int,
        robot: Robot,
        sensors: Sensors,
        noise: Noise | None = None,
        sliding: bool = True,
        team_size: int = 1,
    ) -> None:
        self._sensors = sensors
        self._noise = noise or Noise()
        self._renderer = FloorPlanRenderer(rows, sensors.camera, sensors.names, sensors.classes)
        self._surface = FloorPlanSurface(rows, robot, sliding, team_size)
        self._noise_model = NoiseModel(rows, self._noise, robot)
        self._layouts, self.truth = Layouts(robot.radius_m), Truth.blank(rows, team_size)

    def begin(self, episodes: Mapping[int, Episode], place: Placement) -> None:
        old, layouts = self.truth, dict(self.truth.layouts)
        starts, poses, collided, goals = (array.copy() for array in (old.starts, old.poses, old.collided, old.goals))
        for row, episode in episodes.items():
            layout = layouts[row] = self._layouts.load(row, episode)
            self._surface.load(row, layout.scene)
            self._renderer.load(row, layout.scene, Episode(episode.scene, 0, 0).rng("appearance"))
            pose, goal = place(row, episode, layout)
            if (listed := episode.listed) and row % old.team_size == 0:
                pose = np.append(_fitted(episode, layout, listed.start), pose[2])
                goal = _fitted(episode, layout, listed.goal) if listed.goal and goal is not None else None
            poses[row] = pose
            starts[row] = poses[row - row % old.team_size]
            collided[row], goals[row] = False, np.nan if goal is None else goal
        self._noise_model.begin({row: episode.noise_streams(row % old.team_size) for row, episode in episodes.items()})
        self._noise_model.odometry[list(episodes)] = relative(starts, poses)[list(episodes)]
        arrays: dict[str, Any] = {"starts": starts, "poses": poses, "collided": collided, "goals": goals}
        self.truth = replace(old, episodes={**old.episodes, **episodes}, layouts=layouts, **arrays)

    def move(self, actions: np.ndarray, rows: np.ndarray) -> None:
        slips = self._noise_model.slips(actions, rows)
        poses, collided = self._surface.move(self.truth.poses, actions, rows, slips)
        if self._noise.odometry:
            self._noise_model.count_motion(self.truth.poses, poses, rows)
        moved_m = np.hypot(*(poses - self.truth.poses)[:, :2].T)
        self.truth = replace(self.truth, poses=poses, collided=collided, moved_m=moved_m)

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        truth = self.truth
        columns, images = self._renderer.render(truth.poses, rows)
        return self._sensors.observation(
            columns, images, relative(truth.starts, truth.poses), truth, self._noise_model, rows
        )

    def close(self) -> None:
        """It holds nothing but memory."""


def _fitted(episode: Episode, layout: Layout, point: Sequence[float]) -> np.ndarray:
    place = standing_place(layout, np.array(point))
    if place is None:
        raise InputError(f"{episode.scene.path}: the start or goal of episode number {episode.number} is out of reach.")
    return place
