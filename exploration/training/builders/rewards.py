"""Building the training reward that GLOBAL.REWARD or FLAT.REWARD names."""

from __future__ import annotations

from typing import Callable

from yacs.config import CfgNode

from exploration.builders.environments import backend_offers, batch_rows
from exploration.config.loader import value_of
from exploration.runtime.user_modules import unregistered_name_error
from exploration.training.rewards import MapAccuracyReward, TrainingReward
from mapper.errors import InputError

#: The choices for GLOBAL.REWARD and FLAT.REWARD. To add one, put in a function from the config to a new reward.
REWARDS: dict[str, Callable[[CfgNode], TrainingReward]] = {
    "task": lambda config: TrainingReward(),
    "map_accuracy": lambda config: MapAccuracyReward(batch_rows(config)),
}
_SHIPPED_REWARDS = frozenset(REWARDS)


def check_reward_names(config: CfgNode) -> None:
    """Raise an InputError if the config names a reward that is not registered, or names one for the other MODE."""
    for key in ("GLOBAL.REWARD", "FLAT.REWARD"):
        if value_of(config, key) not in REWARDS:
            raise unregistered_name_error(key, value_of(config, key), REWARDS)
    if config.MODE == "flat" and config.GLOBAL.REWARD not in _SHIPPED_REWARDS and config.FLAT.REWARD == "task":
        raise InputError(f"A flat agent has no global policy to reward. Set FLAT.REWARD {config.GLOBAL.REWARD}.")
    if config.MODE == "hierarchical" and config.FLAT.REWARD != "task" and config.GLOBAL.REWARD == "task":
        raise InputError(f"A hierarchical agent has no flat policy to reward. Set GLOBAL.REWARD {config.FLAT.REWARD}.")


def build_reward(config: CfgNode, key: str) -> TrainingReward:
    """Return the reward that the config's `key` names, which `check_reward_names` has accepted."""
    name = value_of(config, key)
    reward = REWARDS[name](config)
    if not isinstance(reward, TrainingReward):
        raise InputError(f"REWARDS[{name!r}] must return a TrainingReward, not {type(reward).__name__}.")
    if reward.needs_map and not backend_offers(config).has_scenes:
        raise InputError(f"{key} {name} needs a map, and a Gymnasium environment has none.")
    return reward
