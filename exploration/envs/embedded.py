"""The embedded simulator as a backend."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import numpy as np
from einops import rearrange

from exploration.envs.episodes import Episode
from exploration.envs.records import Placement, Truth
from exploration.sim.appearance import Painter
from exploration.sim.motion import move
from exploration.sim.noise import Imperfections, Noise
from exploration.sim.render import DepthRenderer
from mapper.camera import Camera
from mapper.frames import relative
from mapper.kernels import Ragged
from policies.robot import Robot

_SIGHT_M = 1e4  # light has no range


@dataclass(frozen=True)
class Sensors:
    """Depth and odometry are always there. `names` may add "rgb", "semantic" and, for an oracle, "true_layout"."""

    camera: Camera = field(default_factory=Camera)
    names: frozenset[str] = frozenset()
    ego_cells: int = 65
    ego_cell_m: float = 0.05


class EmbeddedBackend:
    def __init__(
        self, rows: int, robot: Robot, sensors: Sensors, noise: Noise | None = None, sliding: bool = True
    ) -> None:
        self._robot, self._sensors, self._noise, self._sliding = robot, sensors, noise or Noise(), sliding
        self._painter = Painter(rows, sensors.camera) if sensors.names & {"rgb", "semantic"} else None
        self._render = DepthRenderer(replace(sensors.camera, max_depth_m=_SIGHT_M) if self._painter else sensors.camera)
        self._imperfections = Imperfections(rows, self._noise, robot)
        self._heights_cm, self._ceilings_m = Ragged(rows, np.zeros((0, 0), np.uint8)), np.zeros(rows)
        self.truth = Truth({}, {}, np.zeros((rows, 3)), np.zeros((rows, 3)), np.zeros(rows, bool))

    def begin(self, episodes: Mapping[int, Episode], place: Placement) -> None:
        old = self.truth
        loaded = {episode.scene: old.layouts[row] for row, episode in old.episodes.items()}
        layouts, starts, poses, collided = dict(old.layouts), old.starts.copy(), old.poses.copy(), old.collided.copy()
        for row, episode in episodes.items():
            if episode.scene not in loaded:
                loaded[episode.scene] = episode.scene.load(self._robot.radius_m)
            layout = layouts[row] = loaded[episode.scene]
            self._heights_cm[row], self._ceilings_m[row] = layout.scene.height_cm, layout.scene.ceiling_m
            starts[row] = poses[row] = place(row, episode, layout)
            collided[row] = False
            if self._painter:
                self._painter.begin(row, layout.scene, Episode(episode.scene, 0, 0).rng("appearance"))
        self._imperfections.begin({row: episode.rng("noise") for row, episode in episodes.items()})
        self.truth = Truth({**old.episodes, **episodes}, layouts, starts, poses, collided)

    def move(self, actions: np.ndarray, rows: np.ndarray) -> None:
        slips = self._imperfections.slips(actions, rows)
        poses, collided = move(self._heights_cm, self.truth.poses, actions, rows, self._robot, slips, self._sliding)
        if self._noise.odometry:
            self._imperfections.count_motion(self.truth.poses, poses, rows)
        self.truth = replace(self.truth, poses=poses, collided=collided)

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        truth, sensors, imperfections = self.truth, self._sensors, self._imperfections
        columns = self._render.columns(self._heights_cm, self._ceilings_m, truth.poses, rows)
        extras = {}
        if self._painter:
            rgb, extras["semantic"] = self._painter(columns, self._heights_cm, self._ceilings_m, truth.poses, rows)
            extras["rgb"] = imperfections.spoil_rgb(rgb, rows)
            columns *= columns < sensors.camera.max_depth_m
        if "true_layout" in sensors.names:
            layouts = extras["true_layout"] = np.zeros((len(columns), sensors.ego_cells, sensors.ego_cells), np.uint8)
            for row in rows:
                layouts[row] = truth.layouts[row].map.seen_from(truth.poses[row], sensors.ego_cells, sensors.ego_cell_m)
        return {
            "depth": rearrange(imperfections.spoil_depth(columns, rows), "batch column row -> batch row column"),
            "odometry": imperfections.odometry.copy() if self._noise.odometry else relative(truth.starts, truth.poses),
            **{name: array for name, array in extras.items() if name in sensors.names},
        }

    def close(self) -> None:
        """It holds nothing but memory."""
