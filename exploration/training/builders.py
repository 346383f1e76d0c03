"""Config to learners."""

from __future__ import annotations

import numpy as np
import psutil
from torch import nn
from yacs.config import CfgNode

from exploration.agent import Agent
from exploration.training.accuracy import AccuracyTracker
from exploration.training.learner import AdamSettings, Learner, Optimiser, spec_bytes
from exploration.training.mapper_learner import (
    Lesson,
    MapLesson,
    MapperLearner,
    PoseLesson,
    ReplaySettings,
    replay_spec,
)
from exploration.training.policy_learners import GlobalLearner, LocalLearner, Schedule
from exploration.training.ppo import PpoSettings
from exploration.training.teacher import Teacher
from mapper.errors import InputError
from policies.actor_critic import ActorCritic


def learner_of(network: str) -> str:
    """The learner, and the section of the config, that a network belongs to."""
    return "mapper" if network == "pose" else network


def build_learners(config: CfgNode, agent: Agent) -> list[Learner]:
    """One for each part that has weights and is not frozen."""
    builders = {"mapper": _mapper_learner, "local": _local_learner, "global": _global_learner}
    learners: list[Learner] = []
    for part in dict.fromkeys(map(learner_of, agent.networks)):
        section, taught = (
            config[part.upper()],
            [net for name, net in agent.networks.items() if learner_of(name) == part],
        )
        network = taught[0] if len(taught) == 1 else nn.ModuleList(taught)
        if not section.FROZEN:
            adam = AdamSettings(
                section.ADAM.LR, tuple(section.ADAM.BETAS), section.ADAM.EPS, section.ADAM.MAX_GRAD_NORM
            )
            rng = np.random.default_rng([config.SEED, *part.encode()])
            learners.append(builders[part](config, agent, Optimiser(part, network, adam, rng)))
    return learners


def _mapper_learner(config: CfgNode, agent: Agent, optimiser: Optimiser) -> Learner:
    section, mapper = config.MAPPER, agent.mapper
    lessons: list[Lesson] = []
    if mapper.anticipator is not None and "mapper" in agent.networks:
        grow_m = {"visible": 0.0, "grown": section.GROW_M, "full": None}[section.LABELS]
        lessons.append(MapLesson(mapper, mapper.anticipator, grow_m, section.OCCUPIED_WEIGHT))
    if mapper.tracker.estimator is not None:
        lessons.append(PoseLesson(mapper.tracker.estimator))
    _check_memory("MAPPER.REPLAY_SIZE", section.REPLAY_SIZE * spec_bytes(replay_spec(lessons)))
    settings = ReplaySettings(section.REPLAY_SIZE, section.REPLAY_EVERY, section.BATCH_SIZE, section.BATCHES)
    return MapperLearner(lessons, optimiser, settings, section.PERIOD)


def _local_learner(config: CfgNode, agent: Agent, optimiser: Optimiser) -> Learner:
    section, imitates = config.LOCAL, config.LOCAL.TRAINING == "imitation"
    teacher = Teacher(config.ENV.NUM_ENVS, agent.planner.robot, agent.planner.waypoint_m) if imitates else None
    settings, schedule = _ppo_settings(section.PPO, use_rewards=not imitates), _schedule(config, "LOCAL", optimiser)
    return LocalLearner(agent, optimiser, settings, schedule, section.SLACK_PENALTY, section.COLLISION_PENALTY, teacher)


def _global_learner(config: CfgNode, agent: Agent, optimiser: Optimiser) -> Learner:
    section = config.GLOBAL
    accuracy = AccuracyTracker(config.ENV.NUM_ENVS) if section.REWARD == "map_accuracy" else None
    settings, schedule = _ppo_settings(section.PPO, use_rewards=True), _schedule(config, "GLOBAL", optimiser)
    return GlobalLearner(agent, optimiser, settings, schedule, section.REWARD_SCALE, accuracy)


def _ppo_settings(ppo: CfgNode, use_rewards: bool) -> PpoSettings:
    weights = (ppo.ENTROPY_WEIGHT, ppo.VALUE_WEIGHT)
    return PpoSettings(ppo.GAMMA, ppo.GAE_LAMBDA, ppo.CLIP, ppo.EPOCHS, ppo.MINIBATCHES, *weights, use_rewards)


def _schedule(config: CfgNode, section: str, optimiser: Optimiser) -> Schedule:
    assert isinstance(optimiser.network, ActorCritic)
    schedule = Schedule(config[section].PERIOD, config.TRAIN.ROUND_STEPS, config.ENV.NUM_ENVS)
    decisions = schedule.period * schedule.round_steps * schedule.rows
    _check_memory(f"{section}.PERIOD", decisions * spec_bytes(optimiser.network.input_spec))
    return schedule


def _check_memory(key: str, store_bytes: int) -> None:
    machine_bytes = psutil.virtual_memory().total
    if store_bytes > machine_bytes:
        raise InputError(
            f"{key} asks for a store of {store_bytes / 1e9:,.1f} GB, and this machine has "
            f"{machine_bytes / 1e9:,.1f} GB of memory. Lower it."
        )
