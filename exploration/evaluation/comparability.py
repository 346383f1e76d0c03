"""Checks that a comparison is fair: that the agents met the same episodes, under the same conditions.

In the lists of keys below, an entry stands for every config key that starts with it.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np

from exploration.config import config_differences
from exploration.evaluation.definitions import definition_change
from exploration.evaluation.files import Evaluation
from exploration.evaluation.pooling import AgentResults, StoredEpisode, TrainingEpisodes
from mapper.errors import InputError

logger = logging.getLogger(__name__)

#: The keys that decide what can be explored in a scene.
_SCENE_KEYS = (
    "ENV.RESOLUTION_M",
    "ENV.OUTDOORS",
    "ENV.FURNISH",
    "ENV.FURNITURE_SEED",
    "ROBOT.RADIUS_M",
    "ROBOT.STAIRS",
)
#: The keys that decide where in a scene an episode starts, and where its goal is.
_PLACEMENT_KEYS = (
    "ENV.TASK",
    "ENV.NUM_AGENTS",
    "TEAM.START",
    "OBJECTNAV.TARGETS",
    "OBJECTNAV.VIEW_POINT_M",
    "OBJECTNAV.LEAST_START_M",
)
#: The keys that say what the task is and what the robot senses. They must agree, unless `--allow` names them.
CONDITION_KEYS = (
    *_SCENE_KEYS,
    *_PLACEMENT_KEYS,
    "ENV.BACKEND",
    "ENV.NOISE",
    "ENV.RANGE_SENSOR",
    "ENV.PEOPLE",
    "ENV.DARK_SHARE",
    "ENV.GLASS_SHARE",
    "ENV.DECORATED_SHARE",
    "LIDAR.",
    "NOISE.",
    "ROBOT.",
    "CAMERA.",
    "METRICS.",
    "POINTNAV.",
    "OBJECTNAV.SUCCESS_M",
    "HABITAT.OVERRIDES",
    "GYM.ID",
    "GYM.ARGUMENTS",
)
#: The keys that do not describe the agent, so that the evaluations of one agent may differ in them.
_NON_AGENT_KEYS = (
    "SEED",
    "THREADS",
    "DEVICE",
    "ENV.",
    "HABITAT.",
    "WORKERS.",
    "COMPUTE.",
    "VALIDATION.",
    "EVAL.EPISODE",
    "EVAL.MAX_EPISODES",
    "EVAL.VIEWS",
    "FLAT.ENCODER_WEIGHTS",
    "TRAIN.INITIAL_WEIGHTS",
    "TRAIN.LOG_PERIOD",
    "TRAIN.CHECKPOINT_PERIOD",
    "TRAIN.CHECKPOINT_STEPS",
    "TRAIN.KEEP_CHECKPOINTS",
    "TRAIN.BEST_METRIC",
    "TRAIN.WANDB_PROJECT",
    "GYM.ARGUMENTS_EACH",
    "GYM.PROCESSES",
    "GYM.VIDEO_EVERY",
)
#: What must agree between two runs of an episode, each with the keys that it depends on.
_PLACE_FACTS = {
    "explorable_m2": _SCENE_KEYS,
    "start": _SCENE_KEYS + _PLACEMENT_KEYS,
    "goal": _SCENE_KEYS + _PLACEMENT_KEYS,
}
#: The keys that say how far an agent maps. They may differ, but the map's metrics depend on them heavily.
_MAP_RANGE_KEYS = ("MAPPER.METHOD", "MAPPER.RANGE_M", "MAPPER.EGO_SIZE_M")
_PLACE_TOLERANCE = 1e-3
_MAX_EPISODES_NAMED = 3


def check_comparable(agents: Sequence[AgentResults], allowed: Collection[str] = ()) -> None:
    """Refuse a comparison unless all agents have met the same episodes under the same conditions.

    Args:
        agents: the agents to compare. All are checked against the first.
        allowed: the config keys that are meant to differ.

    Raises:
        InputError: with the first difference that was found.
    """
    baseline = agents[0]
    for agent in agents:
        for evaluation in agent.evaluations:
            _check_conditions(baseline.evaluations[0], evaluation, allowed)
            _check_same_agent(agent.evaluations[0], evaluation, allowed)
        for training in agent.trainings:
            _check_same_episodes(baseline.trainings[0], training)
            # Another backend may move a start or a goal a little, to where its robot fits.
            if "ENV.BACKEND" not in allowed:
                for key, episode in baseline.trainings[0].items():
                    _check_same_place(key.name, episode, training[key])


def leave_out_redefined_metrics(agents: Sequence[AgentResults]) -> None:
    """Remove from each agent the metrics that measure something else than in the first evaluation, and log why."""
    baseline = agents[0]
    for agent in agents:
        metrics_by_reason = defaultdict(list)
        for metric in agent.metrics:
            if metric in baseline.metrics or metric in baseline.left_out:
                reason = _first_definition_change(metric, baseline.evaluations[0], agent.evaluations)
                if reason:
                    metrics_by_reason[reason].append(metric)
        for reason, metrics in metrics_by_reason.items():
            names = ", ".join(metrics)
            logger.warning("%s is not compared on %s, whose definition differs: %s.", agent.name, names, reason)
            agent.left_out += metrics
        agent.metrics = [metric for metric in agent.metrics if metric not in agent.left_out]


def _first_definition_change(metric: str, first: Evaluation, others: Sequence[Evaluation]) -> str | None:
    for other in others:
        change = definition_change(metric, first.config, other.config)
        if change:
            return change
    return None


def _differing_keys(first: Evaluation, other: Evaluation) -> dict[str, str]:
    """Return the phrase "KEY is A and B" for each config key in which two evaluations differ."""
    differences = config_differences(first.config, other.config)
    return {key: f"{key} is {first_value} and {other_value}" for key, (first_value, other_value) in differences.items()}


def _check_conditions(first: Evaluation, other: Evaluation, allowed: Collection[str]) -> None:
    both = f"{first.folder} and {other.folder}"
    phrases = _differing_keys(first, other)
    refused = [key for key in phrases if key.startswith(CONDITION_KEYS) and key not in allowed]
    if refused:
        listed = "; ".join(phrases[key] for key in refused)
        raise InputError(f"{both} differ in task or sensors: {listed}. If that is the point, add --allow {refused[0]}.")
    if first.summary["steps"] != other.summary["steps"]:
        raise InputError(f"{both} differ in --steps: {first.summary['steps']} and {other.summary['steps']}.")
    ranges = [phrases[key] for key in _MAP_RANGE_KEYS if key in phrases]
    if ranges:
        logger.warning("%s map to different ranges: %s.", both, "; ".join(ranges))


def _check_same_agent(first: Evaluation, other: Evaluation, allowed: Collection[str]) -> None:
    """Refuse to pool two evaluations whose agents have different settings."""
    for key, phrase in _differing_keys(first, other).items():
        if not key.startswith(_NON_AGENT_KEYS) and key not in allowed:
            raise InputError(
                f"{first.folder} and {other.folder} are not one agent: {phrase}. "
                f"To pool them all the same, add --allow {key}."
            )


def _check_same_episodes(first: TrainingEpisodes, other: TrainingEpisodes) -> None:
    if _seeds(first) != _seeds(other):
        raise InputError(
            f"{_folder_name(first)} and {_folder_name(other)} have different episodes: "
            f"their --seed is {_seeds(first)} and {_seeds(other)}."
        )
    _check_none_missing(first, other)
    _check_none_missing(other, first)


def _check_none_missing(wanted: TrainingEpisodes, present: TrainingEpisodes) -> None:
    missing = sorted(wanted.keys() - present.keys())
    if not missing:
        return
    names = [key.name for key in missing[:_MAX_EPISODES_NAMED]]
    if len(missing) > _MAX_EPISODES_NAMED:
        names.append("...")
    raise InputError(
        f"{_folder_name(wanted)} has {len(missing)} episodes that {_folder_name(present)} lacks: {', '.join(names)}. "
        "Give both the same --scenes and --episodes."
    )


def _check_same_place(name: str, first: StoredEpisode, other: StoredEpisode) -> None:
    """Refuse two episodes of one name if their explorable areas, starts or goals differ."""
    for fact, deciding_keys in _PLACE_FACTS.items():
        first_value = first.place[fact]
        other_value = other.place[fact]
        has_same_shape = np.shape(first_value) == np.shape(other_value)
        if has_same_shape and np.allclose(first_value, other_value, rtol=0, atol=_PLACE_TOLERANCE):
            continue
        finding = (
            f"Episode {name} differs between {first.evaluation.folder} and {other.evaluation.folder}: "
            f"its {fact} is {_as_text(first_value)} and {_as_text(other_value)}."
        )
        phrases = _differing_keys(first.evaluation, other.evaluation)
        causes = [key for key in phrases if key.startswith(deciding_keys)]
        if not causes:
            raise InputError(f"{finding} Has the scene changed?")
        raise InputError(
            f"{finding} That depends on the settings, and {'; '.join(phrases[key] for key in causes)}. "
            f"Different episodes cannot be paired, even with --allow. Evaluate both with the same {', '.join(causes)}."
        )


def _as_text(value: float | list[float]) -> str:
    if value == []:  # the goal of a task that has none
        return "none"
    return str(np.round(value, 3).tolist())


def _seeds(episodes: TrainingEpisodes) -> str:
    return ", ".join(str(seed) for seed in sorted({key.seed for key in episodes}))


def _folder_name(episodes: TrainingEpisodes) -> str:
    """Return the folder of the first evaluation that these episodes come from."""
    first_episode = next(iter(episodes.values()))
    return str(first_episode.evaluation.folder)
