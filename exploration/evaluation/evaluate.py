"""An agent and its episodes, to an evaluation folder."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.external import is_class_name
from exploration.builders.agents import pick_device
from exploration.builders.environments import backend_offers, build_view, evaluation_steps
from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import StoredAgent
from exploration.envs.datasets.episodes import Episode
from exploration.envs.gym.making import find_spec
from exploration.evaluation.curves import mean_curves, write_curves
from exploration.evaluation.files import EpisodeFacts, folder_names, write_summary, write_table
from exploration.evaluation.folder import EvaluationFolder, finished_summary
from exploration.evaluation.inputs import Inputs, weights_digest
from exploration.evaluation.processes import Job, run_in_processes
from exploration.evaluation.running import batch_size, run_episodes
from exploration.evaluation.writer import EpisodeWriter
from exploration.metrics.maps import MAP_METRICS
from exploration.metrics.statistics import summarise, summarise_by_size, summarise_groups
from exploration.runtime.locks import locked
from exploration.runtime.machine import usable_cores
from exploration.runtime.memory import available_bytes, check_images_fit, image_bytes
from exploration.runtime.outputs import Output
from exploration.runtime.user_files import UserFiles
from exploration.runtime.user_modules import files_of
from mapper.errors import InputError

logger = logging.getLogger(__name__)

_STEPS_PER_WORKER = 10_000  # with fewer, starting it takes longer than it saves
_WORKER_BYTES = 500_000_000  # a round figure for a process that has loaded torch and the kernels


def evaluate(
    stored: StoredAgent,
    out: Path,
    overwrite: bool = False,
    workers: int | None = 1,
    modules: Sequence[str] = (),
    again: bool = True,
) -> dict[str, Any]:
    """Write an evaluation folder, going on from the episodes that an earlier try finished.

    Args:
        stored: the agent and its config.
        out: the folder.
        overwrite: replace another evaluation there, and files of the user's that are in the way.
        workers: the number of processes; None takes as many as pay.
        modules: the modules that register the user's own parts. Each worker imports them.
        again: whether to run an evaluation anew that the folder already holds.

    Returns:
        The content of summary.json.
    """
    config = stored.config
    modules = _user_modules(stored, modules)
    user_files = files_of(modules)
    with user_files.watching():
        agent = stored.build()
        episodes = plan_episodes(config)
        if is_class_name(stored.name) and any(out.glob("episodes/*")):
            agent.new_state(1)  # makes an instance, to see whether it loads the files that the earlier one did
    if config.GYM.ARGUMENTS_EACH and (workers or 1) > 1:
        raise InputError("Every worker of an evaluation would use the same GYM.ARGUMENTS_EACH. Give --workers 1.")
    workers = min(workers or _paying_workers(config, agent, len(episodes)), len(episodes))
    if backend_offers(config).scenes:
        check_images_fit(config, batch_size(config, math.ceil(len(episodes) / workers)), workers, agent.sensors)
    weights = stored.name if is_class_name(stored.name) else weights_digest(agent)
    inputs = Inputs.of(config, weights, episodes, user_files.digests())
    names = folder_names([f"{episode.scene.name}-{episode.number}" for episode in episodes])

    with locked(out):
        if not again and (summary := finished_summary(out, inputs)):
            return summary
        folder = EvaluationFolder(out, inputs, names, overwrite)
        folders = {episode: folder.work / "episodes" / name for episode, name in zip(episodes, names)}
        if len(folder.to_run) < len(names):
            logger.info("%s: %d of %d episodes are done already.", out, len(names) - len(folder.to_run), len(names))
        to_run = set(folder.to_run or names[-1:])  # if all are done, one is run again for the speed
        job = Job(stored, {episode: path for episode, path in folders.items() if path.name in to_run}, modules)
        speed = _run(job, agent, workers, user_files)
        with Output("eval").staging(folder.work, last="summary.json") as staging:
            summary = _write_results(staging, stored, folders, inputs, speed)
        folder.finish()
    if stalled := summary["stalled"]:
        more = " and more" * (len(stalled) > 5)
        logger.warning("%d of %d episodes stalled: %s%s.", len(stalled), len(episodes), ", ".join(stalled[:5]), more)
    return summary


def _user_modules(stored: StoredAgent, imported: Sequence[str]) -> list[str]:
    """Return the modules of `--import`, with those of the user's class and of the user's Gymnasium environment."""
    modules = list(imported)
    if is_class_name(stored.name):
        modules.append(stored.name.rpartition(":")[0])
    if imported and not backend_offers(stored.config).scenes:
        # Gymnasium imports this one itself, so it would not be seen as the user's.
        entry_point = find_spec(stored.config.GYM.ID).entry_point
        if isinstance(entry_point, str) and not entry_point.startswith("gymnasium."):
            modules.append(entry_point.partition(":")[0])
    return modules


def _paying_workers(config: CfgNode, agent: Actor, episodes: int) -> int:
    """Return as many workers as there are cores, work and memory for."""
    # Other simulators have processes and ports of their own, and each worker would need memory on the GPU.
    if not backend_offers(config).parallel_evaluation or (agent.networks and pick_device(config.DEVICE).type == "cuda"):
        return 1
    by_cores = len(usable_cores()) // (config.THREADS or 1)
    by_work = episodes * config.ENV.NUM_AGENTS * evaluation_steps(config) // _STEPS_PER_WORKER
    images = image_bytes(config, min(config.ENV.NUM_ENVS, episodes), agent.sensors)
    by_memory = available_bytes() // (_WORKER_BYTES + images)
    return max(min(by_cores, by_work, by_memory), 1)


def _run(job: Job, agent: Actor, workers: int, user_files: UserFiles) -> float:
    """Returns the steps per second."""
    config, episodes = job.agent.config, list(job.folders)
    if min(workers, len(episodes)) > 1:
        steps, seconds = run_in_processes(job, min(workers, len(episodes)))
        return steps / seconds
    started = time.perf_counter()
    with user_files.watching():
        steps = run_episodes(config, agent, episodes, EpisodeWriter(config, agent, job.folders, user_files).observers)
    return steps / (time.perf_counter() - started)


def _write_results(
    out: Path, stored: StoredAgent, folders: Mapping[Episode, Path], inputs: Inputs, steps_per_second: float
) -> dict[str, Any]:
    facts = [one for one in map(EpisodeFacts.find, folders.values()) if one]
    if len(facts) < len(folders):
        raise OSError("Episodes have gone from the folder while it was being written. Give the same command again.")
    user_files = dict(inputs.user_files)
    for episode_facts in facts:
        user_files.update(episode_facts.user_files)
    names, scenes = [path.name for path in folders.values()], [episode.scene.name for episode in folders]
    shared = [metric for metric in facts[0].metrics if all(metric in one.metrics for one in facts)]
    values = {metric: np.array([one.metrics[metric] for one in facts]) for metric in shared}
    budget, areas_m2 = evaluation_steps(stored.config), np.array([one.explorable_m2 for one in facts])
    targets = np.array([one.target for one in facts], object)
    unmeasured = {metric: math.nan for metric in MAP_METRICS if metric not in values}
    rows: list[dict[str, Any]] = [
        {
            "episode": name,
            "scene": episode.scene.path,
            **({"target": one.target} if one.target else {}),
            **{metric: one.metrics[metric] for metric in shared},
            **unmeasured,
            "explorable_m2": one.explorable_m2,
        }
        for name, episode, one in zip(names, folders, facts)
    ]
    summary = {
        "episodes": len(facts),
        "steps_per_second": steps_per_second,
        "metrics": summarise(values, scenes, budget),
        "by_size": summarise_by_size(values, scenes, areas_m2, budget),
        "by_class": summarise_groups(
            values, scenes, {name: targets == name for name in sorted({*targets} - {""})}, budget
        ),
        "stalled": [name for name, one in zip(names, facts) if one.metrics.get("stalled")],
        "agent": stored.name,
        "steps": budget,
        "seen": asdict(build_view(stored.config)),
        **replace(inputs, user_files=user_files).to_json(),
        "places": {
            name: {"scene": scene, "explorable_m2": one.explorable_m2, "start": one.start, "goal": one.goal}
            for name, scene, one in zip(names, scenes, facts)
        },
    }
    write_table(out / "episodes.csv", rows)
    write_curves(out / "curves.csv", {stored.name: mean_curves(list(folders.values()), scenes, budget)})
    write_summary(out, summary)
    return summary
