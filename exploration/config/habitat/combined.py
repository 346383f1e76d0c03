"""Working out the keys that depend on several settings of a Habitat config.

In this module and those that it calls, `settings` reads the Habitat config, and `known` holds a value for every key of
this project: the user's override, or else what the table gave it, or else its default.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from exploration.config.defaults import OBJECTNAV_BENCHMARK_ROBOT
from exploration.config.habitat.flat import flat_agent_keys
from exploration.config.habitat.hierarchy import hierarchical_agent_keys
from exploration.config.habitat.reading import SettingsReader
from exploration.config.habitat.sensors import IMAGE_SENSORS, noise_keys
from exploration.config.habitat.table import ANS, MAPPER, TASK
from exploration.config.tasks import task_needs_for
from exploration.envs.capabilities import TaskNeeds

#: The rough length of an episode that ends at a goal.
_STEPS_TO_A_GOAL = 100
#: The highest value that TRAIN.EPISODES_PER_SCENE may have.
_UNLIMITED_EPISODES = 1_000_000
_ITERATOR = "TASK_CONFIG.ENVIRONMENT.ITERATOR_OPTIONS."
_THRESHOLDS = (ANS + "thresh_obstacle", ANS + "thresh_explored", MAPPER + "thresh_explored")


def combined_keys(settings: SettingsReader, known: Mapping[str, Any], evaluating: bool, workers: int) -> dict[str, Any]:
    """Return the keys that depend on several settings, by dotted name. What is unsupported is noted in `settings`.

    Args:
        settings: The Habitat config.
        known: The value of every key so far.
        evaluating: Whether to use the evaluation's split of the dataset, instead of training's.
        workers: The number of training processes, by which a number of updates becomes a number of steps.
    """
    needs = task_needs_for(known)
    _check_task(settings, needs)
    _check_images_and_thresholds(settings)
    keys: dict[str, Any] = {"ENV.BACKEND": "habitat", "ENV.SCENES": [_scenes(settings, known, needs, evaluating)]}
    if needs.has_object_goal:
        # The robot is spelled out, or the benchmark's robot would replace the defaults that this config relies on.
        keys.update({name: known[name] for name in OBJECTNAV_BENCHMARK_ROBOT})
    if needs.has_goal and known["ENV.BACKEND"] == "habitat":
        keys["ROBOT.STAIRS"] = True  # Their goals may be on another floor.
    keys.update(noise_keys(settings))
    if known["MODE"] == "flat":
        agent_keys = flat_agent_keys(settings, known, workers)
    else:
        agent_keys = hierarchical_agent_keys(settings, known, needs)
    episode_steps = _STEPS_TO_A_GOAL if needs.has_goal else max(agent_keys["TRAIN.EPISODE_STEPS"], 1)
    return {**keys, **agent_keys, "TRAIN.EPISODES_PER_SCENE": _episodes_per_scene(settings, episode_steps)}


def _check_task(settings: SettingsReader, needs: TaskNeeds) -> None:
    """Note what the task needs and the config's lists lack. The table deals with what they have too much of."""
    needed_actions = ["MOVE_FORWARD", "TURN_LEFT", "TURN_RIGHT"]
    if needs.has_goal:
        needed_actions.append("STOP")
        distance_setting = TASK + "DISTANCE_TO_GOAL.DISTANCE_TO"
        distance_to = settings.get(distance_setting, "POINT")
        if distance_to != ("VIEW_POINTS" if needs.has_object_goal else "POINT"):
            settings.unsupported.append(f"{distance_setting} {distance_to} in this task")
    actions = settings.get(TASK + "POSSIBLE_ACTIONS", needed_actions)
    for action in needed_actions:
        if action not in actions:
            settings.unsupported.append(f"{TASK}POSSIBLE_ACTIONS without {action}")
    if needs.has_goal and not any("GOAL" in name for name in settings.get(TASK + "SENSORS", ["GOAL"])):
        settings.unsupported.append(f"{TASK}SENSORS without a goal")


def _check_images_and_thresholds(settings: SettingsReader) -> None:
    """Note an image other than RGB and depth, and thresholds that cannot all be the one MAPPER.THRESHOLD."""
    for name in settings.get("SENSORS", []):
        if name not in IMAGE_SENSORS:
            settings.unsupported.append(f"SENSORS {name}")
    stated = [name for name in _THRESHOLDS if name in settings]
    if len({settings.get(name, 0.6) for name in stated}) > 1:
        settings.unsupported.append(f"different values for {' and '.join(stated)}")


def _scenes(settings: SettingsReader, known: Mapping[str, Any], needs: TaskNeeds, evaluating: bool) -> str:
    """Return the entry of ENV.SCENES. On another backend, the config's dataset is used only if an override names it."""
    path_setting = "TASK_CONFIG.DATASET.DATA_PATH"
    if known["ENV.BACKEND"] != "habitat" and path_setting not in settings.overridden:
        generated = "generated:test" if evaluating else "generated:train"
        return f"{generated}_homes" if needs.has_object_goal else generated
    split = settings.get("EVAL.SPLIT" if evaluating else "TASK_CONFIG.DATASET.SPLIT", "")
    return settings.get(path_setting, "").replace("{split}", split)


def _episodes_per_scene(settings: SettingsReader, episode_steps: int) -> int:
    """Return the tighter of Habitat's two limits on a stay in one scene, in episodes. Only a positive limit applies."""
    episode_limit = settings.get(_ITERATOR + "MAX_SCENE_REPEAT_EPISODES", -1)
    step_limit = settings.get(_ITERATOR + "MAX_SCENE_REPEAT_STEPS", 10_000)
    limits = [episode_limit, math.ceil(step_limit / episode_steps)]
    return min((limit for limit in limits if limit > 0), default=_UNLIMITED_EPISODES)
