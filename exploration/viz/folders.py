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
from exploration.evaluation.files import EPISODE_PICTURES, PICTURES, Evaluation, read_by_step, read_evaluation
from exploration.evaluation.recording import has_recording, read_episode_recording
from exploration.runtime.log_entries import read_entries
from exploration.runtime.machine import thread_share
from exploration.runtime.outputs import Output
from exploration.runtime.progress import Progress
from exploration.viz.canvas import Canvas
from exploration.viz.curves import curves_figure, save_figure, training_figure
from exploration.viz.maps import episode_figure
from exploration.viz.packing import pack
from exploration.viz.report import evaluation_page, returns_page, training_page
from exploration.viz.screen import Screen, caption_of
from exploration.viz.video import write_videos
from mapper.errors import InputError, did_you_mean

logger = logging.getLogger(__name__)

MOST_PLAYED, _PLAYER_BYTES = 100, 22_000_000
_ADVICE = "Move it away, or add --overwrite."


def draw_evaluation(out: Path, featured: Sequence[str] = (), videos: bool = True, overwrite: bool = False) -> Path:
    """Draw an evaluation's report, curves and episodes, and return the report's path.

    Args:
        out: the evaluation's folder.
        featured: the episodes that get a figure and videos; by default, the worst and the best.
        videos: whether to make the videos.
        overwrite: replace files of the pictures' names that are the user's, or have been edited.
    """
    evaluation = read_evaluation(out)
    order = worst_first(evaluation)
    for name in featured:
        if name not in evaluation.episodes:
            raise InputError(f"{out} has no episode {name}.{did_you_mean(name, evaluation.episodes)}")
    chosen = list(dict.fromkeys([evaluation.episodes.index(name) for name in featured] or [order[0], order[-1]]))
    folders = [evaluation.folder_of(episode) for episode in evaluation.episodes]
    has_maps = "coverage" in evaluation.values
    has_recordings = has_maps and any(map(has_recording, folders))

    output = Output("viz", overwrite, _ADVICE)
    output.check(out / name for name in PICTURES)
    if has_recordings:
        of_featured = [name for name in EPISODE_PICTURES if videos or not name.startswith("video.")]
        output.check(folder / "map.png" for folder in folders)
        output.check(folders[index] / name for index in chosen for name in of_featured)

    scenes = [place["scene"] for place in evaluation.summary["places"].values()]
    curves = {evaluation.summary["agent"]: mean_curves(folders, scenes, evaluation.summary["steps"])}
    packed = {}
    if has_recordings:
        packed = _draw_episodes(evaluation, list(dict.fromkeys([*chosen, *order])), chosen if videos else [], output)
        for index in chosen:
            with output.staging(folders[index]) as staging:
                save_figure(episode_figure(read_episode_recording(folders[index])), staging / "figure")
            logger.info("A figure%s: %s", " and videos" if videos else "", folders[index])
    elif has_maps:
        logger.warning("%s has no recordings (EVAL.VIEWS 0), so it gets no maps, player or videos.", out)
    with output.staging(out) as staging:
        curves_png = save_figure(curves_figure(curves), staging / "curves")
        if has_maps:
            page = evaluation_page(evaluation, order, curves_png, packed)
        else:
            page = returns_page(evaluation, curves_png)
        (staging / "report.html").write_bytes(page)
    return out / "report.html"


def draw_run(run: Path, overwrite: bool = False) -> Path:
    """Draw the curves of a run, which may still be training, and return the report's path."""
    entries = read_entries(run)
    if not entries:
        raise InputError(f"{run} has logged nothing yet. It does so every TRAIN.LOG_PERIOD rounds.")
    output = Output("viz", overwrite, _ADVICE)
    output.check(run / name for name in PICTURES)
    config = run / "config.yaml"
    config_text = config.read_text(encoding="utf-8-sig", errors="replace") if config.exists() else ""
    with output.staging(run) as staging:
        curves_png = save_figure(training_figure(entries), staging / "curves")
        (staging / "report.html").write_bytes(training_page(run, curves_png, config_text))
    return run / "report.html"


def worst_first(evaluation: Evaluation) -> list[int]:
    """Stalled episodes, then the others by SPL, by coverage or by return."""
    values = evaluation.values
    if "coverage" not in values:
        return np.argsort(values["return"]).tolist()
    keys = [values["soft_spl"], values["spl"]] if "spl" in values else [values["coverage_auc"], values["coverage"]]
    return np.lexsort([*keys, -values["stalled"]]).tolist()


def _draw_episodes(
    evaluation: Evaluation, indices: Sequence[int], filmed: Sequence[int], output: Output
) -> dict[int, dict[str, Any]]:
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
        with output.staging(folder) as staging:
            Image.fromarray(picture).save(staging / "map.png", compress_level=2)
            if index in filmed:
                write_videos(recording, by_step, title, staging)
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
