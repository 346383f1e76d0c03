"""Evaluations against each other, episode by episode."""

from __future__ import annotations

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from exploration.config import config_differences
from exploration.evaluation.curves import Curve, Curves, sample_episodes
from exploration.evaluation.definitions import definition_change
from exploration.evaluation.files import Evaluation
from exploration.metrics.statistics import (
    bootstrap_interval,
    clip_to_metric_range,
    counted_at_budget,
    widen_to_wilson,
    widened_by_seeds,
)
from mapper.errors import InputError

logger = logging.getLogger(__name__)

#: Keys, and sections, that say what the task is and what the robot senses.
CONDITIONS = (
    "ENV.BACKEND",
    "ENV.TASK",
    *("ENV.NOISE", "ENV.RESOLUTION_M", "ENV.OUTDOORS"),
    *("ENV.NUM_AGENTS", "ENV.RANGE_SENSOR", "ENV.FURNISH", "ENV.FURNITURE_SEED", "LIDAR.", "TEAM.START"),
    *("OBJECTNAV.TARGETS", "OBJECTNAV.SUCCESS_M", "OBJECTNAV.VIEW_POINT_M", "OBJECTNAV.LEAST_START_M"),
    "NOISE.",
    "ROBOT.",
    "CAMERA.",
    "METRICS.",
    "POINTNAV.",
    "HABITAT.OVERRIDES",
    "GYM.ID",
    "GYM.ARGUMENTS",
)
LOWER_IS_BETTER = (
    *("steps_to_90", "steps_to_99", "collisions", "stalled", "distance_to_goal_m"),
    *("map_error_m2", "pose_error_m", "pose_error_deg", "overlap", "area_spread_m2"),
)
NEITHER_IS_BETTER = ("path_m", "steps")
_REACHED = {"steps_to_90": "reached_90", "steps_to_99": "reached_99"}
#: In which the evaluations of one agent may differ.
_NOT_THE_AGENT = (
    *("SEED", "THREADS", "DEVICE", "ENV.", "HABITAT.", "WORKERS.", "COMPUTE.", "VALIDATION."),
    *("EVAL.EPISODE", "EVAL.MAX_EPISODES", "EVAL.VIEWS", "TRAIN.INITIAL_WEIGHTS", "FLAT.ENCODER_WEIGHTS"),
    *("TRAIN.LOG_PERIOD", "TRAIN.CHECKPOINT_PERIOD", "TRAIN.KEEP_CHECKPOINTS", "TRAIN.BEST_METRIC"),
    *("TRAIN.CHECKPOINT_STEPS", "TRAIN.WANDB_PROJECT", "GYM.ARGUMENTS_EACH", "GYM.PROCESSES", "GYM.VIDEO_EVERY"),
)
_TIE = 1e-9
_SAME_PLACE = 1e-3

#: The `--seed` of an evaluation, and the name of an episode's folder.
_Key = tuple[int, str]


@dataclass(frozen=True)
class Estimate:
    """A mean and its 95% interval, whose ends are NaN for a single episode."""

    mean: float
    interval: tuple[float, float]


@dataclass(frozen=True)
class Difference(Estimate):
    """Scenes are counted only for a metric that has a better direction."""

    won: int | None
    lost: int | None


class Contender:
    """One agent. Its evaluations may differ in the episodes' seed, and in the training that gave the weights."""

    def __init__(self, name: str, evaluations: Sequence[Evaluation]) -> None:
        self.name, self.evaluations, self.budget = name, evaluations, evaluations[0].summary["steps"]
        by_training: dict[str, dict[_Key, tuple[Evaluation, int]]] = defaultdict(dict)
        for evaluation in evaluations:
            own, seed = by_training[evaluation.summary["weights"]], evaluation.config.SEED
            for index, episode in enumerate(evaluation.episodes):
                if (seed, episode) in own:
                    raise InputError(
                        f"{own[seed, episode][0].folder} and {evaluation.folder} cannot be pooled: both hold "
                        f"{episode}, with the same weights and --seed."
                    )
                own[seed, episode] = evaluation, index
        self.trainings = list(by_training.values())
        self.keys = sorted(self.trainings[0])
        self.scenes = [self.trainings[0][key][0].summary["places"][key[1]]["scene"] for key in self.keys]
        shared = [name for name in evaluations[0].values if all(name in one.values for one in evaluations)]
        self.metrics = [one for name in shared for one in (name, *([_REACHED[name]] if name in _REACHED else []))]
        #: Metrics that were measured, but by another definition than the one that they would be compared with.
        self.left_out: list[str] = []

    def values(self, metric: str) -> np.ndarray:
        """[training, episode]."""
        stored = next((name for name, share in _REACHED.items() if share == metric), metric)
        found = np.array([[own[key][0].values[stored][own[key][1]] for key in self.keys] for own in self.trainings])
        return counted_at_budget({metric: found}, self.budget)[metric] if stored == metric else 1.0 - np.isnan(found)

    def estimate(self, metric: str) -> Estimate:
        mean, (low, high) = self._mean_and_interval(metric, self.values(metric))
        return Estimate(float(mean), (float(low), float(high)))

    def curves(self) -> Curves:
        folders = [own[key][0].folder_of(key[1]) for own in self.trainings for key in self.keys]
        sampled = sample_episodes(folders, self.budget)
        return {
            key: Curve(x, *self._mean_and_interval(key[0], values.reshape(len(self.trainings), -1, len(x))))
            for key, (x, values) in sampled.items()
            if key[0] not in self.left_out
        }

    def _mean_and_interval(self, metric: str, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, over_scenes = values.mean(axis=(0, 1)), bootstrap_interval(values.mean(axis=0), self.scenes)
        over_scenes = widen_to_wilson(over_scenes, metric, mean, values.size)
        return mean, clip_to_metric_range(widened_by_seeds(mean, over_scenes, values.mean(axis=1)), metric, self.budget)


def differences(base: Contender, other: Contender) -> dict[str, Difference]:
    """`other` less `base`, for each metric that both have."""
    groups, found = np.unique(base.scenes, return_inverse=True)[1], {}
    for metric in (name for name in base.metrics if name in other.metrics):
        before, after = base.values(metric), other.values(metric)
        paired = after.mean(axis=0) - before.mean(axis=0)
        over_scenes = bootstrap_interval(paired, base.scenes)
        interval = widened_by_seeds(paired.mean(), over_scenes, before.mean(axis=1), after.mean(axis=1))
        low, high = clip_to_metric_range(interval, metric, base.budget, difference=True).tolist()
        gains = np.bincount(groups, -paired if metric in LOWER_IS_BETTER else paired)
        won, lost = (None, None) if metric in NEITHER_IS_BETTER else (int(sum(gains > _TIE)), int(sum(gains < -_TIE)))
        found[metric] = Difference(float(paired.mean()), (low, high), won, lost)
    return found


def check_comparable(contenders: Sequence[Contender], allowed: Collection[str] = ()) -> None:
    """All must have met the same episodes under the same conditions, but for the keys in `allowed`."""
    first, reference = contenders[0].evaluations[0], contenders[0].trainings[0]
    for contender in contenders:
        for evaluation in contender.evaluations:
            _check_conditions(first, evaluation, allowed)
            _check_same_agent(contender.evaluations[0], evaluation, allowed)
        for training in contender.trainings:
            _check_episodes(reference, training, exact_places="ENV.BACKEND" not in allowed)


def leave_out_redefined_metrics(contenders: Sequence[Contender]) -> None:
    """Take from each contender the metrics that do not measure what they do in the first evaluation, and say so."""
    first = contenders[0].evaluations[0]
    for contender in contenders:
        by_reason = defaultdict(list)
        for metric in contender.metrics:
            changes = (definition_change(metric, first.config, other.config) for other in contender.evaluations)
            reason = next(filter(None, changes), None)
            if reason and metric in contenders[0].metrics + contenders[0].left_out:
                by_reason[reason].append(metric)
        for reason, metrics in by_reason.items():
            logger.warning(
                "%s is not compared on %s, whose definition differs: %s.", contender.name, ", ".join(metrics), reason
            )
            contender.left_out += metrics
        contender.metrics = [metric for metric in contender.metrics if metric not in contender.left_out]


def _check_conditions(first: Evaluation, other: Evaluation, allowed: Collection[str]) -> None:
    changed, both = config_differences(first.config, other.config), f"{first.folder} and {other.folder}"
    if refused := [key for key in changed if key.startswith(CONDITIONS) and key not in allowed]:
        found = "; ".join(f"{key} is {changed[key][0]} and {changed[key][1]}" for key in refused)
        raise InputError(f"{both} differ in task or sensors: {found}. If that is the point, add --allow {refused[0]}.")
    if first.summary["steps"] != other.summary["steps"]:
        raise InputError(f"{both} differ in --steps: {first.summary['steps']} and {other.summary['steps']}.")
    if "MAPPER.EGO_SIZE_M" in changed:
        logger.warning(
            "%s map to different ranges: MAPPER.EGO_SIZE_M is %s and %s.", both, *changed["MAPPER.EGO_SIZE_M"]
        )


def _check_same_agent(first: Evaluation, other: Evaluation, allowed: Collection[str]) -> None:
    for key, (one, two) in config_differences(first.config, other.config).items():
        if not key.startswith(_NOT_THE_AGENT) and key not in allowed:
            raise InputError(
                f"{first.folder} and {other.folder} are not one agent: {key} is {one} and {two}. "
                f"To pool them all the same, add --allow {key}."
            )


def _check_episodes(
    first: Mapping[_Key, tuple[Evaluation, int]], other: Mapping[_Key, tuple[Evaluation, int]], exact_places: bool
) -> None:
    one, two = (next(iter(own.values()))[0].folder for own in (first, other))
    seeds = [", ".join(map(str, sorted({seed for seed, _ in own}))) for own in (first, other)]
    if seeds[0] != seeds[1]:
        raise InputError(f"{one} and {two} have different episodes: their --seed is {seeds[0]} and {seeds[1]}.")
    for has, lacks, names in ((one, two, first.keys() - other.keys()), (two, one, other.keys() - first.keys())):
        if names:
            listed = ", ".join(name for _, name in sorted(names)[:3]) + ", ..." * (len(names) > 3)
            raise InputError(
                f"{has} has {len(names)} episodes that {lacks} lacks: {listed}. "
                "Give both the same --scenes and --episodes."
            )
    for key in first if exact_places else ():
        ours, theirs = (own[key][0].summary["places"][key[1]] for own in (first, other))
        for fact in ("explorable_m2", "start", "goal"):
            if np.shape(ours[fact]) != np.shape(theirs[fact]) or not np.allclose(
                ours[fact], theirs[fact], 0, _SAME_PLACE
            ):
                shown = " and ".join(str(np.round(place[fact], 3).tolist()) for place in (ours, theirs))
                raise InputError(
                    f"Episode {key[1]} differs between {one} and {two}: its {fact} is {shown}. Has the scene changed?"
                )
