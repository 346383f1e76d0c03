"""The work of `explore eval`: running an agent on its episodes, and filling an evaluation folder."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.external import is_class_name
from exploration.builders.agents import pick_device
from exploration.builders.environments import backend_offers, evaluation_steps
from exploration.builders.episodes import plan_episodes
from exploration.builders.image_memory import check_images_fit, image_bytes
from exploration.builders.stored import StoredAgent
from exploration.envs.gym.making import find_spec
from exploration.evaluation.files import folder_names
from exploration.evaluation.folder import EvaluationFolder, finished_summary
from exploration.evaluation.inputs import Inputs, weights_digest
from exploration.evaluation.processes import Job, run_in_processes
from exploration.evaluation.results import write_results
from exploration.evaluation.running import batch_size, run_episodes
from exploration.evaluation.writer import EpisodeWriter
from exploration.runtime.locks import locked
from exploration.runtime.machine import usable_cores
from exploration.runtime.memory import available_bytes
from exploration.runtime.outputs import Output
from exploration.runtime.user_files import UserFiles
from exploration.runtime.user_modules import files_of
from mapper.errors import InputError

logger = logging.getLogger(__name__)

_MIN_STEPS_PER_WORKER = 10_000  # With fewer, starting a worker takes longer than it saves.
_WORKER_BYTES = 500_000_000  # a round figure for a process that has loaded torch and the kernels
_MAX_STALLED_NAMED = 5


def evaluate(
    stored: StoredAgent,
    out: Path,
    overwrite: bool = False,
    workers: int | None = 1,
    modules: Sequence[str] = (),
    again: bool = True,
) -> dict[str, Any]:
    """Evaluate an agent and write the results to a folder. Episodes that an earlier try finished there are kept.

    Args:
        stored: the agent and its config.
        out: the folder.
        overwrite: whether to replace another evaluation there, and files of the user's that are in the way.
        workers: the number of processes. With None, it is chosen from the cores, the memory and the amount of work.
        modules: the modules that register the user's own parts. Each worker imports them.
        again: whether to run the evaluation anew if the folder already holds it, finished.

    Returns:
        The content of summary.json.
    """
    config = stored.config
    modules = _user_modules(stored, modules)
    user_files = files_of(modules)
    if stored.checkpoint is not None:
        stored.checkpoint.warn_of_changed_plugins(modules)
    with user_files.watching():
        agent = stored.build()
        episodes = plan_episodes(config)
        if is_class_name(stored.name) and any(out.glob("episodes/*")):
            agent.new_state(1)  # This makes an instance, which shows whether it loads the same files as before.
    num_workers = _choose_num_workers(config, agent, len(episodes), workers)
    weights = stored.name if is_class_name(stored.name) else weights_digest(agent)
    inputs = Inputs.of(config, weights, episodes, user_files.digests())
    names = folder_names([f"{episode.scene.name}-{episode.number}" for episode in episodes])

    with locked(out):
        earlier_summary = None if again else finished_summary(out, inputs)
        if earlier_summary is not None:
            return earlier_summary
        folder = EvaluationFolder(out, inputs, names, overwrite)
        num_done = len(names) - len(folder.to_run)
        if num_done:
            logger.info("%s: %d of %d episodes are done already.", out, num_done, len(names))
        # If all are done, the last is run again, because the summary needs a measurement of the speed.
        names_to_run = set(folder.to_run or names[-1:])
        all_folders = {episode: folder.work / "episodes" / name for episode, name in zip(episodes, names)}
        folders_to_fill = {episode: path for episode, path in all_folders.items() if path.name in names_to_run}

        steps_per_second = _run_job(Job(stored, folders_to_fill, modules), agent, num_workers, user_files)
        with Output("eval").staging(folder.work, last="summary.json") as staging:
            summary = write_results(staging, stored, all_folders, inputs, steps_per_second)
        folder.finish()
    _warn_of_stalls(summary["stalled"], len(episodes))
    return summary


def _user_modules(stored: StoredAgent, imported: Sequence[str]) -> list[str]:
    """Return the modules of `--import`, with those of the user's class and of the user's Gymnasium environment."""
    modules = list(imported)
    if is_class_name(stored.name):
        class_module, _, _ = stored.name.rpartition(":")
        modules.append(class_module)
    if imported and not backend_offers(stored.config).has_scenes:
        # Gymnasium imports the environment's module itself, so it would not be noticed as the user's.
        entry_point = find_spec(stored.config.GYM.ID).entry_point
        if isinstance(entry_point, str) and not entry_point.startswith("gymnasium."):
            environment_module, _, _ = entry_point.partition(":")
            modules.append(environment_module)
    return modules


def _choose_num_workers(config: CfgNode, agent: Actor, num_episodes: int, requested: int | None) -> int:
    """Return the number of processes to use, and refuse a number that cannot work."""
    if config.GYM.ARGUMENTS_EACH and (requested or 1) > 1:
        raise InputError("Every worker of an evaluation would use the same GYM.ARGUMENTS_EACH. Give --workers 1.")
    num_workers = min(requested or _default_num_workers(config, agent, num_episodes), num_episodes)
    if backend_offers(config).has_scenes:
        episodes_per_worker = math.ceil(num_episodes / num_workers)
        check_images_fit(config, batch_size(config, episodes_per_worker), num_workers, agent.sensors)
    return num_workers


def _default_num_workers(config: CfgNode, agent: Actor, num_episodes: int) -> int:
    """Return as many workers as there are cores, work and memory for."""
    if not backend_offers(config).parallel_evaluation:
        return 1  # Such a simulator has processes and ports of its own.
    if agent.networks and pick_device(config.DEVICE).type == "cuda":
        return 1  # Each worker would need memory on the GPU.
    limit_by_cores = len(usable_cores()) // (config.THREADS or 1)
    total_steps = num_episodes * config.ENV.NUM_AGENTS * evaluation_steps(config)
    limit_by_work = total_steps // _MIN_STEPS_PER_WORKER
    bytes_per_worker = _WORKER_BYTES + image_bytes(config, min(config.ENV.NUM_ENVS, num_episodes), agent.sensors)
    limit_by_memory = available_bytes() // bytes_per_worker
    return max(min(limit_by_cores, limit_by_work, limit_by_memory), 1)


def _run_job(job: Job, agent: Actor, max_workers: int, user_files: UserFiles) -> float:
    """Run the job's episodes, in this process if there is one worker. Return the speed in steps per second."""
    episodes = list(job.folders)
    num_workers = min(max_workers, len(episodes))
    if num_workers > 1:
        return run_in_processes(job, num_workers)
    config = job.agent.config
    start_time = time.perf_counter()
    with user_files.watching():
        writer = EpisodeWriter(config, agent, job.folders, user_files)
        steps = run_episodes(config, agent, episodes, writer.observers)
    return steps / (time.perf_counter() - start_time)


def _warn_of_stalls(stalled: Sequence[str], num_episodes: int) -> None:
    if not stalled:
        return
    names = ", ".join(stalled[:_MAX_STALLED_NAMED])
    if len(stalled) > _MAX_STALLED_NAMED:
        names += " and more"
    logger.warning("%d of %d episodes stalled: %s.", len(stalled), num_episodes, names)
