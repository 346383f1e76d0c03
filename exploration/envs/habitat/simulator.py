"""One `habitat.Env`, as it runs in a process of its own, and the messages that are exchanged with that process.

Positions in the messages are (x, y, z) in metres in the scene's frame, where z is up, and yaws are in radians. They are
converted to and from Habitat's y-up axes here.
"""

from __future__ import annotations

import traceback
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Union

import numpy as np

from exploration.envs.datasets.habitat_axes import Point, from_world, rotation_of, to_world, yaw_of
from exploration.envs.datasets.scene_datasets import NO_SCENE_DATASET
from exploration.sim.categories import label_of_category
from exploration.sim.noise import Noise
from mapper.robot import FORWARD, LEFT, RIGHT, STOP

#: Habitat's name for each action. It numbers them as `mapper.robot` does.
_ACTION_NAMES = ("stop", "move_forward", "turn_left", "turn_right")
#: The height of a navigation mesh's cells if Habitat's own, which is 0.2 m, is too coarse for a staircase.
_FINE_CELL_HEIGHT_M = 0.05


class ResetCommand(NamedTuple):
    """Tells a simulator to start an episode.

    Attributes:
        scene_file: The mesh to load.
        start: The robot's position.
        yaw: The robot's heading.
        goal: The goal's position, if the task has one.
        snap_to_navmesh: Whether to move the start and the goal to the nearest points of the navigation mesh.
        actuation_seed: The seed of the wheels' noise.
        view_points: In ObjectNav, the places from which the target counts as found. The distance to the goal is
            measured to the nearest.
        scene_dataset: The scene dataset config through which the mesh is loaded.
        avoids_objects: Whether a scene instance's furniture is in the navigation mesh, whatever Habitat's config says.
        lexicon: The category of each `semantic_id` of a scene instance's objects, which Habitat does not annotate.
        floor_points: A point on each floor, if the robot is to get from one to another.
    """

    scene_file: str
    start: Point
    yaw: float
    goal: Point | None
    snap_to_navmesh: bool
    actuation_seed: int
    view_points: Sequence[Point] = ()
    scene_dataset: str = NO_SCENE_DATASET
    avoids_objects: bool = False
    lexicon: Mapping[int, str] | None = None
    floor_points: Sequence[Point] = ()


class PutBackCommand(NamedTuple):
    """Tells a simulator that its last move counts as a collision.

    Attributes:
        position: Where the robot was before it. The robot returns there, and keeps its new heading.
        measures: habitat-lab's measures at that time.
    """

    position: Point
    measures: dict[str, float]


#: The start of an episode, a discrete action, or the undoing of one.
Command = Union[ResetCommand, int, PutBackCommand]


class Report(NamedTuple):
    """A simulator's state after a command.

    Attributes:
        images: Habitat's images by sensor name. "depth" is [height, width, 1] in metres, and "semantic" holds labels.
        position: The robot's position.
        yaw: The robot's heading.
        collided: Whether the command was a move that hit something.
        goal: The goal's position, after any snapping.
        measures: habitat-lab's own measures, such as "distance_to_goal" and "spl".
        scene_labels: The labels of the scene's annotated objects, with 0 for those of no class. It is empty without a
            semantic sensor.
    """

    images: dict[str, np.ndarray]
    position: Point
    yaw: float
    collided: bool
    goal: Point | None
    measures: dict[str, float]
    scene_labels: frozenset[int] = frozenset()


class Failure(NamedTuple):
    """Sent in place of a report when a command raised an exception."""

    traceback: str


class Simulator:
    """A `habitat.Env` with the interface that habitat-lab's `VectorEnv` expects.

    Resets go through `step` as well as actions, because `VectorEnv` can start a step without waiting for it. All
    simulators can then load their scenes at the same time.

    Args:
        config: habitat-lab's Hydra config.
        gpu: The GPU to render on, or -1.
        noise: The noise settings, of which those for the wheels apply here.
        simulator_class: habitat-lab's simulator class. It is not used, but unpickling it imports its module, which
            registers it in this process.
        classes: The names of the classes in semantic images.
    """

    # VectorEnv asks for these.
    observation_space = None
    action_space = None

    def __init__(self, config: Any, gpu: int, noise: Noise, simulator_class: type, classes: Sequence[str]) -> None:
        self._config = config
        self._gpu = gpu
        self._noise = noise
        self._classes = classes
        self._always_avoids_objects = config.simulator.navmesh_include_static_objects
        self._env: Any = None
        self._goal: Point | None = None
        self._actuation_seeds = np.random.default_rng(0)
        self._label_of_instance = np.zeros(1, np.uint8)
        self._scene_labels: frozenset[int] = frozenset()

    def step(self, command: Command) -> tuple[Report | Failure, float, bool, dict[str, Any]]:
        """Carry out a command. The result takes the observation's place in Gym's (observation, reward, done, info)."""
        result: Report | Failure
        try:
            if isinstance(command, ResetCommand):
                result = self._begin(command)
            elif isinstance(command, PutBackCommand):
                result = self._put_back(command)
            else:
                result = self._move(command)
        except Exception:  # If it were raised, the other end of the pipe would see only that the pipe has closed.
            result = Failure(traceback.format_exc())
        return result, 0.0, False, {}

    def close(self) -> None:
        """Release the simulator."""
        if self._env is not None:
            self._env.close()

    def _begin(self, command: ResetCommand) -> Report:
        self._configure(command)
        if self._env is None:
            self._create_env(command)
        elif command.snap_to_navmesh and self._env.current_episode.scene_id != command.scene_file:
            self._reset(command)  # This loads the new scene's navigation mesh, which snapping needs.
        if not self._are_joined(command.floor_points):
            self._refine_navmesh()
        if command.snap_to_navmesh:
            start = self._snapped(command.start)
            goal = None if command.goal is None else self._snapped(command.goal)
            command = command._replace(start=start, goal=goal)
        images = self._reset(command)
        self._goal = command.goal
        self._actuation_seeds = np.random.default_rng(command.actuation_seed)
        if "semantic" in images:
            categories = _categories_of_instances(self._env.sim.semantic_annotations()) or command.lexicon or {}
            self._label_of_instance = _label_lookup_table(categories, self._classes)
            self._scene_labels = frozenset(self._label_of_instance[list(categories)].tolist())
        if self._noise.actuation:
            self._install_noisy_actions()
        return self._report(images, collided=False)

    def _move(self, action: int) -> Report:
        # habitat-sim draws the noise of its wheels from NumPy's global stream, and then that of any sensor to which an
        # override has given a noise model. A new seed before each move keeps the two apart.
        np.random.seed(self._actuation_seeds.integers(2**32))
        images = self._env.step(_ACTION_NAMES[action])
        # A stop does not step the simulator, whose flag then still describes the move before.
        collided = action != STOP and bool(self._env.sim.previous_step_collided)
        return self._report(images, collided)

    def _put_back(self, command: PutBackCommand) -> Report:
        sim = self._env.sim
        rotation = sim.get_agent_state().rotation
        images = sim.get_observations_at(to_world(command.position), rotation, keep_agent_at_new_pose=True)
        return self._report(images, collided=True)._replace(measures=command.measures)

    def _configure(self, command: ResetCommand) -> None:
        """Put into habitat-lab's config what it does not take from an episode."""
        import habitat

        simulator = self._config.simulator
        with habitat.config.read_write(self._config):
            simulator.habitat_sim_v0.gpu_device_id = self._gpu
            simulator.scene_dataset = command.scene_dataset
            simulator.navmesh_include_static_objects = self._always_avoids_objects or command.avoids_objects

    def _create_env(self, command: ResetCommand) -> None:
        """Create the `habitat.Env`, which needs a first episode to know what scene to load."""
        import habitat

        dataset = habitat.make_dataset("PointNav-v1")
        dataset.episodes = [_habitat_episode(command)]
        self._env = habitat.Env(self._config, dataset)

    def _reset(self, command: ResetCommand) -> Any:
        """Reset the `habitat.Env` to the command's episode, and return its first images."""
        self._env.current_episode = _habitat_episode(command)
        return self._env.reset()

    def _are_joined(self, points: Sequence[Point]) -> bool:
        """Return whether the navigation mesh has a path from each of some points to the next."""
        pairs = zip(points, points[1:])
        return all(np.isfinite(self._env.sim.geodesic_distance(to_world(a), [to_world(b)])) for a, b in pairs)

    def _refine_navmesh(self) -> None:
        """Make the navigation mesh anew with lower cells, unless it has them. It lasts until the scene changes."""
        sim = self._env.sim
        settings = sim.pathfinder.nav_mesh_settings
        if settings is not None and settings.cell_height > 2 * _FINE_CELL_HEIGHT_M:
            settings.cell_height = _FINE_CELL_HEIGHT_M
            sim.recompute_navmesh(sim.pathfinder, settings)

    def _snapped(self, point: Point) -> Point:
        """Return the nearest point of the navigation mesh."""
        snapped = from_world(self._env.sim.pathfinder.snap_point(np.array(to_world(point), np.float32)))
        if np.isnan(snapped).any():
            raise ValueError(f"Habitat's navigation mesh has no place near {point}.")
        return snapped

    def _install_noisy_actions(self) -> None:
        """Give the agent habitat-sim's noisy PyRobot moves, for which habitat-lab 0.3 has no setting."""
        import habitat_sim

        action_space = self._env.sim.get_agent(0).agent_config.action_space
        settings = self._config.simulator
        amounts = {FORWARD: settings.forward_step_size, LEFT: settings.turn_angle, RIGHT: settings.turn_angle}
        for action, amount in amounts.items():
            actuation = habitat_sim.PyRobotNoisyActuationSpec(
                amount=amount,
                robot="LoCoBot",
                controller=self._noise.controller,
                noise_multiplier=self._noise.actuation,
            )
            action_space[action] = habitat_sim.ActionSpec(f"pyrobot_noisy_{_ACTION_NAMES[action]}", actuation)

    def _report(self, images: Any, collided: bool) -> Report:
        images = dict(images)
        if "semantic" in images:
            images["semantic"] = self._label_of_instance.take(images["semantic"].astype(np.int64), mode="clip")
        state = self._env.sim.get_agent_state()
        rotation = state.rotation
        return Report(
            images=images,
            position=from_world(state.position),
            yaw=yaw_of((rotation.x, rotation.y, rotation.z, rotation.w)),
            collided=collided,
            goal=self._goal,
            measures=dict(self._env.get_metrics()),
            scene_labels=self._scene_labels,
        )


def _categories_of_instances(annotations: Any) -> dict[int, str]:
    """Return each annotated object's category name by its instance number, which Habitat's semantic image holds."""
    objects = [] if annotations is None else annotations.objects
    # An id such as "0_3_17" ends in the instance number.
    return {int(item.id.split("_")[-1]): item.category.name() for item in objects if item and item.category}


def _label_lookup_table(categories: Mapping[int, str], classes: Sequence[str]) -> np.ndarray:
    """Return the label of each instance number. The table ends in an extra 0, which stands for any higher number."""
    label_of = {category: label_of_category(category, classes) for category in set(categories.values())}
    labels = np.zeros(max(categories, default=0) + 2, np.uint8)
    for instance, category in categories.items():
        labels[instance] = label_of[category]
    return labels


def _habitat_episode(command: ResetCommand) -> Any:
    """Return a command's episode as habitat-lab describes it."""
    from habitat.tasks.nav.nav import NavigationEpisode, NavigationGoal

    goals = list(command.view_points)
    if command.goal is not None:
        goals.append(command.goal)
    return NavigationEpisode(
        episode_id="0",
        scene_id=command.scene_file,
        scene_dataset_config=command.scene_dataset,
        start_position=to_world(command.start),
        start_rotation=rotation_of(command.yaw),
        goals=[NavigationGoal(position=to_world(goal)) for goal in goals],
    )
