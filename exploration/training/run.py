"""Starting or resuming a training run in a folder."""

from __future__ import annotations

import socket
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

from yacs.config import CfgNode

from exploration.builders.environments import path_per_step_m
from exploration.config import config_differences, with_overrides
from exploration.distributed.placement import Placement
from exploration.distributed.stopping import stopping_on_signals
from exploration.distributed.workers import Workers, join
from exploration.runtime.locks import locked
from exploration.runtime.machine import keep_freed_memory, limit_threads, usable_cores
from exploration.training.builders.collection import build_collector, build_idle_work, open_environments
from exploration.training.builders.hooks import build_hooks
from exploration.training.builders.parts import RunParts, build_run_parts
from exploration.training.checkpointing.resuming import values_to_keep
from exploration.training.checkpointing.saving import Checkpointer
from exploration.training.compute import torch_switches
from exploration.training.logs.episode_logger import DrawEpisode, EpisodeLogger
from exploration.training.logs.log_file import logging_to
from exploration.training.logs.messages import log_end_of_run, log_start_of_run
from exploration.training.logs.profiler import RoundProfiler
from exploration.training.logs.training_log import TrainingLog
from exploration.training.logs.wandb_log import WandbLog
from exploration.training.trainer import Trainer
from mapper.errors import InputError

#: The keys that may differ between the workers of a job, because they describe a worker's machine.
_PER_WORKER_KEYS = ("DEVICE", "THREADS", "WORKERS.GPUS", "HABITAT.GPUS")


def train(
    config: CfgNode,
    run: Path,
    place: Placement | None = None,
    explicit_keys: frozenset[str] = frozenset(),
    draw_episode: DrawEpisode | None = None,
    plugins: Sequence[str] = (),
) -> None:
    """Train an agent into a folder, going on from the folder's latest checkpoint if it has one.

    Args:
        config: The run's config.
        run: The run's folder.
        place: This process's place in a job of several workers. By default it is the only one.
        explicit_keys: The config keys that the user has set, in a file or on the command line. If a release has changed
            the default of any other key since the run was started, the run goes on with the value that it started with.
        draw_episode: Draws a finished episode for TensorBoard. Without it, no pictures are logged.
        plugins: The modules of `--import`, which the checkpoints name.

    Raises:
        InputError: If the config or the folder cannot be used.
        Interrupted: If a signal has stopped the run.
    """
    place = place or Placement()
    with ExitStack() as stack:
        stop = stack.enter_context(stopping_on_signals(place))
        workers = stack.enter_context(join(place, stop, config.WORKERS.TIMEOUT_S))
        trainer = stack.enter_context(open_run(config, run, workers, explicit_keys, draw_episode, plugins))
        trainer.train()
    log_end_of_run(run, trainer.clock.steps, trainer.learners)


@contextmanager
def open_run(
    config: CfgNode,
    run: Path,
    workers: Workers | None = None,
    explicit_keys: frozenset[str] = frozenset(),
    draw_episode: DrawEpisode | None = None,
    plugins: Sequence[str] = (),
) -> Iterator[Trainer]:
    """Yield a trainer at the point where a run stands. Nothing is written until all input has been checked.

    Args:
        config: The run's config.
        run: The run's folder, which is locked during the block.
        workers: The job's workers, which must all call this together. By default this process is the only one.
        explicit_keys: The keys that the user has set, as for `train`.
        draw_episode: Draws a finished episode for TensorBoard. Without it, no pictures are logged.
        plugins: The modules of `--import`, which the checkpoints name.
    """
    workers = workers or Workers()
    config = _agree_on_config(config, run, workers, explicit_keys)
    _prepare_process(config, workers)
    parts = build_run_parts(config, workers)

    with ExitStack() as stack:
        stack.enter_context(torch_switches(config.COMPUTE.DETERMINISTIC, config.COMPUTE.TF32))
        environments = stack.enter_context(open_environments(parts))
        workers.barrier()  # Every worker's input is good, so the folder may be written to.

        if workers.is_leader:
            stack.enter_context(locked(run))
        checkpointer = Checkpointer(
            config, run, workers, parts.agent, parts.learners, parts.clock, parts.episodes, plugins
        )
        checkpointer.resume_or_start()
        log, profiler = stack.enter_context(_open_logs(parts, run))

        hooks = build_hooks(parts, environments, checkpointer, log, profiler)
        for hook in hooks.values():
            if hook.at_start:
                hook.callback()
        episode_logger = EpisodeLogger(log, run, workers.rank, path_per_step_m(config), draw_episode)
        collector = build_collector(parts, environments, episode_logger)
        yield Trainer(collector, parts.learners, parts.clock, log, parts.watch, workers, hooks, build_idle_work(parts))


def _agree_on_config(config: CfgNode, run: Path, workers: Workers, explicit_keys: frozenset[str]) -> CfgNode:
    """Check that all workers have the same config, and return the config to train with.

    That is `config`, except in a run that an earlier release started: where a key's default has changed since, and the
    key is not among `explicit_keys`, the run keeps the value that it started with.
    """
    leader_config, *other_configs = workers.all_gather(config)
    for rank, other_config in enumerate(other_configs, start=1):
        for key, (leader_value, other_value) in config_differences(leader_config, other_config).items():
            if key not in _PER_WORKER_KEYS:
                raise InputError(
                    f"{key} is {leader_value} on worker 0 and {other_value} on worker {rank}. Give all the same config."
                )

    # Only the leader is sure to see the run's folder.
    kept = workers.broadcast(values_to_keep(config, run, explicit_keys) if workers.is_leader else {})
    overrides = []
    for key, value in kept.items():
        overrides += [key, value]
    return with_overrides(config, overrides)


def _prepare_process(config: CfgNode, workers: Workers) -> None:
    """Share the cores fairly among the workers that have the same ones, and tune the memory allocator."""
    host_and_cores = (socket.gethostname(), usable_cores())
    num_sharing = workers.all_gather(host_and_cores).count(host_and_cores)
    limit_threads(config.THREADS, num_sharing)
    keep_freed_memory()


@contextmanager
def _open_logs(parts: RunParts, run: Path) -> Iterator[tuple[TrainingLog, RoundProfiler]]:
    """Open this worker's log file, the log of metrics with its copy in Weights & Biases, and the profiler."""
    config = parts.config
    workers = parts.workers
    clock = parts.clock
    with ExitStack() as stack:
        stack.enter_context(logging_to(run / "logs" / f"worker-{workers.rank}.log", parts.early_records))
        log_start_of_run(run, clock.steps, workers, parts.agent, parts.learners, parts.round_steps)

        log = stack.enter_context(closing(TrainingLog(run, clock.steps, clock.total_steps, parts.watch, workers)))
        if config.TRAIN.WANDB_PROJECT and workers.is_leader:
            wandb_log = stack.enter_context(WandbLog(config.TRAIN.WANDB_PROJECT, run, config))
            log.subscribers.append(wandb_log.write)

        profiler = RoundProfiler(run / "logs" / f"trace-{workers.rank}.json", config.COMPUTE.PROFILE_ROUNDS)
        stack.callback(profiler.close)
        yield log, profiler
