"""A run, put together: its workers, its agent and learners, its folder and its environments."""

from __future__ import annotations

import logging
import socket
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Callable

import numpy as np
import torch
from tabulate import tabulate
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.builders.environments import build_environments, training_steps
from exploration.builders.episodes import build_scenes, scene_filter
from exploration.config import config_differences, with_overrides
from exploration.distributed.launcher import WorkerLost
from exploration.distributed.placement import Placement, scontrol, slurm_job
from exploration.distributed.signals import Interrupted, StopRequest, handling_signals, signal_watchdog
from exploration.distributed.workers import Workers, join
from exploration.envs.background import InBackground
from exploration.envs.datasets.episodes import TrainingEpisodes
from exploration.envs.records import Environments
from exploration.rollout.loop import Rollout
from exploration.runtime.locks import locked
from exploration.runtime.machine import keep_freed_memory, limit_threads, usable_cores
from exploration.runtime.stopwatch import Stopwatch
from exploration.training.builders import acting_in_training, build_trainee, learner_of, round_steps
from exploration.training.checkpointing.resuming import values_to_keep
from exploration.training.checkpointing.saving import Saver
from exploration.training.collector import Collector
from exploration.training.compute import torch_switches
from exploration.training.curricula import CURRICULA, Course
from exploration.training.learners.interface import Learner
from exploration.training.logs.log_file import buffering_records, logging_to
from exploration.training.logs.profiler import RoundProfiler
from exploration.training.logs.training_log import DrawEpisode, TrainingLog
from exploration.training.logs.wandb_log import WandbLog, import_wandb
from exploration.training.trainer import Clock, Hook, Trainer
from exploration.training.validation import Validation
from mapper.errors import InputError, did_you_mean
from mapper.teams import rows_of

logger = logging.getLogger(__name__)


def train(
    config: CfgNode,
    run: Path,
    place: Placement | None = None,
    given: frozenset[str] = frozenset(),
    draw_episode: DrawEpisode | None = None,
) -> None:
    """Train into the folder `run`, from its checkpoint if it has one. After a signal, raises `Interrupted`.

    `given` names the keys that the user has set, as opposed to defaults.
    """
    place, stop = place or Placement(), StopRequest()

    def requeue(interruption: Interrupted) -> None:
        if interruption.requeues and place.rank == 0:
            scontrol("requeue", slurm_job())

    with handling_signals(stop.receive), signal_watchdog(stop, requeue):
        try:
            timeout_s = config.WORKERS.TIMEOUT_S
            with (
                join(place, stop, timeout_s) as workers,
                open_run(config, run, workers, given, draw_episode) as trainer,
            ):
                trainer.train()
        except (Interrupted, WorkerLost):
            if not stop.signal_number:
                raise
            requeue(interruption := Interrupted(stop.signal_number))
            raise interruption from None
    for learner in trainer.learners:
        if trainer.clock.rounds and not learner.optimiser.steps:
            logger.warning("The run was shorter than %s.PERIOD, so that part has not learned.", learner.name.upper())
    logger.info("%s has been trained for %s steps.", run, f"{trainer.clock.steps:,}")


@contextmanager
def open_run(
    config: CfgNode,
    run: Path,
    workers: Workers | None = None,
    given: frozenset[str] = frozenset(),
    draw_episode: DrawEpisode | None = None,
) -> Iterator[Trainer]:
    """A trainer at the point where `run` stands. Nothing is written until all input has been checked."""
    workers, settings = workers or Workers(), config.TRAIN
    _check_same_config(config, workers)
    kept = workers.broadcast(values_to_keep(config, run, given) if workers.is_leader else {})
    config = with_overrides(config, [word for pair in kept.items() for word in pair])
    curriculum, steps_each = _curriculum(settings.CURRICULUM), round_steps(config, workers.size)
    if settings.WANDB_PROJECT:
        import_wandb()
    cores = socket.gethostname(), usable_cores()
    limit_threads(config.THREADS, workers.all_gather(cores).count(cores))
    keep_freed_memory()
    with buffering_records() as said_early:
        agent, learners = build_trainee(config, workers)
        scenes = build_scenes(config, workers.rank, workers.size)
    suits = scene_filter(config, len(scenes))
    episodes = TrainingEpisodes(scenes, config.SEED, settings.EPISODES_PER_SCENE, workers.rank, suits)
    validation = Validation(config, agent, workers) if config.VALIDATION.PERIOD else None
    clock = Clock(settings.TOTAL_STEPS)
    watch = Stopwatch(torch.profiler.record_function) if config.COMPUTE.PROFILE_ROUNDS else Stopwatch()

    saver = Saver(config, run, workers, agent, learners, clock, episodes)

    def validate() -> None:
        assert validation is not None
        with watch("validation"):
            log.record("validation", validation.run())
        log.write(clock.steps)
        saver.save(log)

    with ExitStack() as stack:
        stack.enter_context(torch_switches(config.COMPUTE.DETERMINISTIC, config.COMPUTE.TF32))
        envs = [stack.enter_context(closing(one)) for one in _environments(config, episodes, agent)]
        workers.barrier()  # everyone's input is good
        if workers.is_leader:
            stack.enter_context(locked(run))
        saver.start()
        stack.enter_context(logging_to(run / "logs" / f"worker-{workers.rank}.log", said_early))
        _introduce(run, workers, clock)
        logger.info("%s", _table_of_parts(agent, learners, steps_each))
        log = stack.enter_context(
            closing(TrainingLog(run, clock.steps, clock.total_steps, watch, workers, draw_episode))
        )
        if settings.WANDB_PROJECT and workers.is_leader:
            log.copies.append(stack.enter_context(WandbLog(settings.WANDB_PROJECT, run, config)).write)
        course = Course([getattr(one, "inner", one) for one in envs], episodes, scenes, config.ROBOT.RADIUS_M)
        every_round = [
            Hook(1, saver.save_named),
            Hook(1, lambda: curriculum(course, min(clock.share_done, 1)), False),
        ]
        for hook in every_round:
            hook.do()
        tracer = RoundProfiler(run / "logs" / f"trace-{workers.rank}.json", config.COMPUTE.PROFILE_ROUNDS)
        stack.callback(tracer.close)
        rollouts = [Rollout(acting_in_training(agent, learners), one, [*learners, log], watch) for one in envs]
        preempt_share = 1.0 if config.COMPUTE.DETERMINISTIC else config.WORKERS.PREEMPT_SHARE
        hooks = [
            Hook(config.WORKERS.CHECK_PERIOD, lambda: workers.check_equal(agent.networks)),
            *([Hook(config.VALIDATION.PERIOD, validate, when_interrupted=False)] if validation else []),
            Hook(settings.LOG_PERIOD, lambda: log.write(clock.steps)),
            *every_round,
            Hook(settings.CHECKPOINT_PERIOD, lambda: saver.save(log)),
            Hook(1, tracer.after_round, when_interrupted=False),
        ]
        collector = Collector(rollouts, steps_each, workers, preempt_share)
        yield Trainer(collector, learners, clock, log, watch, workers, hooks)


def _check_same_config(config: CfgNode, workers: Workers) -> None:
    first, *others = workers.all_gather(config)
    for rank, other in enumerate(others, start=1):
        for key, (theirs, ours) in config_differences(first, other).items():
            if key not in ("DEVICE", "THREADS", "WORKERS.GPUS", "HABITAT.GPUS"):
                raise InputError(
                    f"{key} is {theirs} on worker 0 and {ours} on worker {rank}. Give all the same config."
                )


def _curriculum(name: str) -> Callable[[Course, float], None]:
    if name not in CURRICULA:
        raise InputError(
            f"TRAIN.CURRICULUM must be {' or '.join(CURRICULA)}, not {name!r}.{did_you_mean(name, CURRICULA)}"
        )
    return CURRICULA[name]


def _environments(config: CfgNode, episodes: TrainingEpisodes, agent: Actor) -> list[Environments]:
    teams, steps = np.arange(config.ENV.NUM_ENVS), training_steps(config)
    if not config.TRAIN.DOUBLE_BUFFER or len(teams) == 1:
        return [build_environments(config, episodes, steps, agent.sensors)]
    thread = ThreadPoolExecutor(1)
    halves = (rows_of(half, config.ENV.NUM_AGENTS) for half in np.array_split(teams, 2))
    return [InBackground(build_environments(config, episodes, steps, agent.sensors, rows), thread) for rows in halves]


def _introduce(run: Path, workers: Workers, clock: Clock) -> None:
    if workers.size > 1:
        place = workers.rank, workers.size, workers.device, workers.backend
        logger.info("Worker %d of %d is on %s; gradients go by %s.", *place)
    if clock.steps:
        logger.info("Resuming %s at step %s.", run, f"{clock.steps:,}")


def _table_of_parts(agent: Actor, learners: Sequence[Learner], round_steps: int) -> str:
    stores = {one.name: (f"{one.storage_bytes / 1e6:,.1f} MB", f"{one.period * round_steps} steps") for one in learners}
    rows = [
        (
            part,
            f"{sum(weights.numel() for weights in network.parameters()):,}",
            *stores.get(learner_of(part), ("none", "frozen")),
        )
        for part, network in agent.networks.items()
    ]
    return tabulate(rows, ["part", "weights", "store", "updated every"], disable_numparse=True)
