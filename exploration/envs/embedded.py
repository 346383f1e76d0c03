"""The embedded simulator as a backend."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from exploration.envs.episodes import Episode
from exploration.envs.records import Truth
from exploration.sim.motion import move
from exploration.sim.render import DepthRenderer
from mapper.camera import Camera
from mapper.frames import relative
from mapper.kernels import Ragged
from policies.robot import Robot


class EmbeddedBackend:
    def __init__(self, rows: int, robot: Robot, camera: Camera) -> None:
        self._robot, self._render = robot, DepthRenderer(camera)
        self._heights_cm, self._ceilings_m = Ragged(rows, np.zeros((0, 0), np.uint8)), np.zeros(rows)
        self.truth = Truth({}, {}, np.zeros((rows, 3)), np.zeros((rows, 3)), np.zeros(rows, bool))

    def begin(self, episodes: Mapping[int, Episode]) -> None:
        old = self.truth
        loaded = {episode.scene: old.layouts[row] for row, episode in old.episodes.items()}
        layouts, starts, poses, collided = dict(old.layouts), old.starts.copy(), old.poses.copy(), old.collided.copy()
        for row, episode in episodes.items():
            if episode.scene not in loaded:
                loaded[episode.scene] = episode.scene.load(self._robot.radius_m)
            layout = layouts[row] = loaded[episode.scene]
            self._heights_cm[row], self._ceilings_m[row] = layout.scene.height_cm, layout.scene.ceiling_m
            starts[row] = poses[row] = layout.random_pose(episode.rng("start"))
            collided[row] = False
        self.truth = Truth({**old.episodes, **episodes}, layouts, starts, poses, collided)

    def move(self, actions: np.ndarray, rows: np.ndarray) -> None:
        poses, collided = move(self._heights_cm, self.truth.poses, actions, rows, self._robot)
        self.truth = replace(self.truth, poses=poses, collided=collided)

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        return {
            "depth": self._render(self._heights_cm, self._ceilings_m, self.truth.poses, rows),
            "odometry": relative(self.truth.starts, self.truth.poses),
        }
