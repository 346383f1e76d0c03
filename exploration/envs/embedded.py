"""The embedded simulator as a backend."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from exploration.envs.capabilities import BackendOffers
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.layouts import LayoutCache, standing_place
from exploration.envs.mesh_rows import MeshRows
from exploration.envs.records import Placement, Start, Truth
from exploration.envs.sensors import Sensors
from exploration.sim.generation.finishes import with_dark_surfaces, with_glass
from exploration.sim.layout import Layout
from exploration.sim.motion.crowd import Crowd
from exploration.sim.motion.driving import PASSING_HEIGHT_M
from exploration.sim.motion.surface import FloorPlanSurface
from exploration.sim.noise import Noise, NoiseModel
from exploration.sim.sensors.renderer import FloorPlanRenderer, Rendering
from mapper.errors import InputError
from mapper.frames import relative
from mapper.robot import Robot
from mapper.teams import team_of

#: What the embedded simulator can do. It does not read the annotations that come beside a scan.
EMBEDDED_OFFERS = BackendOffers(velocities=True, mesh_labels=False, tilt=True, camera_and_lidar=True, disturbances=True)
# A coordinate in the grid frame that is far from any scene.
_FAR_AWAY_M = -1e4


class EmbeddedBackend:
    """A `Backend` that simulates robots in floor plans and meshes, in this process.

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
        self._meshes = MeshRows(rows, robot, sensors, sliding, team_size)
        self._noise_model = NoiseModel(rows, self._noise, robot)
        self._layouts = LayoutCache(robot.radius_m)
        self._crowds: dict[int, Crowd] = {}  # by the first row of each team
        self.truth = Truth.blank(rows, team_size)
        self.people = np.zeros((rows, self._disturbances.num_people, 2))
        self._people_heights_m = np.zeros((rows, self._disturbances.num_people))

    def begin(self, episodes: Mapping[int, Episode], place: Placement) -> None:
        """Load the scenes of these rows' new episodes, and put the robots where `place` says."""
        team_size = self.truth.team_size
        layouts = dict(self.truth.layouts)
        starts = self.truth.starts.copy()
        poses = self.truth.poses.copy()
        collided = self.truth.collided.copy()
        goals = self.truth.goals.copy()
        heights_m = self.truth.heights_m.copy()
        start_heights_m = self.truth.start_heights_m.copy()
        goal_heights_m = self.truth.goal_heights_m.copy()
        for row, episode in episodes.items():
            layout = self._layouts.load(row, episode)
            if layout.region is not None and (self._disturbances.dark_share or self._disturbances.glass_share):
                layout = _as_floor_plan(layout, episode)
            start = place(row, episode, layout)
            leader = row - row % team_size
            if episode.listed and row == leader:
                start = _fit_listed_start(episode, layout, start)
            position, goal = start.points_in(layout)
            layouts[row] = self._load_scene(row, episode, self._with_finishes(layout, episode), position)
            poses[row] = start.pose
            starts[row] = poses[leader]
            heights_m[row] = position[2]
            start_heights_m[row] = heights_m[leader]
            collided[row] = False
            goals[row], goal_heights_m[row] = goal[:2], goal[2]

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
            heights_m=heights_m,
            start_heights_m=start_heights_m,
            goal_heights_m=goal_heights_m,
        )
        if self._disturbances.num_people:
            self._begin_crowds(np.array(rows, np.int64))

    def move(self, actions: np.ndarray, rows: np.ndarray) -> None:
        """Carry out the discrete or continuous actions of these rows, as `Backend.move` describes them."""
        before = self.truth
        slips = self._noise_model.slips(actions, rows)
        plan_rows, mesh_rows = self._by_kind_of_scene(rows)
        poses, collided = before.poses, np.zeros_like(before.collided)
        if len(plan_rows):
            poses, collided = self._surface.move(poses, actions, plan_rows, slips, self.people)
        truth = replace(before, poses=poses, collided=collided)
        if len(mesh_rows):
            truth = self._meshes.move(truth, actions, mesh_rows, slips, self._people_in_the_way())
        if self._noise.odometry:
            self._noise_model.integrate_odometry(before.poses, truth.poses, rows)
        change = truth.poses - before.poses
        moved_m = np.hypot(np.hypot(change[:, 0], change[:, 1]), truth.heights_m - before.heights_m)
        self.truth = replace(truth, moved_m=moved_m)
        if self._crowds:
            self._walk_crowds(rows)

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Render these rows, and return the observation of the batch with its noise."""
        truth = self.truth
        depth_columns, images = self._render(rows)
        exact_odometry = relative(truth.starts, truth.poses)
        return self._sensors.observation(depth_columns, images, exact_odometry, truth, self._noise_model, rows)

    def close(self) -> None:
        """Do nothing, since this simulator holds nothing but memory."""

    def _with_finishes(self, layout: Layout, episode: Episode) -> Layout:
        """Return a layout whose scene has the episode's dark surfaces, glass and decoration."""
        if layout.region is not None:
            return layout
        scene = layout.scene
        if self._disturbances.dark_share:
            scene = with_dark_surfaces(scene, self._disturbances.dark_share, episode.rng("dark surfaces"))
        if self._disturbances.glass_share:
            scene = with_glass(scene, self._disturbances.glass_share, episode.rng("glass"))
        decorated_share = self._disturbances.decorated_share
        if decorated_share and episode.rng("decoration").random() < decorated_share:
            scene = replace(scene, decorated=True)
        return layout if scene is layout.scene else replace(layout, scene=scene)

    def _load_scene(self, row: int, episode: Episode, layout: Layout, position: np.ndarray) -> Layout:
        """Give a scene to the row's surface and renderer, and return the layout of a start's (x, y, z) in it."""
        if layout.region is not None:
            return self._meshes.load(row, episode, layout, position)
        self._meshes.is_mesh[row] = False
        # A scene has the same colours in every episode, whatever the seed.
        appearance_rng = Episode(episode.scene, number=0, seed=0).rng("appearance")
        self._surface.load(row, layout.scene)
        self._renderer.load(row, layout.scene, appearance_rng)
        return layout

    def _by_kind_of_scene(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return those of some rows that are in floor plans, and those that are in meshes."""
        is_mesh = self._meshes.is_mesh[rows]
        return rows[~is_mesh], rows[is_mesh]

    def _render(self, rows: np.ndarray) -> Rendering:
        truth = self.truth
        plan_rows, mesh_rows = self._by_kind_of_scene(rows)
        if not len(mesh_rows):
            return self._renderer.render(truth.poses, rows)
        rendering = self._meshes.renderer.render(truth.poses, mesh_rows, truth.heights_m)
        if len(plan_rows):
            of_plans = self._renderer.render(truth.poses, plan_rows)
            rendering.columns[plan_rows] = of_plans.columns[plan_rows]
            for name, images in of_plans.images.items():
                rendering.images[name][plan_rows] = images[plan_rows]
        return rendering

    def _people_in_the_way(self) -> np.ndarray:
        """Return `people`, with those who are on another floor than a row's robot put far away."""
        is_near = np.abs(self._people_heights_m - self.truth.heights_m[:, None]) <= PASSING_HEIGHT_M
        return np.where(is_near[..., None], self.people, _FAR_AWAY_M)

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
            team = team_of(leader, truth.team_size)
            crowd = self._crowds[leader]
            robots = truth.poses[team, :2]
            if self._meshes.is_mesh[leader]:
                gaps_m = np.abs([crowd.layout.height_at(robot) for robot in robots] - truth.heights_m[team])
                robots = np.where(gaps_m[:, None] <= PASSING_HEIGHT_M, robots, _FAR_AWAY_M)
            crowd.walk(robots)
            self._show_crowd(leader)

    def _show_crowd(self, leader: int) -> None:
        """Put a team's people where its robots see them and run into them."""
        crowd = self._crowds[leader]
        positions = crowd.positions
        for row in range(leader, leader + self.truth.team_size):
            self.people[row] = positions
            if self._meshes.is_mesh[row]:
                self._people_heights_m[row] = [crowd.layout.height_at(position) for position in positions]
                self._meshes.renderer.place_people(row, np.column_stack([positions, self._people_heights_m[row]]))
            else:
                self._renderer.place_people(row, positions)


def _fit_listed_start(episode: Episode, layout: Layout, start: Start) -> Start:
    """Return the start and the goal of an episode from a file, moved to the nearest places where the robot fits."""
    listed = episode.listed
    assert listed is not None
    x, y, height_m = _nearest_place(episode, layout, listed.start)
    pose = np.array([x, y, start.pose[2]])
    if not listed.goal or start.goal is None:
        return Start(pose, height_m=height_m)
    goal = _nearest_place(episode, layout, listed.goal)
    return Start(pose, goal[:2], height_m=height_m, goal_height_m=goal[2])


def _nearest_place(episode: Episode, layout: Layout, point: Sequence[float]) -> np.ndarray:
    """Return the (x, y, z) in the grid frame where the robot can stand nearest to a point in the scene's own frame."""
    place = standing_place(layout, np.array(point))
    if place is None:
        raise InputError(f"{episode.scene.path}: the start or goal of episode number {episode.number} is out of reach.")
    return place


def _as_floor_plan(layout: Layout, episode: Episode) -> Layout:
    """Return the plan of a mesh's floor as a scene of its own. Only a floor plan can have dark surfaces and glass."""
    if len(layout.floors) > 1:
        raise InputError(
            f"{episode.scene.path}: the robot can reach several floors here, and ENV.DARK_SHARE and ENV.GLASS_SHARE "
            "need a scene of one. Set them to 0."
        )
    return replace(layout, region=None)
