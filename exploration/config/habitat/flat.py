"""Working out a flat agent's keys from a config of habitat-baselines or habitat-pointnav-aux."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from exploration.config.habitat.reading import SettingsReader
from exploration.config.habitat.sensors import IMAGE_SENSORS, camera_keys
from exploration.config.habitat.table import TASK
from exploration.config.habitat.training import MAX_CHECKPOINT_PERIOD, discount_keys, total_steps


class _AuxiliaryTask(NamedTuple):
    """This project's name for a task of habitat-pointnav-aux, and the defaults that the task has there."""

    name: str
    weight: float
    #: How far ahead the task predicts, which becomes part of its name. It is None if the task has no such setting.
    steps: int | None = None


_AUXILIARY_TASKS = {
    "CPCA": _AuxiliaryTask("cpc", weight=0.05, steps=1),
    "CPCA_A": _AuxiliaryTask("cpc", weight=0.05, steps=2),
    "CPCA_B": _AuxiliaryTask("cpc", weight=0.05, steps=4),
    "CPCA_C": _AuxiliaryTask("cpc", weight=0.05, steps=8),
    "CPCA_D": _AuxiliaryTask("cpc", weight=0.05, steps=16),
    "CPCA_Weighted": _AuxiliaryTask("cpc_weighted", weight=0.05),
    "InverseDynamicsTask": _AuxiliaryTask("inverse_dynamics", weight=0.01),
    "TemporalDistanceTask": _AuxiliaryTask("temporal_distance", weight=0.1),
}
#: FLAT.AUX.FUSION for each value of RL.PPO.policy.
_FUSIONS = {
    "BASELINE": "single",
    "SINGLE_BELIEF": "single",
    "AVERAGE_BELIEF": "average",
    "FIXED_ATTENTION_BELIEF": "first",
    "SOFTMAX_BELIEF": "gate",
    "ATTENTIVE_BELIEF": "attention",
}
_BACKBONES = {"resnet18": "resnet18", "resnet50": "resnet50"}
_RECURRENCES = {"GRU": "gru", "LSTM": "lstm"}


def flat_agent_keys(settings: SettingsReader, known: Mapping[str, Any], workers: int) -> dict[str, Any]:
    """Return the keys for a flat agent, its camera and its training. `combined_keys` describes the arguments."""
    is_blind = settings.get("FORCE_BLIND_POLICY", False)
    sensors = [] if is_blind else settings.get("SENSORS", [])
    images = [IMAGE_SENSORS[sensor] for sensor in sensors if sensor in IMAGE_SENSORS]
    _check_pose_is_known(settings)
    episode_steps = settings.get("TASK_CONFIG.ENVIRONMENT.MAX_EPISODE_STEPS", 1)
    steps_per_update = known["TRAIN.ROUND_STEPS"] * known["ENV.NUM_ENVS"] * workers
    steps = total_steps(settings, "NUM_UPDATES", steps_per_update)
    return {
        **camera_keys(settings, images),
        **discount_keys(settings, "FLAT", steps_per_decision=1),
        **_network_keys(settings),
        **_auxiliary_task_keys(settings),
        "FLAT.SENSORS": images,
        "FLAT.IMAGE_SIZE": 0,
        "FLAT.PPO.CLIP_VALUES": True,
        "MAPPER.POSE": "odometry",
        "TRAIN.TOTAL_STEPS": steps,
        "TRAIN.EPISODE_STEPS": episode_steps,
        "EVAL.EPISODE_STEPS": episode_steps,
        "TRAIN.CHECKPOINT_PERIOD": _checkpoint_period(settings, num_updates=steps // steps_per_update),
        **_pretrained_keys(settings),
    }


def _check_pose_is_known(settings: SettingsReader) -> None:
    """Note a task that gives a goal but no pose, since this project's flat policy always knows where it is."""
    task_sensors = settings.get(TASK + "SENSORS", [])
    has_pose = any("GPS" in name or "POSE" in name for name in task_sensors)
    if "POINTGOAL_SENSOR" in task_sensors and not has_pose:
        settings.unsupported.append(f"{TASK}SENSORS with a goal but no pose")


def _checkpoint_period(settings: SettingsReader, num_updates: int) -> int:
    """Return the rounds between checkpoints, from their interval if that is set, or else from their number."""
    num_checkpoints = max(settings.get("NUM_CHECKPOINTS", 10), 1)
    interval = settings.get("CHECKPOINT_INTERVAL", -1)
    if interval > 0:
        return interval
    return min(max(num_updates // num_checkpoints, 1), MAX_CHECKPOINT_PERIOD)


def _network_keys(settings: SettingsReader) -> dict[str, Any]:
    if settings.get("RL.POLICY.name", "") == "PointNavBaselinePolicy":
        return {"FLAT.ENCODER": "simple_cnn"}
    return {
        "FLAT.ENCODER": settings.look_up("RL.DDPPO.backbone", "resnet18", _BACKBONES),
        "FLAT.RECURRENCE": settings.look_up("RL.DDPPO.rnn_type", "GRU", _RECURRENCES),
        "FLAT.LAYERS": settings.get("RL.DDPPO.num_recurrent_layers", 1),
    }


def _pretrained_keys(settings: SettingsReader) -> dict[str, Any]:
    weights = settings.get("RL.DDPPO.pretrained_weights", "")
    if settings.get("RL.DDPPO.pretrained", False):
        return {"TRAIN.INITIAL_WEIGHTS": [weights]}
    if settings.get("RL.DDPPO.pretrained_encoder", False):
        return {"FLAT.ENCODER_WEIGHTS": weights}
    return {}


def _auxiliary_task_keys(settings: SettingsReader) -> dict[str, Any]:
    fusion = settings.look_up("RL.PPO.policy", "BASELINE", _FUSIONS)
    names = []
    weights = []
    subsample_rates = []
    for habitat_name in settings.get("RL.AUX_TASKS.tasks", []):
        if habitat_name not in _AUXILIARY_TASKS:
            settings.unsupported.append(f"RL.AUX_TASKS.tasks {habitat_name}")
            continue
        task = _AUXILIARY_TASKS[habitat_name]
        section = f"RL.AUX_TASKS.{habitat_name}."
        if task.steps is None:
            names.append(task.name)
        else:
            names.append(f"{task.name}_{settings.get(section + 'num_steps', task.steps)}")
        weights.append(settings.get(section + "loss_factor", task.weight) * settings.get("RL.PPO.aux_loss_coef", 1.0))
        subsample_rates.append(settings.get(section + "subsample_rate", 0.2))
    if not names:
        return {}
    return {
        "FLAT.AUX.TASKS": names,
        "FLAT.AUX.WEIGHTS": weights,
        "FLAT.AUX.SUBSAMPLE": max(subsample_rates),
        "FLAT.AUX.FUSION": fusion,
        "FLAT.AUX.ENTROPY_WEIGHT": settings.get("RL.AUX_TASKS.entropy_coef", 0.0),
    }
