"""Building a learner, with its optimiser, for each part of the agent that has weights and is not frozen."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Callable

import numpy as np
import psutil
from torch import nn
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.flat import FlatAgent
from exploration.agents.gym import GymAgent
from exploration.agents.hierarchical import Agent
from exploration.builders.environments import batch_rows
from exploration.distributed.workers import Workers
from exploration.training.algorithms.loss_terms import AuxiliaryLoss
from exploration.training.algorithms.optimiser import AdamSettings, Optimiser, UpdateHardware
from exploration.training.algorithms.ppo import PpoSettings
from exploration.training.algorithms.schedules import DecaySchedule
from exploration.training.builders.rewards import build_reward
from exploration.training.learners.anticipation_task import AnticipationTask
from exploration.training.learners.completion_task import CompletionTask
from exploration.training.learners.flat_learner import FlatLearner
from exploration.training.learners.global_learner import GlobalLearner
from exploration.training.learners.interface import Learner, learner_name_for
from exploration.training.learners.layout_task import LayoutTask
from exploration.training.learners.local_learner import LocalLearner
from exploration.training.learners.mapper_learner import MapperLearner, ReplaySettings, SupervisedTask, replay_spec
from exploration.training.learners.policy_learner import UpdateSchedule
from exploration.training.learners.pose_task import PoseTask
from exploration.training.learners.teacher import Teacher
from mapper.errors import InputError
from policies.networks.actor_critic import ActorCritic
from policies.networks.distributions import ArraySpec


def steps_per_round(config: CfgNode, num_workers: int) -> int:
    """Return how many steps each environment takes in a round. TRAIN.BATCH_SIZE, if it is set, decides that."""
    batch_size = config.TRAIN.BATCH_SIZE
    if not batch_size:
        return config.TRAIN.ROUND_STEPS
    num_rows = num_workers * batch_rows(config)
    if batch_size % num_rows:
        raise InputError(
            f"TRAIN.BATCH_SIZE {batch_size} must be a multiple of the {num_rows} environments that "
            f"{num_workers} workers have in all (ENV.NUM_ENVS each, times ENV.NUM_AGENTS)."
        )
    return batch_size // num_rows


def build_learners(config: CfgNode, agent: Actor, workers: Workers, hardware: UpdateHardware) -> list[Learner]:
    """Return the agent's learners, in the order of its networks. All workers call this together.

    Raises:
        InputError: If there is nothing to learn, or if the learners' storage does not fit into the machine's memory.
    """
    learners = []
    for name, network in _networks_by_learner(agent).items():
        if name not in _LEARNER_BUILDERS:
            raise InputError(
                f"The agent has a network named {name}, which no learner trains. "
                f"There are learners for {', '.join(_LEARNER_BUILDERS)}."
            )
        section = config[name.upper()]
        if section.FROZEN:
            continue
        rng = np.random.default_rng([config.SEED, *name.encode()])  # The name gives each learner its own stream.
        optimiser = Optimiser(name, network, _adam_settings(section.ADAM), rng, workers, hardware)
        learners.append(_LEARNER_BUILDERS[name](config, agent, optimiser))
    if not learners:
        raise InputError(
            "This config has nothing to learn: no part has weights that are not frozen. Try `explore eval`."
        )

    num_local_workers = workers.count_on_this_host()
    if num_local_workers > 1:
        worker_bytes = sum(learner.storage_bytes for learner in learners)
        _check_storage_fits(f"Running {num_local_workers} workers here", num_local_workers * worker_bytes)
    return learners


def _networks_by_learner(agent: Actor) -> dict[str, nn.Module]:
    """Return what each learner would train: a network, or a `ModuleList` if it has several."""
    groups: dict[str, list[nn.Module]] = {}
    for part, network in agent.networks.items():
        groups.setdefault(learner_name_for(part), []).append(network)
    return {name: group[0] if len(group) == 1 else nn.ModuleList(group) for name, group in groups.items()}


def _build_mapper_learner(config: CfgNode, agent: Actor, optimiser: Optimiser) -> Learner:
    section = config.MAPPER
    mapper = agent.mapper
    assert mapper is not None
    tasks: list[SupervisedTask] = []
    if mapper.anticipator is not None and "mapper" in agent.networks:
        grow_m_by_labels = {"visible": 0.0, "grown": section.GROW_M, "full": None}
        grow_m = grow_m_by_labels[section.LABELS]
        task = AnticipationTask(mapper, mapper.anticipator, grow_m, section.OCCUPIED_WEIGHT, section.WALL_GROWTH_M)
        tasks.append(task)
    if mapper.completer is not None:
        tasks.append(CompletionTask(mapper.completer, optimiser.rng))
    if mapper.layout_predictor is not None:
        tasks.append(LayoutTask(mapper.layout_predictor, optimiser.rng))
    if mapper.tracker.estimator is not None:
        tasks.append(PoseTask(mapper.tracker.estimator))

    _check_storage_fits("MAPPER.REPLAY_SIZE", section.REPLAY_SIZE * _bytes_per_entry(replay_spec(tasks)))
    settings = ReplaySettings(
        capacity=section.REPLAY_SIZE,
        keep_every=section.REPLAY_EVERY,
        batch_size=section.BATCH_SIZE,
        num_batches=section.BATCHES,
    )
    return MapperLearner(tasks, optimiser, settings, section.PERIOD)


def _build_local_learner(config: CfgNode, agent: Agent, optimiser: Optimiser) -> Learner:
    section = config.LOCAL
    imitates = section.TRAINING == "imitation"
    return LocalLearner(
        agent,
        optimiser,
        settings=_ppo_settings(section.PPO, use_rewards=not imitates),
        schedule=_update_schedule(config, "LOCAL", optimiser),
        slack_penalty_m=section.SLACK_PENALTY,
        collision_penalty_m=section.COLLISION_PENALTY,
        teacher=Teacher(batch_rows(config), agent.planner.robot, agent.planner.waypoint_m) if imitates else None,
    )


def _build_global_learner(config: CfgNode, agent: Agent, optimiser: Optimiser) -> Learner:
    section = config.GLOBAL
    return GlobalLearner(
        agent,
        optimiser,
        settings=_ppo_settings(section.PPO),
        schedule=_update_schedule(config, "GLOBAL", optimiser),
        reward=build_reward(config, "GLOBAL.REWARD"),
        reward_scale=section.REWARD_SCALE,
    )


def _build_flat_learner(config: CfgNode, agent: FlatAgent | GymAgent, optimiser: Optimiser) -> Learner:
    section = config.FLAT
    return FlatLearner(
        agent,
        optimiser,
        settings=_ppo_settings(section.PPO),
        schedule=_update_schedule(config, "FLAT", optimiser),
        reward=build_reward(config, "FLAT.REWARD"),
        reward_scale=section.REWARD_SCALE,
        extra_terms=[_auxiliary_loss(section.AUX, agent)] if section.AUX.TASKS else [],
        hint_weight=section.HINT_WEIGHT,
        normalised_reward_limit=section.NORMALISED_LIMIT,
    )


_LEARNER_BUILDERS: dict[str, Callable[[CfgNode, Any, Optimiser], Learner]] = {
    "mapper": _build_mapper_learner,
    "local": _build_local_learner,
    "global": _build_global_learner,
    "flat": _build_flat_learner,
}


def _auxiliary_loss(section: CfgNode, agent: FlatAgent | GymAgent) -> AuxiliaryLoss:
    num_tasks = len(section.TASKS)
    weights = section.WEIGHTS
    if len(weights) == 1:
        weights = weights * num_tasks
    if len(weights) != num_tasks:
        raise InputError(f"FLAT.AUX.WEIGHTS has {len(weights)} numbers for {num_tasks} tasks. Give one, or one each.")
    return AuxiliaryLoss(
        agent.network, weights=weights, subsample_share=section.SUBSAMPLE, entropy_weight=section.ENTROPY_WEIGHT
    )


def _adam_settings(section: CfgNode) -> AdamSettings:
    first_beta, second_beta = section.BETAS
    return AdamSettings(
        learning_rate=section.LR,
        betas=(float(first_beta), float(second_beta)),  # torch refuses whole numbers.
        eps=section.EPS,
        max_gradient_norm=section.MAX_GRAD_NORM,
        decay=DecaySchedule(section.SCHEDULE, num_stages=section.STAGES, stage_factor=section.STAGE_FACTOR),
        weight_decay=section.WEIGHT_DECAY,
        target_kl=section.KL if section.SCHEDULE == "kl_adaptive" else 0.0,
        muon_lr_scale=section.get("MUON", 0.0),  # Not every learner's section has this key.
    )


def _ppo_settings(section: CfgNode, use_rewards: bool = True) -> PpoSettings:
    """Return the settings of a PPO section, whose keys are the fields of `PpoSettings` in capitals."""
    fields = {key.lower(): value for key, value in section.items()}
    return PpoSettings(**fields, use_rewards=use_rewards)


def _update_schedule(config: CfgNode, section_name: str, optimiser: Optimiser) -> UpdateSchedule:
    """Return a policy's schedule, after checking that the rollout storage for it fits into the machine's memory."""
    assert isinstance(optimiser.network, ActorCritic)
    schedule = UpdateSchedule(
        period=config[section_name].PERIOD,
        round_steps=steps_per_round(config, optimiser.workers.size),
        num_rows=batch_rows(config),
    )
    max_decisions = schedule.steps_between_updates * schedule.num_rows
    _check_storage_fits(f"{section_name}.PERIOD", max_decisions * _bytes_per_entry(optimiser.network.input_spec))
    return schedule


def _bytes_per_entry(spec: Mapping[str, ArraySpec]) -> int:
    return sum(int(np.prod(shape)) * np.dtype(dtype).itemsize for shape, dtype in spec.values())


def _check_storage_fits(cause: str, storage_bytes: int) -> None:
    """Raise an InputError that begins with `cause`, such as a config key, if a storage exceeds the machine's memory."""
    machine_bytes = psutil.virtual_memory().total
    if storage_bytes > machine_bytes:
        raise InputError(
            f"{cause} asks for a store of {storage_bytes / 1e9:,.1f} GB, and this machine has "
            f"{machine_bytes / 1e9:,.1f} GB of memory. Lower it."
        )
