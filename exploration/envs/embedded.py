"""The embedded simulator as a backend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.layouts import Layouts, standing_place
from exploration.envs.records import Placement, Truth
from exploration.envs.sensors import Sensors
from exploration.sim.layout import Layout
from exploration.sim.motion.driving import move
from exploration.sim.noise import Noise, NoiseModel
from exploration.sim.sensors.appearance import Painter
from exploration.sim.sensors.labels import Labeller
from exploration.sim.sensors.render import DepthRenderer
from exploration.sim.sensors.sight import scan
from mapper.errors import InputError
from mapper.frames import relative
from mapper.kernels import Ragged
from mapper.robot import Robot
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar

_SIGHT_M = 1e4  # light has no range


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
        self._robot, self._sensors, self._noise, self._sliding = robot, sensors, noise or Noise(), sliding
        self._painter, self._labeller = None, None
        if isinstance(camera := sensors.camera, Camera):
            self._painter = Painter(rows, camera) if "rgb" in sensors.names else None
            self._labeller = Labeller(rows, camera, sensors.classes) if "semantic" in sensors.names else None
            self._render = DepthRenderer(replace(camera, max_depth_m=_SIGHT_M) if self._painter else camera)
        self._noise_model = NoiseModel(rows, self._noise, robot)
        self._heights_cm, self._ceilings_m = Ragged(rows, np.zeros((0, 0), np.uint8)), np.zeros(rows)
        self._layouts, self.truth = Layouts(robot.radius_m), Truth.blank(rows, team_size)

    def begin(self, episodes: Mapping[int, Episode], place: Placement) -> None:
        old, layouts = self.truth, dict(self.truth.layouts)
        starts, poses, collided, goals = (array.copy() for array in (old.starts, old.poses, old.collided, old.goals))
        for row, episode in episodes.items():
            layout = layouts[row] = self._layouts.load(row, episode)
            self._heights_cm[row], self._ceilings_m[row] = layout.scene.height_cm, layout.scene.ceiling_m
            pose, goal = place(row, episode, layout)
            if (listed := episode.listed) and row % old.team_size == 0:
                pose = np.append(_fitted(episode, layout, listed.start), pose[2])
                goal = _fitted(episode, layout, listed.goal) if listed.goal and goal is not None else None
            poses[row] = pose
            starts[row] = poses[row - row % old.team_size]
            collided[row], goals[row] = False, np.nan if goal is None else goal
            if self._painter:
                self._painter.begin(row, layout.scene, Episode(episode.scene, 0, 0).rng("appearance"))
            if self._labeller:
                self._labeller.begin(row, layout.scene)
        self._noise_model.begin({row: episode.noise_streams(row % old.team_size) for row, episode in episodes.items()})
        self._noise_model.odometry[list(episodes)] = relative(starts, poses)[list(episodes)]
        arrays: dict[str, Any] = {"starts": starts, "poses": poses, "collided": collided, "goals": goals}
        self.truth = replace(old, episodes={**old.episodes, **episodes}, layouts=layouts, **arrays)

    def move(self, actions: np.ndarray, rows: np.ndarray) -> None:
        slips = self._noise_model.slips(actions, rows)
        rules = self._robot, slips, self._sliding, self.truth.team_size
        poses, collided = move(self._heights_cm, self.truth.poses, actions, rows, *rules)
        if self._noise.odometry:
            self._noise_model.count_motion(self.truth.poses, poses, rows)
        moved_m = np.hypot(*(poses - self.truth.poses)[:, :2].T)
        self.truth = replace(self.truth, poses=poses, collided=collided, moved_m=moved_m)

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        truth, images = self.truth, {}
        if isinstance(self._sensors.camera, Lidar):
            columns = scan(self._sensors.camera, self._heights_cm, truth.poses, rows)
        else:
            columns = self._render.columns(self._heights_cm, self._ceilings_m, truth.poses, rows)
        if self._painter:
            images["rgb"] = self._painter(columns, self._heights_cm, self._ceilings_m, truth.poses, rows)
            columns *= columns < self._sensors.camera.max_depth_m
        if self._labeller:
            images["semantic"] = self._labeller(columns, truth.poses, rows)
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
