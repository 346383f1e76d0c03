"""Config to learners."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Callable

import numpy as np
import psutil
import torch
from torch import nn
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.flat import FlatAgent
from exploration.agents.gym import GymAgent
from exploration.agents.hierarchical import Agent
from exploration.builders.agents import build_agent, pick_device
from exploration.builders.environments import batch_rows
from exploration.config.tasks import has_own_metrics
from exploration.distributed.workers import Workers
from exploration.metrics.map_confusion import MapTracker
from exploration.training.algorithms.loss_terms import AuxiliaryLoss
from exploration.training.algorithms.optimiser import AdamSettings, Optimiser, UpdateHardware
from exploration.training.algorithms.ppo import PpoSettings
from exploration.training.algorithms.schedules import DecaySchedule
from exploration.training.compute import check_compiler, compile_convolutions
from exploration.training.learners.completion_task import CompletionTask
from exploration.training.learners.flat_learner import FlatLearner
from exploration.training.learners.global_learner import GlobalLearner
from exploration.training.learners.interface import Learner, spec_bytes
from exploration.training.learners.mapper_learner import (
    AnticipationTask,
    MapperLearner,
    PoseTask,
    ReplaySettings,
    SupervisedTask,
    replay_spec,
)
from exploration.training.learners.policy_learners import LocalLearner, Schedule
from exploration.training.learners.teacher import Teacher
from mapper.errors import InputError
from policies.networks.actor_critic import ActorCritic


def learner_of(network: str) -> str:
    """The learner, and the section of the config, that a network belongs to."""
    return "mapper" if network == "pose" else network


def round_steps(config: CfgNode, workers: int) -> int:
    """Of each environment."""
    steps, left = divmod(config.TRAIN.BATCH_SIZE, environments := workers * batch_rows(config))
    if left:
        raise InputError(
            f"TRAIN.BATCH_SIZE {config.TRAIN.BATCH_SIZE} must be a multiple of the {environments} environments that "
            f"{workers} workers have in all (ENV.NUM_ENVS each, times ENV.NUM_AGENTS)."
        )
    return steps or config.TRAIN.ROUND_STEPS


def build_trainee(config: CfgNode, workers: Workers) -> tuple[Actor, list[Learner]]:
    """An agent on this worker's device, and a learner for each part that has weights and is not frozen."""
    device, own_config = _device_of(config, workers.place.local_rank), config.clone()
    workers.use_device(device)
    own_config.defrost()
    own_config.DEVICE = "cpu" if config.COMPUTE.ACT_ON_CPU else str(device)
    agent = build_agent(own_config)
    if "learned" in config.MAPPER.POSE and "pose" not in agent.networks:
        raise InputError(f"MAPPER.POSE {config.MAPPER.POSE} has no errors to learn from. Set ENV.NOISE rough.")
    if isinstance(agent, FlatAgent) and agent.mapper and not (agent.mapper.networks or agent.mapper.tracker.scanner):
        agent.mapper = None  # it would neither learn nor correct, and nobody looks at training's maps
    _check_best_metric(config, agent)
    hardware = UpdateHardware(device if config.COMPUTE.ACT_ON_CPU else None, config.COMPUTE.MIXED_PRECISION)
    learners = _learners(config, agent, workers, hardware)
    if not learners:
        raise InputError(
            "This config has nothing to learn: no part has weights that are not frozen. Try `explore eval`."
        )
    if (sharing := workers.count_on_this_host()) > 1:
        _check_memory(f"Running {sharing} workers here", sharing * sum(one.storage_bytes for one in learners))
    if config.COMPUTE.COMPILE:
        check_compiler()
    for network in agent.networks.values() if config.COMPUTE.COMPILE else ():
        compile_convolutions(network)
    return agent, learners


def acting_in_training(agent: Actor, learners: Sequence[Learner]) -> Actor:
    """Return the agent that gathers the training steps. It shares its networks with `agent`.

    A local policy must learn from what its own actions do, so recovery does not take over from one that is learning.
    """
    if isinstance(agent, Agent) and any(isinstance(learner, LocalLearner) for learner in learners):
        return replace(agent, recovery=None)
    return agent


def _check_best_metric(config: CfgNode, agent: Actor) -> None:
    metric = config.TRAIN.BEST_METRIC
    if isinstance(agent, GymAgent):
        if metric not in ("return", "success"):
            raise InputError(f"TRAIN.BEST_METRIC {metric} is not measured in Gymnasium. Set it to return or success.")
    elif metric in ("success", "spl", "soft_spl") and not has_own_metrics(config):
        raise InputError(
            f"TRAIN.BEST_METRIC {metric} is not measured when ENV.TASK is {config.ENV.TASK}. Set it to return."
        )
    if metric == "map_accuracy_m2" and agent.mapper is None:
        raise InputError(f"TRAIN.BEST_METRIC {metric} needs a map, and a flat agent trains without one.")


def _device_of(config: CfgNode, local_rank: int) -> torch.device:
    device, count, gpus = pick_device(config.DEVICE), torch.cuda.device_count(), config.WORKERS.GPUS
    if gpus and (device.type != "cuda" or max(gpus) >= count):
        raise InputError(f"WORKERS.GPUS is {gpus}, but DEVICE is {device} and this machine has {count} GPUs.")
    if device.type != "cuda" or (device.index is not None and not gpus):
        return device
    gpus = gpus or range(count)
    return torch.device("cuda", gpus[local_rank % len(gpus)])


def _learners(config: CfgNode, agent: Actor, workers: Workers, hardware: UpdateHardware) -> list[Learner]:
    learners: list[Learner] = []
    for part in dict.fromkeys(map(learner_of, agent.networks)):
        section = config[part.upper()]
        if not section.FROZEN:
            taught = [net for name, net in agent.networks.items() if learner_of(name) == part]
            network = taught[0] if len(taught) == 1 else nn.ModuleList(taught)
            settings, rng = _adam_settings(section.ADAM), np.random.default_rng([config.SEED, *part.encode()])
            learners.append(_LEARNERS[part](config, agent, Optimiser(part, network, settings, rng, workers, hardware)))
    return learners


def _adam_settings(adam: CfgNode) -> AdamSettings:
    decay, kl = (
        DecaySchedule(adam.SCHEDULE, adam.STAGES, adam.STAGE_FACTOR),
        adam.KL if adam.SCHEDULE == "kl_adaptive" else 0,
    )
    limits = adam.EPS, adam.MAX_GRAD_NORM
    return AdamSettings(
        adam.LR,
        (float(adam.BETAS[0]), float(adam.BETAS[1])),
        *limits,
        decay,
        adam.WEIGHT_DECAY,
        kl,
        adam.get("MUON", 0),
    )


def _mapper_learner(config: CfgNode, agent: Actor, optimiser: Optimiser) -> Learner:
    section, mapper = config.MAPPER, agent.mapper
    assert mapper is not None
    lessons: list[SupervisedTask] = []
    if mapper.anticipator is not None and "mapper" in agent.networks:
        grow_m = {"visible": 0.0, "grown": section.GROW_M, "full": None}[section.LABELS]
        lessons.append(AnticipationTask(mapper, mapper.anticipator, grow_m, section.OCCUPIED_WEIGHT))
    if mapper.completer is not None:
        lessons.append(CompletionTask(mapper.completer, optimiser.rng))
    if mapper.tracker.estimator is not None:
        lessons.append(PoseTask(mapper.tracker.estimator))
    _check_memory("MAPPER.REPLAY_SIZE", section.REPLAY_SIZE * spec_bytes(replay_spec(lessons)))
    settings = ReplaySettings(section.REPLAY_SIZE, section.REPLAY_EVERY, section.BATCH_SIZE, section.BATCHES)
    return MapperLearner(lessons, optimiser, settings, section.PERIOD)


def _local_learner(config: CfgNode, agent: Agent, optimiser: Optimiser) -> Learner:
    section, imitates = config.LOCAL, config.LOCAL.TRAINING == "imitation"
    teacher = Teacher(batch_rows(config), agent.planner.robot, agent.planner.waypoint_m) if imitates else None
    settings, schedule = _ppo_settings(section.PPO, use_rewards=not imitates), _schedule(config, "LOCAL", optimiser)
    return LocalLearner(agent, optimiser, settings, schedule, section.SLACK_PENALTY, section.COLLISION_PENALTY, teacher)


def _global_learner(config: CfgNode, agent: Agent, optimiser: Optimiser) -> Learner:
    section = config.GLOBAL
    accuracy = MapTracker(batch_rows(config)) if section.REWARD == "map_accuracy" else None
    settings, schedule = _ppo_settings(section.PPO, use_rewards=True), _schedule(config, "GLOBAL", optimiser)
    return GlobalLearner(agent, optimiser, settings, schedule, section.REWARD_SCALE, accuracy)


def _flat_learner(config: CfgNode, agent: FlatAgent | GymAgent, optimiser: Optimiser) -> Learner:
    settings, schedule = _ppo_settings(config.FLAT.PPO, use_rewards=True), _schedule(config, "FLAT", optimiser)
    section, tasks, weights = config.FLAT, config.FLAT.AUX.TASKS, config.FLAT.AUX.WEIGHTS
    if tasks and len(weights) not in (1, len(tasks)):
        raise InputError(f"FLAT.AUX.WEIGHTS has {len(weights)} numbers for {len(tasks)} tasks. Give one, or one each.")
    each = weights * len(tasks) if len(weights) == 1 else weights
    terms = [AuxiliaryLoss(agent.network, each, section.AUX.SUBSAMPLE, section.AUX.ENTROPY_WEIGHT)] if tasks else []
    options = (section.REWARD_SCALE, terms, section.HINT_WEIGHT, section.NORMALISED_LIMIT)
    return FlatLearner(agent, optimiser, settings, schedule, *options)


_LEARNERS: dict[str, Callable[[CfgNode, Any, Optimiser], Learner]] = {
    "mapper": _mapper_learner,
    "local": _local_learner,
    "global": _global_learner,
    "flat": _flat_learner,
}


def _ppo_settings(ppo: CfgNode, use_rewards: bool) -> PpoSettings:
    return PpoSettings(**{name.lower(): value for name, value in ppo.items()}, use_rewards=use_rewards)


def _schedule(config: CfgNode, section: str, optimiser: Optimiser) -> Schedule:
    assert isinstance(optimiser.network, ActorCritic)
    schedule = Schedule(config[section].PERIOD, round_steps(config, optimiser.workers.size), batch_rows(config))
    decisions = schedule.period * schedule.round_steps * schedule.rows
    _check_memory(f"{section}.PERIOD", decisions * spec_bytes(optimiser.network.input_spec))
    return schedule


def _check_memory(key: str, storage_bytes: int) -> None:
    machine_bytes = psutil.virtual_memory().total
    if storage_bytes > machine_bytes:
        raise InputError(
            f"{key} asks for a store of {storage_bytes / 1e9:,.1f} GB, and this machine has "
            f"{machine_bytes / 1e9:,.1f} GB of memory. Lower it."
        )
