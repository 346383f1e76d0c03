"""Check the policies of a hierarchical agent, since they may be a user's."""

from __future__ import annotations

import numpy as np

from exploration.runtime.part_checks import check_has_attribute, check_shape, check_type
from policies.goals import GlobalPolicy, GlobalSituation, Goals
from policies.local import LocalPolicy

#: The fields of `Goals` that take one value, or one for each goal.
_PER_GOAL_FIELDS = ("max_steps", "min_steps", "look_yaws", "through_unknown", "nothing_left", "stop_within_m")


def check_policy_attributes(global_policy: GlobalPolicy, local_policy: LocalPolicy) -> None:
    """Raise an InputError if either policy lacks an attribute that the agent reads."""
    for policy in (global_policy, local_policy):
        advice = "Set it to the network to train and save, or add `network = None` if the policy has nothing to learn."
        check_has_attribute(policy, "network", advice)
    advice = "Set it to the names of the observations that the policy reads, or add `sensors = frozenset()`."
    check_has_attribute(local_policy, "sensors", advice)


def checked_goals(policy: GlobalPolicy, situation: GlobalSituation, rows: np.ndarray) -> Goals:
    """Return the result of `policy.choose`, which must have one goal for each of `rows`."""
    goals = policy.choose(situation, rows)
    check_type(policy, "choose", goals, Goals)
    check_shape(policy, "choose", "Goals.rows", goals.rows, rows.shape, "the `rows` that it was given")
    check_shape(policy, "choose", "Goals.points", goals.points, (len(rows), 2), "an (x, y) for each of `rows`")
    for field in _PER_GOAL_FIELDS:
        values = getattr(goals, field)
        if not isinstance(values, (int, float)) and np.ndim(values) > 0:
            check_shape(policy, "choose", f"Goals.{field}", values, rows.shape, "or a single value for all goals")
    return goals
