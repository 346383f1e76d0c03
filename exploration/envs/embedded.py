"""The embedded simulator as a backend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from exploration.envs.capabilities import BackendOffers
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.layouts import LayoutCache, standing_place
from exploration.envs.records import Placement, Start, Truth
from exploration.envs.sensors import Sensors
from exploration.sim.layout import Layout
from exploration.sim.motion.surface import FloorPlanSurface
from exploration.sim.noise import Noise, NoiseModel
from exploration.sim.sensors.renderer import FloorPlanRenderer
from mapper.errors import InputError
from mapper.frames import relative
from mapper.robot import Robot

#: What the embedded simulator can do. It reads a mesh as a floor plan, which has no labels of objects.
EMBEDDED_OFFERS = BackendOffers(velocities=True, mesh_labels=False)


class EmbeddedBackend:
    """A `Backend` that simulates robots on floor plans, in this process.

    All odometry of a team is in one frame, that of its first robot's start. Its robots do not see each other.

    Args:
        rows: The number of robots in the batch.
        robot: Their size, step and turn.
        sensors: What they sense.
        noise: The noise of their motion and their sensors, or None for none.
        sliding: Whether a robot that hits an obstacle slides along it.
        team_size: The number of consecutive rows that share an episode.

    Attributes:
        truth: The present ground truth. It is replaced, never changed, by `begin` and `move`.
    """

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
        self._layouts = LayoutCache(robot.radius_m)
        self.truth = Truth.blank(rows, team_size)

    def begin(self, episodes: Mapping[int, Episode], place: Placement) -> None:
        """Load the scenes of these rows' new episodes, and put the robots where `place` says."""
        team_size = self.truth.team_size
        layouts = dict(self.truth.layouts)
        starts = self.truth.starts.copy()
        poses = self.truth.poses.copy()
        collided = self.truth.collided.copy()
        goals = self.truth.goals.copy()
        for row, episode in episodes.items():
            layouts[row] = self._load_scene(row, episode)
            start = place(row, episode, layouts[row])
            leader = row - row % team_size
            if episode.listed and row == leader:
                start = _fit_listed_start(episode, layouts[row], start)
            poses[row] = start.pose
            starts[row] = poses[leader]
            collided[row] = False
            goals[row] = np.nan if start.goal is None else start.goal

        rows = list(episodes)
        self._noise_model.begin({row: episodes[row].noise_streams(row % team_size) for row in rows})
        self._noise_model.odometry[rows] = relative(starts, poses)[rows]
        self.truth = replace(
            self.truth,
            episodes={**self.truth.episodes, **episodes},
            layouts=layouts,
            starts=starts,
            poses=poses,
            collided=collided,
            goals=goals,
        )

    def move(self, actions: np.ndarray, rows: np.ndarray) -> None:
        """Carry out the discrete or continuous actions of these rows, as `Backend.move` describes them."""
        old_poses = self.truth.poses
        slips = self._noise_model.slips(actions, rows)
        poses, collided = self._surface.move(old_poses, actions, rows, slips)
        if self._noise.odometry:
            self._noise_model.integrate_odometry(old_poses, poses, rows)
        change = poses - old_poses
        moved_m = np.hypot(change[:, 0], change[:, 1])
        self.truth = replace(self.truth, poses=poses, collided=collided, moved_m=moved_m)

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Render these rows, and return the observation of the batch with its noise."""
        truth = self.truth
        depth_columns, images = self._renderer.render(truth.poses, rows)
        exact_odometry = relative(truth.starts, truth.poses)
        return self._sensors.observation(depth_columns, images, exact_odometry, truth, self._noise_model, rows)

    def close(self) -> None:
        """Do nothing, since this simulator holds nothing but memory."""

    def _load_scene(self, row: int, episode: Episode) -> Layout:
        """Give the episode's scene to the row's surface and renderer, and return its layout."""
        layout = self._layouts.load(row, episode)
        # A scene has the same colours in every episode, whatever the seed.
        appearance_rng = Episode(episode.scene, number=0, seed=0).rng("appearance")
        self._surface.load(row, layout.scene)
        self._renderer.load(row, layout.scene, appearance_rng)
        return layout


def _fit_listed_start(episode: Episode, layout: Layout, start: Start) -> Start:
    """Return the start and the goal of an episode from a file, moved to the nearest places where the robot fits."""
    listed = episode.listed
    assert listed is not None
    yaw = start.pose[2]
    pose = np.append(_nearest_place(episode, layout, listed.start), yaw)
    if listed.goal and start.goal is not None:
        return Start(pose, _nearest_place(episode, layout, listed.goal))
    return Start(pose)


def _nearest_place(episode: Episode, layout: Layout, point: Sequence[float]) -> np.ndarray:
    """Return the (x, y) in the grid frame where the robot can stand nearest to a point in the scene's own frame."""
    place = standing_place(layout, np.array(point))
    if place is None:
        raise InputError(f"{episode.scene.path}: the start or goal of episode number {episode.number} is out of reach.")
    return place
