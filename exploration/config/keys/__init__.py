"""Every config key, with its default, its meaning and the values that it may take.

To add a key, add it to the module for its section, and read it in a builder. The table of keys in the manual is
generated from these modules by `tools/maintenance/list_config_keys.py`.

The meanings share a few words. A *worker* is one training process. A *round* is the stretch of training in which every
environment takes `TRAIN.ROUND_STEPS` steps. A *decision* is one output of a policy: a goal for the global policy, and
an action for the local and the flat policy.
"""

from __future__ import annotations

from exploration.config.keys import environment, flat, general, hierarchy, mapping, robot, training
from exploration.config.keys.key import Key, Section

#: The keys by section, in the order in which a config is printed.
_ROOT: Section = {
    **general.TOP_LEVEL,
    "ENV": environment.ENV,
    "POINTNAV": environment.POINTNAV,
    "OBJECTNAV": environment.OBJECTNAV,
    "SEMANTIC": environment.SEMANTIC,
    "TEAM": environment.TEAM,
    "MESH": environment.MESH,
    "HABITAT": environment.HABITAT,
    "GYM": environment.GYM,
    "NOISE": robot.NOISE,
    "ROBOT": robot.ROBOT,
    "CAMERA": robot.CAMERA,
    "LIDAR": robot.LIDAR,
    "METRICS": robot.METRICS,
    "MAPPER": mapping.MAPPER,
    "PLANNER": hierarchy.PLANNER,
    "GLOBAL": hierarchy.GLOBAL,
    "LOOKAHEAD": hierarchy.LOOKAHEAD,
    "LOCAL": hierarchy.LOCAL,
    "FLAT": flat.FLAT,
    "TRAIN": training.TRAIN,
    "VALIDATION": training.VALIDATION,
    "WORKERS": training.WORKERS,
    "COMPUTE": training.COMPUTE,
    "EVAL": training.EVAL,
}


def _by_dotted_name(section: Section, prefix: str = "") -> dict[str, Key]:
    """Return the keys of a section and of all sections inside it, by their full names."""
    keys: dict[str, Key] = {}
    for name, entry in section.items():
        if isinstance(entry, Key):
            keys[prefix + name] = entry
        else:
            keys.update(_by_dotted_name(entry, f"{prefix}{name}."))
    return keys


#: Every key by its dotted name, such as "MAPPER.ADAM.LR". `plugin_keys.declare_keys` adds the user's.
KEYS = _by_dotted_name(_ROOT)
