"""The tasks that ENV.TASK can name, and what each of them needs.

This registry is below the builders, because the defaults of other keys depend on what the task needs.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

from yacs.config import CfgNode

from exploration.envs.capabilities import TaskNeeds
from exploration.envs.explore import Explore
from exploration.envs.objectives import Objective
from exploration.envs.tasks.object_targets import ObjectNavRules
from exploration.envs.tasks.objectnav import ObjectNav
from exploration.envs.tasks.pointnav import PointNav


def objectnav_rules(config: CfgNode) -> ObjectNavRules:
    """Return the rules of ObjectNav that the config sets. Pass them to `ObjectNav`, or to a subclass of your own."""
    section = config.OBJECTNAV
    return ObjectNavRules(
        classes=config.SEMANTIC.CLASSES,
        targets=section.TARGETS,
        success_m=section.SUCCESS_M,
        view_point_m=section.VIEW_POINT_M,
        least_start_m=section.LEAST_START_M,
        eye_height_m=config.METRICS.EYE_HEIGHT_M,
        success_reward=section.SUCCESS_REWARD,
        slack_reward=section.SLACK_REWARD,
        area_reward=section.AREA_REWARD,
        path_penalty=section.PATH_PENALTY,
    )


def _explore(config: CfgNode) -> Objective:
    return Explore()


def _pointnav(config: CfgNode) -> Objective:
    return PointNav(
        rows=config.ENV.NUM_ENVS,
        success_m=config.POINTNAV.SUCCESS_M,
        success_reward=config.POINTNAV.SUCCESS_REWARD,
        slack_reward=config.POINTNAV.SLACK_REWARD,
    )


def _objectnav(config: CfgNode) -> Objective:
    return ObjectNav(config.ENV.NUM_ENVS, objectnav_rules(config))


#: For each value of ENV.TASK, a function from the config to a new objective. It is also called just to read the
#: objective's `needs`, so it should be quick.
TASKS: dict[str, Callable[[CfgNode], Objective]] = {"explore": _explore, "pointnav": _pointnav, "objectnav": _objectnav}


def task_needs(config: CfgNode) -> TaskNeeds:
    """Return what the config's task needs.

    A task that declares nothing has the default needs. So has one that is not registered, because configs and results
    can be read without the module that defines their task.
    """
    if config.ENV.TASK not in TASKS:
        return TaskNeeds()
    objective = TASKS[config.ENV.TASK](config)
    return getattr(objective, "needs", TaskNeeds())


def task_needs_for(settings: Mapping[str, Any]) -> TaskNeeds:
    """Return what the task needs while its config is still being put together, given every key by its dotted name."""
    config = CfgNode()
    for name, value in settings.items():
        *sections, key = name.split(".")
        node = config
        for section in sections:
            node = node.setdefault(section, CfgNode())
        node[key] = value
    return task_needs(config)


def has_own_metrics(config: CfgNode) -> bool:
    """Return whether the config's task measures anything beyond the metrics that all tasks share."""
    objective = TASKS[config.ENV.TASK](config)
    return type(objective).by_step is not Objective.by_step


def is_shipped_task(config: CfgNode) -> bool:
    """Return whether the config's task is one of ours, of which it is known which keys enter the reward."""
    return TASKS.get(config.ENV.TASK) in (_explore, _pointnav, _objectnav)
