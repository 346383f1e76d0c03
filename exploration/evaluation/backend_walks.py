"""Driving Habitat's robot to goals, and noting what it does and sees, for `backend_check.py` to compare."""

from __future__ import annotations

from collections import defaultdict
from contextlib import closing
from typing import NamedTuple

import numpy as np
from yacs.config import CfgNode

from exploration.builders.environments import BACKENDS, build_objective, build_robot
from exploration.config import with_overrides
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.habitat_files import is_built_from_grid
from exploration.envs.datasets.scenes import SceneSource
from exploration.envs.records import Backend
from exploration.sim.layout import Layout
from exploration.sim.motion.geodesic import DistanceField
from exploration.sim.motion.surface_geodesic import SurfaceField
from mapper.robot import FORWARD, LEFT, RIGHT, Robot

#: The only robot's row of the batch, and the list of it.
ROW = 0
ROWS = np.array([ROW])
#: A walk keeps the images of every so many steps.
IMAGE_PERIOD = 8

_FIXED_SETTINGS = ["ENV.NUM_ENVS", 1, "ENV.TASK", "pointnav", "ENV.NOISE", "none", "NOISE.ALWAYS_DEPTH", False]
#: This share of the actions is drawn at random, so that the robot also runs into things.
_RANDOM_SHARE = 0.25
_RANDOM_ACTIONS = (FORWARD, FORWARD, LEFT, RIGHT)
#: The robot steers for the best point on a circle round it. The circle is too small to reach through a wall.
_LOOK_AHEAD_M = 0.15
_BEARINGS = np.radians(np.arange(-180, 180, 15))
_ARRIVED_M = 0.5


class Walk(NamedTuple):
    """One episode in Habitat. Step 0 is the start, and positions are in the grid frame.

    Attributes:
        goal: The goal's (x, y, z).
        actions: [steps] the discrete action that follows each step but the last.
        poses: [steps + 1, (x, y, yaw)] the robot's poses.
        heights_m: [steps + 1] the z of the ground under it.
        camera_heights_m: [steps + 1] the camera's height above that.
        to_goal_m: [steps + 1] the geodesic distance to the goal on the navigation mesh.
        depth: [frame, row, column] the depth in metres at every `IMAGE_PERIOD`th step.
        rgb: [frame, row, column, 3] the colours at those steps. It is empty in a floor plan, whose paint is random.
        semantic: [frame, row, column] the labels at those steps. It is empty unless the scene is a mesh with classes.
    """

    goal: np.ndarray
    actions: np.ndarray
    poses: np.ndarray
    heights_m: np.ndarray
    camera_heights_m: np.ndarray
    to_goal_m: np.ndarray
    depth: np.ndarray
    rgb: np.ndarray
    semantic: np.ndarray


def walking_config(config: CfgNode) -> CfgNode:
    """Return the config in which walks are made and compared: one robot with a goal, and no noise."""
    return with_overrides(config, _FIXED_SETTINGS)


def distance_field(layout: Layout, goal: np.ndarray) -> DistanceField | SurfaceField:
    """Return the embedded simulator's distances to a goal (x, y, z) in the grid frame."""
    return DistanceField(layout, goal) if layout.region is None else SurfaceField(layout.region, goal)


def walk_in_habitat(config: CfgNode, scene: SceneSource, num_episodes: int, max_steps: int) -> list[Walk]:
    """Return the walks of a scene's first PointNav episodes, with every kind of image that can be compared."""
    config = walking_config(config)
    images = set()
    building = None if is_built_from_grid(scene) else scene.building()
    if building is not None:
        images = {"rgb", "semantic"} if building.class_names else {"rgb"}
    place = build_objective(config).place
    walks = []
    with closing(BACKENDS["habitat"](config, frozenset(images))) as habitat:
        for number in range(num_episodes):
            episode = Episode(scene, number, config.SEED)
            habitat.begin({ROW: episode}, place)
            walks.append(_walk(habitat, build_robot(config), episode.rng("walk"), max_steps))
    return walks


def _walk(habitat: Backend, robot: Robot, rng: np.random.Generator, max_steps: int) -> Walk:
    """Drive towards the goal of an episode that Habitat has begun, until the robot is there or the steps are spent."""
    goal = np.append(habitat.truth.goals[ROW], habitat.truth.goal_heights_m[ROW])
    field = distance_field(habitat.truth.layouts[ROW], goal)
    notes = defaultdict(list)
    for step in range(max_steps + 1):
        truth = habitat.truth
        observation = habitat.observe(ROWS)
        notes["poses"].append(truth.poses[ROW])
        notes["heights_m"].append(truth.heights_m[ROW])
        notes["camera_heights_m"].append(observation["camera_height_m"][ROW])
        notes["to_goal_m"].append(truth.to_goal_m[ROW])
        if step % IMAGE_PERIOD == 0:
            for name in observation.keys() & {"depth", "rgb", "semantic"}:
                notes[name].append(observation[name][ROW])
        if step == max_steps or truth.to_goal_m[ROW] < _ARRIVED_M:
            break
        if rng.random() < _RANDOM_SHARE:
            action = rng.choice(_RANDOM_ACTIONS)
        else:
            action = _towards_goal(field, truth.position(ROW), truth.poses[ROW, 2], robot)
        notes["actions"].append(action)
        habitat.move(np.array([action]), ROWS)
    return Walk(goal, *(np.array(notes[name]) for name in Walk._fields[1:]))


def _towards_goal(field: DistanceField | SurfaceField, position: np.ndarray, yaw: float, robot: Robot) -> int:
    """Return the action that takes a robot at a position (x, y, z) down a distance field."""
    headings = yaw + _BEARINGS
    offsets = _LOOK_AHEAD_M * np.column_stack([np.cos(headings), np.sin(headings), np.zeros(len(headings))])
    bearing = _BEARINGS[np.argmin([field.at(position + offset) for offset in offsets])]
    if abs(bearing) <= np.radians(robot.turn_deg) + np.diff(_BEARINGS)[0]:
        return FORWARD
    return LEFT if bearing > 0 else RIGHT
