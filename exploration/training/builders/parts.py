"""The parts of a run that can be built, and so checked, before its folder is touched."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.builders.episodes import build_scenes, scene_filter
from exploration.distributed.workers import Workers
from exploration.envs.datasets.episodes import TrainingEpisodes
from exploration.envs.datasets.scenes import SceneSource
from exploration.runtime.stopwatch import Stopwatch
from exploration.training.builders.agent import build_agent_and_learners
from exploration.training.builders.learners import steps_per_round
from exploration.training.curricula import Curriculum, find_curriculum
from exploration.training.learners.interface import Learner
from exploration.training.logs.log_file import buffering_records
from exploration.training.logs.wandb_log import import_wandb
from exploration.training.trainer import Clock
from exploration.training.validation import Validation


@dataclass(frozen=True)
class RunParts:
    """One worker's parts of a run.

    Attributes:
        config: The run's config.
        workers: The job's workers.
        agent: The agent that is trained.
        learners: One for each of the agent's parts that learns.
        scenes: This worker's share of the scenes.
        episodes: The source of this worker's episodes.
        curriculum: The function that changes the environments between rounds.
        validation: The validation, or None if the run has none.
        round_steps: How many steps each environment takes in a round.
        clock: How far the run has come.
        watch: Times the stages of a round.
        early_records: What was logged while the parts were built, for the log file that is opened later.
    """

    config: CfgNode
    workers: Workers
    agent: Actor
    learners: Sequence[Learner]
    scenes: Sequence[SceneSource]
    episodes: TrainingEpisodes
    curriculum: Curriculum
    validation: Validation | None
    round_steps: int
    clock: Clock
    watch: Stopwatch
    early_records: Sequence[logging.LogRecord]


def build_run_parts(config: CfgNode, workers: Workers) -> RunParts:
    """Return this worker's parts, as they are at step 0. All workers call this together."""
    # The quick checks come first.
    curriculum = find_curriculum(config.TRAIN.CURRICULUM)
    round_steps = steps_per_round(config, workers.size)
    if config.TRAIN.WANDB_PROJECT:
        import_wandb()

    with buffering_records() as early_records:
        agent, learners = build_agent_and_learners(config, workers)
        scenes = build_scenes(config, workers.rank, workers.size)
    is_suitable = scene_filter(config, len(scenes))
    return RunParts(
        config=config,
        workers=workers,
        agent=agent,
        learners=learners,
        scenes=scenes,
        episodes=TrainingEpisodes(scenes, config.SEED, config.TRAIN.EPISODES_PER_SCENE, workers.rank, is_suitable),
        curriculum=curriculum,
        validation=Validation(config, agent, workers) if config.VALIDATION.PERIOD else None,
        round_steps=round_steps,
        clock=Clock(config.TRAIN.TOTAL_STEPS),
        watch=Stopwatch(torch.profiler.record_function) if config.COMPUTE.PROFILE_ROUNDS else Stopwatch(),
        early_records=early_records,
    )
