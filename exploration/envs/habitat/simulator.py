"""One `habitat.Env`, in a process of habitat-lab's `VectorEnv`. Positions cross the pipe in the scene's frame."""

from __future__ import annotations

import traceback
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from exploration.envs.datasets.habitat_axes import Point, from_world, rotation_of, to_world, yaw_of
from exploration.envs.datasets.scene_datasets import NO_SCENE_DATASET
from exploration.envs.habitat.categories import label_of_category
from exploration.sim.noise import Noise

_ACTIONS = ("stop", "move_forward", "turn_left", "turn_right")


class Begin(NamedTuple):
    """With `snap`, start and goal are moved onto the navigation mesh."""

    scene_file: str
    start: Point
    yaw: float
    goal: Point | None
    snap: bool
    seed: int
    #: In ObjectNav, the distance is to the nearest of these.
    view_points: Sequence[Point] = ()
    scene_dataset: str = NO_SCENE_DATASET


class Report(NamedTuple):
    images: dict[str, np.ndarray]
    position: Point
    yaw: float
    collided: bool
    goal: Point | None
    measures: dict[str, float]
    #: The labels that the scene's annotated objects have, 0 among them. It is empty without a semantic sensor.
    scene_labels: frozenset[int] = frozenset()


class Failure(NamedTuple):
    cause: str


class Simulator:
    """`step` takes a `Begin` or an action, and gives a `Report` or a `Failure`. It is all one call so that every
    simulator can load its scene at the same time. Unpickling `simulator_class` registers it in this process."""

    observation_space = action_space = None

    def __init__(self, config: Any, gpu: int, noise: Noise, simulator_class: type, classes: Sequence[str]) -> None:
        self._config, self._gpu, self._noise, self._classes = config, gpu, noise, classes
        self._labels_of_instances = np.zeros(1, np.uint8)
        self._scene_labels: frozenset[int] = frozenset()
        self._env: Any = None
        self._goal: Point | None = None
        self._wheel_seeds = np.random.default_rng(0)

    def step(self, order: Begin | int) -> tuple[Report | Failure, float, bool, dict[str, Any]]:
        try:
            images = self._begin(order) if isinstance(order, Begin) else self._move(order)
            return self._report(images, moved=not isinstance(order, Begin) and order != 0), 0.0, False, {}
        except Exception:  # the other end of the pipe would see only that it has closed
            return Failure(traceback.format_exc()), 0.0, False, {}

    def close(self) -> None:
        if self._env is not None:
            self._env.close()

    def _begin(self, order: Begin) -> Any:
        if self._env is None:
            self._open(order)
        elif order.snap and self._env.current_episode.scene_id != order.scene_file:
            self._reset(order)  # to load the navigation mesh
        if order.snap:
            order = order._replace(start=self._snapped(order.start), goal=order.goal and self._snapped(order.goal))
        images, self._goal = self._reset(order), order.goal
        self._wheel_seeds = np.random.default_rng(order.seed)
        if "semantic" in images:
            categories = _categories_of_instances(self._env.sim.semantic_annotations())
            self._labels_of_instances = _labels_of_instances(categories, self._classes)
            self._scene_labels = frozenset(self._labels_of_instances[list(categories)].tolist())
        if self._noise.actuation:
            self._make_wheels_noisy()
        return images

    def _move(self, action: int) -> Any:
        # habitat-sim draws the noise of its wheels from NumPy's global stream, and then that of any sensor to which an
        # override has given a noise model. A new seed before each move keeps the two apart.
        np.random.seed(self._wheel_seeds.integers(2**32))
        return self._env.step(_ACTIONS[action])

    def _open(self, order: Begin) -> None:
        import habitat

        with habitat.config.read_write(self._config):
            self._config.simulator.habitat_sim_v0.gpu_device_id = self._gpu
        dataset = habitat.make_dataset("PointNav-v1")
        dataset.episodes = [_their_episode(order)]
        self._env = habitat.Env(self._config, dataset)

    def _reset(self, order: Begin) -> Any:
        import habitat

        # habitat-lab takes this from its first episode alone.
        with habitat.config.read_write(self._config):
            self._config.simulator.scene_dataset = order.scene_dataset
        self._env.current_episode = _their_episode(order)
        return self._env.reset()

    def _snapped(self, point: Point) -> Point:
        snapped = from_world(self._env.sim.pathfinder.snap_point(np.array(to_world(point), np.float32)))
        if np.isnan(snapped).any():
            raise ValueError(f"Habitat's navigation mesh has no place near {point}.")
        return snapped

    def _make_wheels_noisy(self) -> None:
        """habitat-lab 0.3 has no setting for this, though habitat-sim still has the controls."""
        import habitat_sim

        actions, simulator = self._env.sim.get_agent(0).agent_config.action_space, self._config.simulator
        for index, amount in ((1, simulator.forward_step_size), (2, simulator.turn_angle), (3, simulator.turn_angle)):
            actuation = habitat_sim.PyRobotNoisyActuationSpec(
                amount=amount,
                robot="LoCoBot",
                controller=self._noise.controller,
                noise_multiplier=self._noise.actuation,
            )
            actions[index] = habitat_sim.ActionSpec(f"pyrobot_noisy_{_ACTIONS[index]}", actuation)

    def _report(self, images: Any, moved: bool) -> Report:
        state = self._env.sim.get_agent_state()
        turn, collided = state.rotation, moved and bool(self._env.sim.previous_step_collided)
        yaw, measures = yaw_of((turn.x, turn.y, turn.z, turn.w)), dict(self._env.get_metrics())
        if "semantic" in images:
            images = {
                **images,
                "semantic": self._labels_of_instances.take(images["semantic"].astype(np.int64), mode="clip"),
            }
        return Report(dict(images), from_world(state.position), yaw, collided, self._goal, measures, self._scene_labels)


def _categories_of_instances(annotations: Any) -> dict[int, str]:
    """Return each annotated object's category, by the number that ends its id, which Habitat's semantic image holds."""
    objects = [] if annotations is None else annotations.objects
    return {int(item.id.split("_")[-1]): item.category.name() for item in objects if item and item.category}


def _labels_of_instances(categories: Mapping[int, str], classes: Sequence[str]) -> np.ndarray:
    """Return a table from the numbers in Habitat's semantic image to labels. The last entry is for any other number."""
    label_of = {category: label_of_category(category, classes) for category in set(categories.values())}
    labels = np.zeros(max(categories, default=0) + 2, np.uint8)
    for instance, category in categories.items():
        labels[instance] = label_of[category]
    return labels


def _their_episode(order: Begin) -> Any:
    from habitat.tasks.nav.nav import NavigationEpisode, NavigationGoal

    return NavigationEpisode(
        episode_id="0",
        scene_id=order.scene_file,
        scene_dataset_config=order.scene_dataset,
        start_position=to_world(order.start),
        start_rotation=rotation_of(order.yaw),
        goals=[NavigationGoal(position=to_world(goal)) for goal in (*order.view_points, order.goal) if goal],
    )
