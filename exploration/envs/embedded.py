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
from exploration.sim.generation.finishes import with_dark_surfaces, with_glass
from exploration.sim.layout import Layout
from exploration.sim.motion.crowd import Crowd
from exploration.sim.motion.surface import FloorPlanSurface
from exploration.sim.noise import Noise, NoiseModel
from exploration.sim.scene import Scene
from exploration.sim.sensors.renderer import FloorPlanRenderer
from mapper.errors import InputError
from mapper.frames import relative
from mapper.robot import Robot
from mapper.teams import team_of

#: What the embedded simulator can do. It reads a mesh as a floor plan, which has no labels of objects.
EMBEDDED_OFFERS = BackendOffers(velocities=True, mesh_labels=False, tilt=True, camera_and_lidar=True, disturbances=True)


class EmbeddedBackend:
    """A `Backend` that simulates robots on floor plans, in this process.

    All odometry of a team is in one frame, that of its first robot's start. Its robots do not see each other.

    Args:
        rows: The number of robots in the batch.
        robot: Their size, step and turn.
        sensors: What they sense.
        noise: The noise of their motion and their sensors, and the disturbances in their scenes, or None for none.
        sliding: Whether a robot that hits an obstacle slides along it.
        team_size: The number of consecutive rows that share an episode.

    Attributes:
        truth: The present ground truth. It is replaced, never changed, by `begin` and `move`.
        people: Where the people in each row's scene stand, [batch, person, (x, y)], in metres in the grid frame.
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
        self._disturbances = self._noise.disturbances
        self._renderer = FloorPlanRenderer(
            num_rows=rows,
            sensor=sensors.camera,
            image_names=sensors.names,
            classes=sensors.classes,
            second_lidar=sensors.second_lidar,
            has_people=self._disturbances.num_people > 0,
        )
        self._surface = FloorPlanSurface(rows, robot, sliding, team_size)
        self._noise_model = NoiseModel(rows, self._noise, robot)
        self._layouts = LayoutCache(robot.radius_m)
        self._crowds: dict[int, Crowd] = {}  # by the first row of each team
        self.truth = Truth.blank(rows, team_size)
        self.people = np.zeros((rows, self._disturbances.num_people, 2))

    def begin(self, episodes: Mapping[int, Episode], place: Placement) -> None:
        """Load the scenes of these rows' new episodes, and put the robots where `place` says."""
        team_size = self.truth.team_size
        layouts = dict(self.truth.layouts)
        starts = self.truth.starts.copy()
        poses = self.truth.poses.copy()
        collided = self.truth.collided.copy()
        goals = self.truth.goals.copy()
        for row, episode in episodes.items():
            layout = self._layouts.load(row, episode)
            start = place(row, episode, layout)
            layouts[row] = self._with_finishes(layout, episode)
            self._load_scene(row, episode, layouts[row].scene)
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
        if self._disturbances.num_people:
            self._begin_crowds(np.array(rows, np.int64))

    def move(self, actions: np.ndarray, rows: np.ndarray) -> None:
        """Carry out the discrete or continuous actions of these rows, as `Backend.move` describes them."""
        old_poses = self.truth.poses
        slips = self._noise_model.slips(actions, rows)
        poses, collided = self._surface.move(old_poses, actions, rows, slips, self.people)
        if self._noise.odometry:
            self._noise_model.integrate_odometry(old_poses, poses, rows)
        change = poses - old_poses
        moved_m = np.hypot(change[:, 0], change[:, 1])
        self.truth = replace(self.truth, poses=poses, collided=collided, moved_m=moved_m)
        if self._crowds:
            self._walk_crowds(rows)

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Render these rows, and return the observation of the batch with its noise."""
        truth = self.truth
        depth_columns, images = self._renderer.render(truth.poses, rows)
        exact_odometry = relative(truth.starts, truth.poses)
        return self._sensors.observation(depth_columns, images, exact_odometry, truth, self._noise_model, rows)

    def close(self) -> None:
        """Do nothing, since this simulator holds nothing but memory."""

    def _with_finishes(self, layout: Layout, episode: Episode) -> Layout:
        """Return a layout whose scene has the episode's dark surfaces, glass and decoration."""
        scene = layout.scene
        if self._disturbances.dark_share:
            scene = with_dark_surfaces(scene, self._disturbances.dark_share, episode.rng("dark surfaces"))
        if self._disturbances.glass_share:
            scene = with_glass(scene, self._disturbances.glass_share, episode.rng("glass"))
        if episode.rng("decoration").random() < self._disturbances.decorated_share:
            scene = replace(scene, decorated=True)
        return layout if scene is layout.scene else replace(layout, scene=scene)

    def _load_scene(self, row: int, episode: Episode, scene: Scene) -> None:
        """Give the episode's scene to the row's surface and renderer."""
        # A scene has the same colours in every episode, whatever the seed.
        appearance_rng = Episode(episode.scene, number=0, seed=0).rng("appearance")
        self._surface.load(row, scene)
        self._renderer.load(row, scene, appearance_rng)

    def _begin_crowds(self, rows: np.ndarray) -> None:
        """Put people into the new episodes of these rows, whose robots stand at their starts."""
        truth = self.truth
        for leader in truth.leaders(rows):
            episode = truth.episodes[leader]
            try:
                self._crowds[leader] = Crowd(
                    layout=truth.layouts[leader],
                    num_people=self._disturbances.num_people,
                    step_m=self._disturbances.person_step_m,
                    robots=truth.poses[team_of(leader, truth.team_size), :2],
                    rng=episode.rng("people"),
                )
            except InputError as error:
                raise InputError(f"{episode.scene.path}: {error}") from None
            self._show_crowd(leader)

    def _walk_crowds(self, rows: np.ndarray) -> None:
        """Let the people of these rows take a step. They go after the robots, which thus hit only what they saw."""
        truth = self.truth
        for leader in truth.leaders(rows):
            self._crowds[leader].walk(truth.poses[team_of(leader, truth.team_size), :2])
            self._show_crowd(leader)

    def _show_crowd(self, leader: int) -> None:
        """Put a team's people where its robots see them and run into them."""
        positions = self._crowds[leader].positions
        for row in range(leader, leader + self.truth.team_size):
            self.people[row] = positions
            self._renderer.place_people(row, positions)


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
