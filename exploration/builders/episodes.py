"""Find the scenes that a config names, and plan the episodes of an evaluation."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Callable

from yacs.config import CfgNode

from exploration.builders.environments import BACKENDS, backend_offers, build_objective, check_backend_installed
from exploration.builders.gym import gym_episode_origin
from exploration.config import with_overrides
from exploration.config.tasks import objectnav_rules, task_needs
from exploration.envs.capabilities import GoalKind, TaskNeeds
from exploration.envs.datasets.episode_files import ListedEpisode
from exploration.envs.datasets.episodes import Episode, evaluation_episodes
from exploration.envs.datasets.layouts import checked_scenes
from exploration.envs.datasets.scene_datasets import overridden_scene_dataset
from exploration.envs.datasets.scenes import SceneSource, find_scenes
from exploration.envs.habitat.reachability import plan_reachable_episodes
from exploration.envs.objective_checks import checked_start
from exploration.envs.tasks.object_targets import HasTarget
from exploration.sim.meshes.building import MeshOptions
from mapper.errors import InputError
from mapper.io.ros_map import is_image

logger = logging.getLogger(__name__)

#: The shipped task to suggest for an episode file, by the kind of goal that the file has.
_SUGGESTED_TASK = {GoalKind.NONE: "explore", GoalKind.POINT: "pointnav", GoalKind.OBJECT: "objectnav"}


def build_mesh_options(config: CfgNode) -> MeshOptions:
    """Return how a mesh is to be read, and what the robot can get over and under in it."""
    section = config.MESH
    return MeshOptions(
        section.UP, section.UNIT_M, section.FLOOR, section.STEP_M, config.ROBOT.HEIGHT_M, config.ROBOT.STAIRS
    )


def named_scenes(config: CfgNode, specs: Sequence[str], rank: int = 0, workers: int = 1) -> list[SceneSource]:
    """Return one worker's share of some scenes, without loading them.

    Args:
        config: Says how scenes are to be read and furnished.
        specs: Files, folders, episode files and generated sets, as in ENV.SCENES.
        rank: The index of this worker.
        workers: The number of workers among which the scenes are divided.
    """
    section = config.ENV
    scenes = find_scenes(
        specs,
        mesh=build_mesh_options(config),
        scenes_dir=section.SCENES_DIR,
        bare_images=section.RESOLUTION_M > 0,
        scene_dataset=overridden_scene_dataset(config.HABITAT.OVERRIDES),
        rank=rank,
        workers=workers,
    )
    # Of several workers, one may well have no image in its share.
    if section.RESOLUTION_M and workers == 1 and not any(is_image(scene.path) or scene.generated for scene in scenes):
        logger.warning("The resolution is for bare images, and no scene is one. A map keeps its own.")
    furniture_seed = section.FURNITURE_SEED if section.FURNISH else None
    resolution_m = section.RESOLUTION_M or None
    return [
        replace(scene, furniture_seed=furniture_seed, resolution_m=resolution_m, outdoors=section.OUTDOORS)
        for scene in scenes
    ]


def build_scenes(config: CfgNode, rank: int = 0, workers: int = 1) -> list[SceneSource]:
    """Return the share of ENV.SCENES of worker `rank` out of `workers`, checked to suit the robot and the task."""
    offers = backend_offers(config)
    if not offers.has_scenes:
        return [gym_episode_origin(config)]
    check_backend_installed(config)
    needs = task_needs(config)

    trusted = []
    to_check = []
    for scene in named_scenes(config, config.ENV.SCENES, rank, workers):
        for listed in scene.listed:
            _check_goal_suits_task(config, needs, scene, listed)
        # Listed episodes suit a navigation mesh, stairs and all, and a dataset's scans would take long to read here.
        if offers.navigation_mesh and scene.listed:
            trusted.append(scene)
        else:
            to_check.append(scene)
    return trusted + checked_scenes(to_check, config.ROBOT.RADIUS_M, needs.has_goal, config.ENV.SKIP_UNREACHABLE)


def scene_filter(config: CfgNode, num_scenes: int) -> Callable[[SceneSource], bool]:
    """Return a function that tells whether the task can take place in a scene.

    Only a task with an object goal rejects scenes, namely those without a target within reach. The returned function
    raises an InputError once it has rejected so many scenes that none seems to have a target.

    Args:
        config: Names the task and its targets.
        num_scenes: How many scenes there are to choose from, so that the function knows when it has tried them all.
    """
    if backend_offers(config).has_scenes and task_needs(config).has_object_goal:
        return HasTarget(objectnav_rules(config), config.ROBOT.RADIUS_M, num_scenes)
    return lambda scene: True


def plan_episodes(config: CfgNode) -> list[Episode]:
    """Return the episodes of an evaluation. Those that cannot be done are refused, or left out, before any is run."""
    scenes = build_scenes(config)
    suits_task = scene_filter(config, len(scenes))
    scenes = [scene for scene in scenes if suits_task(scene)]
    plan = partial(evaluation_episodes, per_scene=config.EVAL.EPISODES, seed=config.SEED, most=config.EVAL.MAX_EPISODES)
    if not (backend_offers(config).navigation_mesh and task_needs(config).has_goal):
        return plan(scenes)

    # Only the navigation mesh can tell which goals are within reach, so one simulator is started to try them. It has
    # only a depth sensor, and Habitat would refuse an override of another. Sensors have no bearing on a path.
    overrides = [override for override in config.HABITAT.OVERRIDES if ".sim_sensors." not in override]
    trial_config = with_overrides(config, ["ENV.NUM_ENVS", 1, "HABITAT.OVERRIDES", overrides])
    with closing(BACKENDS[config.ENV.BACKEND](trial_config, frozenset())) as backend:
        place = partial(checked_start, build_objective(trial_config))
        return plan_reachable_episodes(scenes, plan, backend, place, config.ENV.SKIP_UNREACHABLE)


def _check_goal_suits_task(config: CfgNode, needs: TaskNeeds, scene: SceneSource, listed: ListedEpisode) -> None:
    """Raise an InputError if an episode from a file lacks the kind of goal that the task needs."""
    listed_goal = _goal_kind(listed)
    if needs.has_goal and listed_goal is not needs.goal:
        lacking = "goal position" if needs.has_point_goal else "object with view points"
        raise InputError(
            f"The episodes listed for {scene.path} have no {lacking}. Set ENV.TASK {_SUGGESTED_TASK[listed_goal]}."
        )
    if needs.has_object_goal and listed.target not in config.SEMANTIC.CLASSES:
        raise InputError(f"Episode {listed.id} of {scene.path} asks for a {listed.target}. Add it to SEMANTIC.CLASSES.")


def _goal_kind(listed: ListedEpisode) -> GoalKind:
    if listed.view_points:
        return GoalKind.OBJECT
    return GoalKind.POINT if listed.goal else GoalKind.NONE
