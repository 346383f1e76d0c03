"""Running an agent over a set of episodes."""

from __future__ import annotations

import hashlib
import shutil
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from yacs.config import CfgNode

from exploration.acting import Actor
from exploration.builders import limit_threads
from exploration.config import config_differences, config_from_text, dump_config
from exploration.environment_builders import build_environments, build_view, evaluation_steps, plan_episodes
from exploration.envs.episodes import Episode, EpisodeQueue
from exploration.evaluation.files import EpisodeRecord, folder_names, read_results, write_episode, write_results
from exploration.evaluation.map_metrics import agent_map, episode_metrics
from exploration.evaluation.statistics import summarise
from exploration.progress import Progress
from exploration.rollout import Observer, Rollout, Transition
from exploration.stopwatch import Stopwatch
from mapper.errors import InputError
from mapper.frames import compose


class Scorer:
    """Collects each episode's metrics."""

    name = "metrics"

    def __init__(self) -> None:
        self.metrics: dict[Episode, dict[str, float]] = {}

    def observe(self, transition: Transition) -> None:
        for row in transition.step.results:
            self.metrics[transition.truth.episodes[row]] = episode_metrics(transition, row)


class EpisodeWriter:
    """Follows each robot, and writes its episode's folder when it ends."""

    name = "files"

    def __init__(self, folders: dict[Episode, Path], rows: int, max_steps: int) -> None:
        self._folders = folders
        self._poses = np.zeros((rows, max_steps + 1, 2, 3))
        self._actions, self._collided = np.zeros((2, rows, max_steps + 1), np.int8)

    def observe(self, transition: Transition) -> None:
        rows, decision, truth = transition.rows, transition.decision, transition.step.final_truth
        steps, first = transition.state.steps[rows], rows[decision.first[rows]]
        self._poses[first, 0, 0], self._poses[first, 0, 1] = truth.starts[first], decision.poses[first]
        self._poses[rows, steps, 0], self._poses[rows, steps, 1] = truth.poses[rows], transition.state.poses[rows]
        self._actions[rows, steps], self._collided[rows, steps] = decision.actions[rows], truth.collided[rows]
        for row, result in transition.step.results.items():
            end, layout = transition.state.steps[row] + 1, truth.layouts[row]
            poses = self._poses[row, :end].copy()
            poses[:, 1] = compose(truth.starts[row], poses[:, 1])
            record = EpisodeRecord(
                poses=poses,
                actions=self._actions[row, 1:end],
                collided=self._collided[row, 1:end],
                coverage=result.coverage,
                made=agent_map(transition, row),
                layout=layout.map,
                seen=result.seen,
                height_cm=layout.scene.height_cm,
                grid_origin=layout.scene.origin,
            )
            write_episode(self._folders[truth.episodes[row]], record)


def run_episodes(
    config: CfgNode,
    agent: Actor,
    episodes: Sequence[Episode],
    observers: Sequence[Observer],
    watch: Stopwatch | None = None,
) -> int:
    """Run them all, in front of the observers. Returns the steps taken."""
    budget, steps = evaluation_steps(config), 0
    limit_threads(config.THREADS)
    envs = build_environments(config, EpisodeQueue(episodes), budget, agent.sensors)
    with closing(envs), closing(Progress("evaluating", len(episodes) * budget, "step")) as progress:
        rollout = Rollout(agent, envs, observers, watch or Stopwatch())
        while rollout.running:
            steps += rollout.advance()
            progress.reach(steps)
        progress.reach(len(episodes) * budget)
    return steps


def evaluate(name: str, config: CfgNode, agent: Actor, out: Path, overwrite: bool = False) -> dict[str, Any]:
    """Write an evaluation folder. Returns its summary. Earlier results stay until the new ones are complete."""
    episodes, budget = plan_episodes(config), evaluation_steps(config)
    weights, staged = _weights_digest(agent), out / ".episodes.partial"
    if not overwrite:
        _refuse_other_evaluation(out, config, weights)
    shutil.rmtree(staged, ignore_errors=True)
    staged.mkdir(parents=True)
    names = folder_names([f"{episode.scene.name}-{episode.number}" for episode in episodes])
    folders = {episode: staged / folder for episode, folder in zip(episodes, names)}
    scorer, started = Scorer(), time.perf_counter()
    steps = run_episodes(config, agent, episodes, [scorer, EpisodeWriter(folders, config.ENV.NUM_ENVS, budget)])
    seconds = time.perf_counter() - started
    metrics = [scorer.metrics[episode] for episode in episodes]
    summary = {
        "episodes": len(episodes),
        "steps_per_second": steps / seconds,
        "metrics": summarise(metrics, [episode.scene.name for episode in episodes], budget),
        "agent": name,
        "weights": weights,
        "seen": asdict(build_view(config)),
        "config": dump_config(config),
    }
    rows: list[dict[str, Any]] = [
        {"episode": folders[one].name, "scene": one.scene.path, **scorer.metrics[one]} for one in episodes
    ]
    _replace_episodes(out, staged)
    write_results(out, rows, summary)
    return summary


def _weights_digest(agent: Actor) -> str:
    digest = hashlib.sha256()
    for network in agent.networks.values():
        for tensor in network.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:16] if agent.networks else "none"


def _refuse_other_evaluation(out: Path, config: CfgNode, weights: str) -> None:
    """The same evaluation may run again. Any other's results would be lost."""
    advice = "Choose another --out, or add --overwrite."
    if not (out / "summary.json").exists():
        if any(out.glob("episodes/*")) or (out / "episodes.csv").exists():
            raise InputError(f"{out} holds episodes of something else. {advice}")
        return
    summary = read_results(out)[1]
    differences = config_differences(config_from_text(summary["config"], str(out)), config)
    changed = [f"{key} was {old}" for key, (old, _) in differences.items() if key not in ("THREADS", "DEVICE")]
    changed += ["its weights differ"] * (summary["weights"] != weights)
    if changed:
        raise InputError(f"{out} holds another evaluation ({'; '.join(changed[:4])}). {advice}")


def _replace_episodes(out: Path, staged: Path) -> None:
    for file in ("summary.json", "report.html", "coverage.png"):
        (out / file).unlink(missing_ok=True)
    for trajectory in list(out.glob("episodes/*/trajectory.csv")):
        shutil.rmtree(trajectory.parent)
    (out / "episodes").mkdir(exist_ok=True)
    for folder in staged.iterdir():
        shutil.rmtree(out / "episodes" / folder.name, ignore_errors=True)
        folder.rename(out / "episodes" / folder.name)
    staged.rmdir()
