"""All the pictures of an evaluation folder, or of a run folder."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from exploration.evaluation.curves import mean_curves
from exploration.evaluation.files import Evaluation, read_by_step, read_evaluation
from exploration.evaluation.recording import has_recording, read_episode_recording
from exploration.log_entries import read_entries
from exploration.machine import thread_share
from exploration.progress import Progress
from exploration.viz.canvas import Canvas
from exploration.viz.curves import curves_figure, save_figure, training_figure
from exploration.viz.maps import episode_figure
from exploration.viz.packing import pack
from exploration.viz.report import write_evaluation_page, write_returns_page, write_training_page
from exploration.viz.screen import Screen, caption_of
from exploration.viz.video import write_videos
from mapper.errors import InputError, did_you_mean

logger = logging.getLogger(__name__)

MOST_PLAYED, _PLAYER_BYTES = 100, 22_000_000


def draw_evaluation(out: Path, featured: Sequence[str] = (), videos: bool = True) -> Path:
    """`featured` episodes get a figure and videos; by default, the worst and the best. Returns the report's path."""
    evaluation = read_evaluation(out)
    order = worst_first(evaluation)
    for name in featured:
        if name not in evaluation.episodes:
            raise InputError(f"{out} has no episode {name}.{did_you_mean(name, evaluation.episodes)}")
    chosen = list(dict.fromkeys([evaluation.episodes.index(name) for name in featured] or [order[0], order[-1]]))
    folders = [evaluation.folder_of(episode) for episode in evaluation.episodes]
    scenes = [place["scene"] for place in evaluation.summary["places"].values()]
    curves = {evaluation.summary["agent"]: mean_curves(folders, scenes, evaluation.summary["steps"])}
    curves_png = save_figure(curves_figure(curves), out / "curves")
    if "coverage" not in evaluation.values:
        return write_returns_page(evaluation, curves_png)
    if not any(map(has_recording, folders)):
        logger.warning("%s has no recordings (EVAL.VIEWS 0), so it gets no maps, player or videos.", out)
        return write_evaluation_page(evaluation, order, curves_png, {})
    packed = _draw_episodes(evaluation, list(dict.fromkeys([*chosen, *order])), chosen if videos else [])
    for index in chosen:
        save_figure(episode_figure(read_episode_recording(folders[index])), folders[index] / "figure")
        logger.info("A figure%s: %s", " and videos" * videos, folders[index])
    return write_evaluation_page(evaluation, order, curves_png, packed)


def draw_run(run: Path) -> Path:
    entries = read_entries(run)
    if not entries:
        raise InputError(f"{run} has logged nothing yet. It does so every TRAIN.LOG_PERIOD rounds.")
    config = run / "config.yaml"
    config_text = config.read_text(encoding="utf-8-sig", errors="replace") if config.exists() else ""
    return write_training_page(run, save_figure(training_figure(entries), run / "curves"), config_text)


def worst_first(evaluation: Evaluation) -> list[int]:
    """Stalled episodes, then the others by SPL, by coverage or by return."""
    values = evaluation.values
    if "coverage" not in values:
        return np.argsort(values["return"]).tolist()
    keys = [values["soft_spl"], values["spl"]] if "spl" in values else [values["coverage_auc"], values["coverage"]]
    return np.lexsort([*keys, -values["stalled"]]).tolist()


def _draw_episodes(evaluation: Evaluation, indices: Sequence[int], filmed: Sequence[int]) -> dict[int, dict[str, Any]]:
    """Each gets map.png. Returns what the player needs of the first ones."""
    played = set(indices[:MOST_PLAYED])

    def draw(index: int) -> dict[str, Any] | None:
        episode = evaluation.episodes[index]
        folder, title = evaluation.folder_of(episode), f"{Path(evaluation.summary['agent']).name} in {episode}"
        recording, by_step = read_episode_recording(folder), read_by_step(folder)
        if len(by_step["step"]) != len(recording.poses):
            raise InputError(f"{folder / 'steps.csv'} no longer has a row for each step. Run the evaluation again.")
        canvas, last = Canvas.around(recording), recording.snapshots[-1]
        picture = Screen(recording, canvas, title).draw(last, caption_of(by_step, last.step))
        Image.fromarray(picture).save(folder / "map.png", compress_level=2)
        if index in filmed:
            write_videos(recording, by_step, title, folder)
        return pack(recording, by_step, canvas, _PLAYER_BYTES // len(played)) if index in played else None

    packed, threads = {}, ThreadPoolExecutor(thread_share(1))
    with closing(Progress("drawing", len(indices), "episode")) as progress:
        try:
            for index, one in zip(indices, threads.map(draw, indices)):
                packed.update({index: one} if one else {})
                progress.advance(1)
        finally:
            threads.shutdown(cancel_futures=True)
    return packed
