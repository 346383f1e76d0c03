"""Those of our keys that follow from several of theirs."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from exploration.config.defaults import OBJECTNAV_BENCHMARK_ROBOT
from exploration.config.habitat.reading import Experiment
from exploration.config.habitat.table import ANS, MAPPER, SIMULATOR, TASK
from exploration.config.tasks import task_needs_for
from exploration.config.values import list_items, scalar
from exploration.envs.capabilities import TaskNeeds
from mapper.errors import InputError

_STEPS_TO_A_GOAL = 100  # a rough length of a PointNav episode, to turn steps in a scene into episodes
#: Of habitat-pointnav-aux: our name for each, and their defaults for its steps and its weight.
_AUXILIARY_TASKS = {
    **{f"CPCA{copy}": ("cpc", 2**index, 0.05) for index, copy in enumerate(["", "_A", "_B", "_C", "_D"])},
    "CPCA_Weighted": ("cpc_weighted", 0, 0.05),
    "InverseDynamicsTask": ("inverse_dynamics", 0, 0.01),
    "TemporalDistanceTask": ("temporal_distance", 0, 0.1),
}
_FUSIONS = {
    **dict.fromkeys(["BASELINE", "SINGLE_BELIEF"], "single"),
    **{"AVERAGE_BELIEF": "average", "FIXED_ATTENTION_BELIEF": "first"},
    **{"SOFTMAX_BELIEF": "gate", "ATTENTIVE_BELIEF": "attention"},
}


class Theirs:
    """Their settings, read by type. What we lack is gathered in `lacking`."""

    def __init__(self, experiment: Experiment) -> None:
        self._settings, self._source, self.overridden = experiment.settings, experiment.path, experiment.overridden
        self.read: set[str] = set()
        self.lacking: list[str] = []

    def __contains__(self, key: str) -> bool:
        return key in self._settings

    def get(self, key: str, default: Any) -> Any:
        """As the default's type."""
        typed = self._settings.get(key, default)
        self.read.add(key)
        try:
            return list_items(str, typed) if isinstance(default, list) else scalar(type(default), typed)
        except (ValueError, KeyError):
            raise InputError(f"{self._source}: {key} must be a value such as {default!r}, not {typed!r:.80}.") from None

    def pick(self, key: str, default: str, ours: Mapping[str, Any]) -> Any:
        if (name := self.get(key, default)) not in ours:
            self.lacking.append(f"{key} {name}")
        return ours.get(name, ours[default])


def combine(theirs: Theirs, ours: Mapping[str, Any], evaluating: bool, workers: int) -> dict[str, Any]:
    """`ours` holds a value for every key, with those that translate directly already in it."""
    _check_task(theirs, task_needs_for(ours))
    values = {
        "ENV.BACKEND": "habitat",
        "ENV.SCENES": [_scenes(theirs, ours, evaluating)],
        **_objectnav_robot(ours),
        **_noise(theirs),
        **(_flat(theirs, ours, workers) if ours["MODE"] == "flat" else _hierarchy(theirs, ours)),
    }
    repeat = "TASK_CONFIG.ENVIRONMENT.ITERATOR_OPTIONS.MAX_SCENE_REPEAT_"
    length = _STEPS_TO_A_GOAL if task_needs_for(ours).has_goal else max(values["TRAIN.EPISODE_STEPS"], 1)
    limits = [theirs.get(repeat + "EPISODES", -1), -(-theirs.get(repeat + "STEPS", 10_000) // length)]
    values["TRAIN.EPISODES_PER_SCENE"] = min((limit for limit in limits if limit > 0), default=1_000_000)
    return values


def _check_task(theirs: Theirs, needs: TaskNeeds) -> None:
    """The table refuses what their lists have too much of, and this what they lack."""
    navigates, distance = needs.has_goal, TASK + "DISTANCE_TO_GOAL.DISTANCE_TO"
    if navigates and theirs.get(distance, "POINT") != ("VIEW_POINTS" if needs.has_object_goal else "POINT"):
        theirs.lacking.append(f"{distance} {theirs.get(distance, 'POINT')} in this task")
    needed = ["MOVE_FORWARD", "TURN_LEFT", "TURN_RIGHT", *["STOP"] * navigates]
    actions = theirs.get(TASK + "POSSIBLE_ACTIONS", needed)
    theirs.lacking += [f"{TASK}POSSIBLE_ACTIONS without {action}" for action in needed if action not in actions]
    if navigates and not any("GOAL" in name for name in theirs.get(TASK + "SENSORS", ["GOAL"])):
        theirs.lacking.append(f"{TASK}SENSORS without a goal")
    images = theirs.get("SENSORS", [])
    theirs.lacking += [f"SENSORS {name}" for name in images if name not in ("RGB_SENSOR", "DEPTH_SENSOR")]
    thresholds = [
        key for key in (ANS + "thresh_obstacle", ANS + "thresh_explored", MAPPER + "thresh_explored") if key in theirs
    ]
    if len({theirs.get(key, 0.6) for key in thresholds}) > 1:
        theirs.lacking.append(f"different values for {' and '.join(thresholds)}")


def _objectnav_robot(ours: Mapping[str, Any]) -> dict[str, Any]:
    """Spell out the robot of an ObjectNav config, or the benchmark's would replace the defaults that it relies on."""
    if not task_needs_for(ours).has_object_goal:
        return {}
    return {name: ours[name] for name in OBJECTNAV_BENCHMARK_ROBOT}


def _scenes(theirs: Theirs, ours: Mapping[str, Any], evaluating: bool) -> str:
    """Without Habitat, their dataset is used only if the command line names it."""
    path = "TASK_CONFIG.DATASET.DATA_PATH"
    if ours["ENV.BACKEND"] != "habitat" and path not in theirs.overridden:
        return ("generated:test" if evaluating else "generated:train") + "_homes" * task_needs_for(ours).has_object_goal
    split = theirs.get("EVAL.SPLIT" if evaluating else "TASK_CONFIG.DATASET.SPLIT", "")
    return theirs.get(path, "").replace("{split}", split)


def _total_steps(theirs: Theirs, count: str, steps_each: int) -> int:
    """TOTAL_NUM_STEPS if it is set, unless the command line gives only the `count`."""
    recounted = count in theirs.overridden and "TOTAL_NUM_STEPS" not in theirs.overridden and theirs.get(count, 1) >= 0
    total = -1 if recounted else theirs.get("TOTAL_NUM_STEPS", -1)
    return total if total >= 0 else theirs.get(count, 1) * steps_each


def _camera(theirs: Theirs, sensors: list[str]) -> dict[str, Any]:
    def camera_of(sensor: str) -> dict[str, Any]:
        prefix = f"{SIMULATOR}{sensor.upper()}_SENSOR."
        position = theirs.get(prefix + "POSITION", [0, 1.25, 0])
        if len(position) != 3 or any(str(offset).strip("0.-") for offset in position[::2]):
            theirs.lacking.append(f"{prefix}POSITION other than above the robot's middle")
        sizes = {f"CAMERA.{name}": theirs.get(prefix + name, 1) for name in ("WIDTH", "HEIGHT")}
        height_m = position[1] if len(position) == 3 else 1.25
        return {**sizes, "CAMERA.HFOV_DEG": theirs.get(prefix + "HFOV", 90.0), "CAMERA.MOUNT_HEIGHT_M": str(height_m)}

    first, *others = map(camera_of, sensors or ["depth"])
    if any(other != first for other in others):
        theirs.lacking.append("an RGB_SENSOR and a DEPTH_SENSOR of different sizes, views or positions")
    return first


def _noise(theirs: Theirs) -> dict[str, Any]:
    slips = theirs.get(SIMULATOR + "ACTION_SPACE_CONFIG", "v0") == "pyrobotnoisy"
    drifts, rgb = "NOISY_POSE_SENSOR" in theirs.get(TASK + "SENSORS", []), SIMULATOR + "RGB_SENSOR.NOISE_MODEL"
    values: dict[str, Any] = {"ENV.NOISE": "locobot" if slips or drifts else "none"}
    if slips or drifts:
        values["NOISE.ACTUATION"] = slips * theirs.get(SIMULATOR + "NOISE_MODEL.NOISE_MULTIPLIER", 1.0)
        values["NOISE.ODOMETRY"] = float(drifts)
    values["NOISE.RGB"] = (theirs.get(rgb, "None") != "None") * theirs.get(f"{rgb}_KWARGS.intensity_constant", 0.2)
    return values


def _discounts(theirs: Theirs, section: str, steps_per_decision: int) -> dict[str, Any]:
    values = {}
    if "RL.PPO.gamma" in theirs:  # theirs is per decision
        values[f"{section}.PPO.GAMMA"] = max(theirs.get("RL.PPO.gamma", 0.99), 0) ** (1 / steps_per_decision)
    if "RL.PPO.tau" in theirs or "RL.PPO.use_gae" in theirs:
        values[f"{section}.PPO.GAE_LAMBDA"] = (
            theirs.get("RL.PPO.tau", 0.95) if theirs.get("RL.PPO.use_gae", True) else 1
        )
    return values


def _flat(theirs: Theirs, ours: Mapping[str, Any], workers: int) -> dict[str, Any]:
    names = [] if theirs.get("FORCE_BLIND_POLICY", False) else theirs.get("SENSORS", [])
    sensors = [name.split("_")[0].lower() for name in names if name in ("RGB_SENSOR", "DEPTH_SENSOR")]
    task_sensors = set(theirs.get(TASK + "SENSORS", []))
    if "POINTGOAL_SENSOR" in task_sensors and not any("GPS" in name or "POSE" in name for name in task_sensors):
        theirs.lacking.append(f"{TASK}SENSORS with a goal but no pose")
    steps, round_steps = theirs.get("TASK_CONFIG.ENVIRONMENT.MAX_EPISODE_STEPS", 1), ours["TRAIN.ROUND_STEPS"]
    per_update = round_steps * ours["ENV.NUM_ENVS"] * workers
    total = _total_steps(theirs, "NUM_UPDATES", per_update)
    checkpoints, period = theirs.get("NUM_CHECKPOINTS", 10), theirs.get("CHECKPOINT_INTERVAL", -1)
    values = {
        **_camera(theirs, sensors),
        **_discounts(theirs, "FLAT", 1),
        **_flat_network(theirs),
        **_auxiliary_tasks(theirs),
        "FLAT.SENSORS": sensors,
        "FLAT.IMAGE_SIZE": 0,
        "FLAT.PPO.CLIP_VALUES": True,
        "MAPPER.POSE": "odometry",
        "TRAIN.TOTAL_STEPS": total,
        "TRAIN.EPISODE_STEPS": steps,
        "EVAL.EPISODE_STEPS": steps,
        # At least every hundred rounds, since a run resumes from these too.
        "TRAIN.CHECKPOINT_PERIOD": period
        if period > 0
        else min(max(total // per_update // max(checkpoints, 1), 1), 100),
    }
    weights = theirs.get("RL.DDPPO.pretrained_weights", "")
    if theirs.get("RL.DDPPO.pretrained", False):
        values["TRAIN.INITIAL_WEIGHTS"] = [weights]
    elif theirs.get("RL.DDPPO.pretrained_encoder", False):
        values["FLAT.ENCODER_WEIGHTS"] = weights
    return values


def _flat_network(theirs: Theirs) -> dict[str, Any]:
    if theirs.get("RL.POLICY.name", "") == "PointNavBaselinePolicy":
        return {"FLAT.ENCODER": "simple_cnn"}
    return {
        "FLAT.ENCODER": theirs.pick("RL.DDPPO.backbone", "resnet18", {name: name for name in ("resnet18", "resnet50")}),
        "FLAT.RECURRENCE": theirs.pick("RL.DDPPO.rnn_type", "GRU", {"GRU": "gru", "LSTM": "lstm"}),
        "FLAT.LAYERS": theirs.get("RL.DDPPO.num_recurrent_layers", 1),
    }


def _auxiliary_tasks(theirs: Theirs) -> dict[str, Any]:
    fusion, names, weights, shares = theirs.pick("RL.PPO.policy", "BASELINE", _FUSIONS), [], [], []
    for task in theirs.get("RL.AUX_TASKS.tasks", []):
        if task not in _AUXILIARY_TASKS:
            theirs.lacking.append(f"RL.AUX_TASKS.tasks {task}")
            continue
        (name, steps, weight), section = _AUXILIARY_TASKS[task], f"RL.AUX_TASKS.{task}."
        names.append(f"{name}_{theirs.get(section + 'num_steps', steps)}" if steps else name)
        weights.append(theirs.get(section + "loss_factor", weight) * theirs.get("RL.PPO.aux_loss_coef", 1.0))
        shares.append(theirs.get(section + "subsample_rate", 0.2))
    entropy = theirs.get("RL.AUX_TASKS.entropy_coef", 0.0) if names else 0
    ours = {
        "TASKS": names,
        "WEIGHTS": weights,
        "SUBSAMPLE": max(shares, default=0),
        "FUSION": fusion,
        "ENTROPY_WEIGHT": entropy,
    }
    return {f"FLAT.AUX.{key}": value for key, value in ours.items()} if names else {}


def _hierarchy(theirs: Theirs, ours: Mapping[str, Any]) -> dict[str, Any]:
    anticipator, cell_m = ours["MAPPER.ANTICIPATOR"], ours["MAPPER.CELL_SIZE_M"]
    steps = theirs.get("T_MAX" if task_needs_for(ours).has_point_goal else "T_EXP", 1)
    steps = min(steps, theirs.get("TASK_CONFIG.ENVIRONMENT.MAX_EPISODE_STEPS", 1))
    truth = {"grown_occupancy": "grown", "full_occupancy": "full", "wall_occupancy": "full"}
    labels = {"ego_map_gt": "visible", "ego_map_gt_anticipated": "full"}
    if "GT_EGO_MAP_ANTICIPATED" in theirs.get(TASK + "SENSORS", []):
        labels["ego_map_gt_anticipated"] = theirs.pick(
            TASK + "GT_EGO_MAP_ANTICIPATED.GT_TYPE", "grown_occupancy", truth
        )
    drifts = "NOISY_POSE_SENSOR" in theirs.get(TASK + "SENSORS", [])
    values = {
        **_camera(theirs, ["depth", "rgb"] if "rgb" in anticipator else ["depth"]),
        **_discounts(theirs, "GLOBAL", ours["GLOBAL.GOAL_STEPS"]),
        "TRAIN.TOTAL_STEPS": _total_steps(theirs, "NUM_EPISODES", steps),
        "TRAIN.EPISODE_STEPS": steps,
        "EVAL.EPISODE_STEPS": steps,
        "MAPPER.EGO_SIZE_M": round(theirs.get(MAPPER + "map_size", 1) * cell_m, 6),
        "MAPPER.LABELS": theirs.pick(MAPPER + "label_id", "ego_map_gt_anticipated", labels),
        "MAPPER.POSE": "learned" if drifts and not theirs.get(MAPPER + "ignore_pose_estimator", False) else "odometry",
        "MAPPER.PERIOD": max(theirs.get(MAPPER + "num_mapper_steps", 100) // ours["TRAIN.ROUND_STEPS"], 1),
        "LOCAL.IMAGE": "rgb" if anticipator in ("rgb", "rgb_visible") else "depth",
    }
    if "RL.PPO.global_reward_scale" in theirs:  # theirs is per cell
        values["GLOBAL.REWARD_SCALE"] = theirs.get("RL.PPO.global_reward_scale", 1.0) / cell_m**2
    if "CHECKPOINT_INTERVAL" in theirs:  # in updates of the global policy
        values["TRAIN.CHECKPOINT_PERIOD"] = min(
            max(theirs.get("CHECKPOINT_INTERVAL", 1), 1) * ours["GLOBAL.PERIOD"], 100
        )
    return values
