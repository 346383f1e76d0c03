"""The Gymnasium ids of our own tasks."""

from __future__ import annotations

import gymnasium

#: The value of ENV.TASK that each id runs.
_TASK_OF_ID = {
    "exploration/Explore-v0": "explore",
    "exploration/PointNav-v0": "pointnav",
    "exploration/ObjectNav-v0": "objectnav",
}


def register_our_tasks() -> None:
    """Add our tasks to Gymnasium's registry, unless they are in it. Gymnasium imports their class when it makes one."""
    for env_id, task in _TASK_OF_ID.items():
        if env_id not in gymnasium.registry:
            gymnasium.register(env_id, "exploration.gym:TaskEnv", kwargs={"task": task})
