"""The results of a whole evaluation, gathered from its episodes' folders."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from exploration.builders.environments import build_view, evaluation_steps, path_per_step_m
from exploration.builders.stored import StoredAgent
from exploration.envs.datasets.episodes import Episode
from exploration.evaluation.curves import mean_curves, write_curves
from exploration.evaluation.files import EpisodeFacts, write_summary, write_table
from exploration.evaluation.inputs import Inputs
from exploration.metrics.maps import MAP_METRICS
from exploration.metrics.statistics import summarise, summarise_by_size, summarise_groups


class _FinishedEpisode(NamedTuple):
    name: str
    scene_name: str
    scene_path: str
    facts: EpisodeFacts


def write_results(
    out: Path, stored: StoredAgent, folders: Mapping[Episode, Path], inputs: Inputs, steps_per_second: float
) -> dict[str, Any]:
    """Write episodes.csv, curves.csv and summary.json.

    Args:
        out: where the files go.
        stored: the agent that was evaluated, and its config.
        folders: the folder of each episode. All must be finished.
        inputs: what the results depend on, as it was known before the episodes ran.
        steps_per_second: the speed of the evaluation.

    Returns:
        The content of summary.json.
    """
    episodes = [_read_episode(episode, folder) for episode, folder in folders.items()]
    metrics = [name for name in episodes[0].facts.metrics if all(name in other.facts.metrics for other in episodes)]
    budget = evaluation_steps(stored.config)
    # The user's code may have opened more files while the episodes ran.
    user_files = dict(inputs.user_files)
    for episode in episodes:
        user_files.update(episode.facts.user_files)

    summary = {
        "episodes": len(episodes),
        "steps_per_second": steps_per_second,
        **_statistics(episodes, metrics, budget, path_per_step_m(stored.config)),
        "stalled": [episode.name for episode in episodes if episode.facts.metrics.get("stalled")],
        "agent": stored.name,
        "steps": budget,
        "seen": asdict(build_view(stored.config)),
        **replace(inputs, user_files=user_files).to_json(),
        "places": {episode.name: _place(episode) for episode in episodes},
    }
    curves = mean_curves(list(folders.values()), [episode.scene_name for episode in episodes], budget)
    write_table(out / "episodes.csv", [_table_row(episode, metrics) for episode in episodes])
    write_curves(out / "curves.csv", {stored.name: curves})
    write_summary(out, summary)
    return summary


def _read_episode(episode: Episode, folder: Path) -> _FinishedEpisode:
    facts = EpisodeFacts.find(folder)
    if facts is None:
        raise OSError("Episodes have gone from the folder while it was being written. Give the same command again.")
    return _FinishedEpisode(name=folder.name, scene_name=episode.scene.name, scene_path=episode.scene.path, facts=facts)


def _statistics(
    episodes: Sequence[_FinishedEpisode], metrics: Sequence[str], budget: int, step_m: float
) -> dict[str, Any]:
    """Return the summaries of all episodes, of those in scenes of each size, and of those with each target class."""
    values = {metric: np.array([episode.facts.metrics[metric] for episode in episodes]) for metric in metrics}
    scenes = [episode.scene_name for episode in episodes]
    areas_m2 = np.array([episode.facts.explorable_m2 for episode in episodes])
    targets = np.array([episode.facts.target for episode in episodes], object)
    masks_by_target = {target: targets == target for target in sorted(set(targets)) if target}
    return {
        "metrics": summarise(values, scenes, budget, step_m),
        "by_size": summarise_by_size(values, scenes, areas_m2, budget, step_m),
        "by_class": summarise_groups(values, scenes, masks_by_target, budget, step_m),
    }


def _place(episode: _FinishedEpisode) -> dict[str, Any]:
    """Return what a comparison checks, to be sure that two episodes of one name are the same episode."""
    facts = episode.facts
    return {"scene": episode.scene_name, "explorable_m2": facts.explorable_m2, "start": facts.start, "goal": facts.goal}


def _table_row(episode: _FinishedEpisode, metrics: Sequence[str]) -> dict[str, str | float]:
    """Return an episode's row of episodes.csv. An agent without a map has the map's columns too, left empty."""
    row: dict[str, str | float] = {"episode": episode.name, "scene": episode.scene_path}
    if episode.facts.target:
        row["target"] = episode.facts.target
    for metric in metrics:
        row[metric] = episode.facts.metrics[metric]
    for metric in MAP_METRICS:
        row.setdefault(metric, math.nan)
    row["explorable_m2"] = episode.facts.explorable_m2
    return row
