"""Working out a run's length and its discounting from a Habitat config, for either kind of agent."""

from __future__ import annotations

from typing import Any

from exploration.config.habitat.reading import SettingsReader

#: Checkpoints are at most this many rounds apart, whatever the config says, because a run also resumes from them.
MAX_CHECKPOINT_PERIOD = 100


def total_steps(settings: SettingsReader, count_setting: str, steps_each: int) -> int:
    """Return the length of a run in environment steps.

    TOTAL_NUM_STEPS decides if it is set, unless the overrides give only the count. Habitat writes -1 for "not set".

    Args:
        settings: The Habitat config.
        count_setting: The setting that gives the length in other units: NUM_UPDATES or NUM_EPISODES.
        steps_each: The environment steps in one of those units.
    """
    only_count_overridden = count_setting in settings.overridden and "TOTAL_NUM_STEPS" not in settings.overridden
    if only_count_overridden and settings.get(count_setting, 1) >= 0:
        return settings.get(count_setting, 1) * steps_each
    steps = settings.get("TOTAL_NUM_STEPS", -1)
    return steps if steps >= 0 else settings.get(count_setting, 1) * steps_each


def discount_keys(settings: SettingsReader, section: str, steps_per_decision: int) -> dict[str, Any]:
    """Return PPO's discount and GAE's lambda, as far as the config states them, for the section FLAT or GLOBAL."""
    keys = {}
    if "RL.PPO.gamma" in settings:
        # Habitat discounts once per decision, and this project once per step.
        gamma_per_decision = max(settings.get("RL.PPO.gamma", 0.99), 0)
        keys[f"{section}.PPO.GAMMA"] = gamma_per_decision ** (1 / steps_per_decision)
    if "RL.PPO.tau" in settings or "RL.PPO.use_gae" in settings:
        uses_gae = settings.get("RL.PPO.use_gae", True)
        keys[f"{section}.PPO.GAE_LAMBDA"] = settings.get("RL.PPO.tau", 0.95) if uses_gae else 1
    return keys
