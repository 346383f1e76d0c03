"""An agent and its episodes, to an evaluation folder."""

from __future__ import annotations

import hashlib
import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from exploration.agents.acting import Actor
from exploration.agents.outside import OutsideAgent
from exploration.builders.agents import pick_device
from exploration.builders.environments import GYMNASIUM, build_view, evaluation_steps, plan_episodes
from exploration.builders.stored import StoredAgent
from exploration.config import dump_config
from exploration.envs.episodes import Episode
from exploration.evaluation.curves import mean_curves, write_curves
from exploration.evaluation.files import EpisodeFacts, folder_names, write_summary, write_table
from exploration.evaluation.folder import EvaluationFolder, finished_summary
from exploration.evaluation.map_metrics import MAP_METRICS
from exploration.evaluation.processes import Job, run_in_processes
from exploration.evaluation.running import run_episodes
from exploration.evaluation.statistics import summarise, summarise_by_size, summarise_groups
from exploration.evaluation.writer import EpisodeWriter
from exploration.locks import locked
from exploration.machine import usable_cores
from mapper.errors import InputError

logger = logging.getLogger(__name__)

_STEPS_PER_WORKER = 10_000  # with fewer, starting it takes longer than it saves


def evaluate(
    stored: StoredAgent,
    out: Path,
    overwrite: bool = False,
    workers: int | None = 1,
    modules: Sequence[str] = (),
    again: bool = True,
) -> dict[str, Any]:
    """Write an evaluation folder, going on from the episodes that an earlier try finished. Returns its summary.

    `workers` None takes as many as pay. Each imports `modules`. Unless `again`, the same evaluation is left as it is.
    """
    agent, episodes = stored.build(), plan_episodes(stored.config)
    if stored.config.GYM.ARGUMENTS_EACH and (workers or 1) > 1:
        raise InputError("Every worker of an evaluation would use the same GYM.ARGUMENTS_EACH. Give --workers 1.")
    weights = stored.name if isinstance(agent, OutsideAgent) else _weights_digest(agent)
    with locked(out):
        if not again and (summary := finished_summary(out, stored.config, weights)):
            return summary
        folder = EvaluationFolder(out, stored.config, weights, overwrite)
        names = folder_names([f"{episode.scene.name}-{episode.number}" for episode in episodes])
        folders = {episode: folder.work / "episodes" / name for episode, name in zip(episodes, names)}
        left = {episode: path for episode, path in folders.items() if EpisodeFacts.find(path) is None}
        if len(left) < len(folders):
            logger.info("%s: %d of %d episodes are done already.", out, len(folders) - len(left), len(folders))
        # If all are, one is run again for the speed.
        speed = _run(Job(stored, left or dict([folders.copy().popitem()]), modules), agent, workers)
        summary = _write_results(folder.work, stored, folders, {"steps_per_second": speed, "weights": weights})
        folder.finish()
    if stalled := summary["stalled"]:
        more = " and more" * (len(stalled) > 5)
        logger.warning("%d of %d episodes stalled: %s%s.", len(stalled), len(episodes), ", ".join(stalled[:5]), more)
    return summary


def _run(job: Job, agent: Actor, workers: int | None) -> float:
    """Returns the steps per second."""
    config, episodes = job.agent.config, list(job.folders)
    if workers is None:
        # Other simulators have processes and ports of their own, and each worker would need memory on the GPU.
        alone = config.ENV.BACKEND in ("habitat", GYMNASIUM) or (
            agent.networks and pick_device(config.DEVICE).type == "cuda"
        )
        cores = len(usable_cores()) // (config.THREADS or 1)
        workers = (
            1
            if alone
            else min(cores, len(episodes) * config.ENV.NUM_AGENTS * evaluation_steps(config) // _STEPS_PER_WORKER)
        )
    if min(workers, len(episodes)) > 1:
        steps, seconds = run_in_processes(job, min(workers, len(episodes)))
        return steps / seconds
    started = time.perf_counter()
    steps = run_episodes(config, agent, episodes, EpisodeWriter(config, agent, job.folders).observers)
    return steps / (time.perf_counter() - started)


def _write_results(
    out: Path, stored: StoredAgent, folders: Mapping[Episode, Path], of_the_run: Mapping[str, Any]
) -> dict[str, Any]:
    facts = [one for one in map(EpisodeFacts.find, folders.values()) if one]
    if len(facts) < len(folders):
        raise OSError(f"Episodes have gone from {out} while it was being written. Give the same command again.")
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
        **of_the_run,
        "metrics": summarise(values, scenes, budget),
        "by_size": summarise_by_size(values, scenes, areas_m2, budget),
        "by_class": summarise_groups(
            values, scenes, {name: targets == name for name in sorted({*targets} - {""})}, budget
        ),
        "stalled": [name for name, one in zip(names, facts) if one.metrics.get("stalled")],
        "agent": stored.name,
        "steps": budget,
        "seen": asdict(build_view(stored.config)),
        "config": dump_config(stored.config),
        "places": {
            name: {"scene": scene, "explorable_m2": one.explorable_m2, "start": one.start, "goal": one.goal}
            for name, scene, one in zip(names, scenes, facts)
        },
    }
    write_table(out / "episodes.csv", rows)
    write_curves(out / "curves.csv", {stored.name: mean_curves(list(folders.values()), scenes, budget)})
    write_summary(out, summary)
    return summary


def _weights_digest(agent: Actor) -> str:
    digest = hashlib.sha256()
    for network in agent.networks.values():
        for tensor in network.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:16] if agent.networks else "none"
