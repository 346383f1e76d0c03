"""The work of `explore viz`: drawing all the pictures of an evaluation's folder, or of a run's."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

from PIL import Image

from exploration.evaluation.curves import mean_curves
from exploration.evaluation.files import (
    EPISODE_PICTURES,
    PICTURES,
    Evaluation,
    read_by_step,
    read_evaluation,
    read_trajectory,
)
from exploration.evaluation.recording import has_recording, read_episode_recording
from exploration.evaluation.tables import episode_decimals, rounded_for_display
from exploration.runtime.log_entries import read_entries
from exploration.runtime.machine import threads_per_process
from exploration.runtime.outputs import Output
from exploration.runtime.progress import Progress
from exploration.viz.canvas import Canvas
from exploration.viz.curves import curves_figure, save_figure, training_figure
from exploration.viz.maps import episode_figure
from exploration.viz.outcomes import worst_first
from exploration.viz.packing import pack
from exploration.viz.report import evaluation_page, returns_page, training_page
from exploration.viz.video import write_videos
from exploration.viz.video_frames import FrameRenderer, step_caption
from mapper.errors import InputError, did_you_mean

logger = logging.getLogger(__name__)

#: The report's player holds at most this many episodes, which share this many bytes.
MAX_PLAYER_EPISODES = 100
_MAX_PLAYER_BYTES = 22_000_000
_OVERWRITE_ADVICE = "Move it away, or add --overwrite."


def draw_evaluation(out: Path, featured: Sequence[str] = (), videos: bool = True, overwrite: bool = False) -> Path:
    """Draw an evaluation's report, curves and episodes.

    Args:
        out: the evaluation's folder.
        featured: the names of the episodes that get a figure and videos. By default, the worst and the best do.
        videos: whether to make the videos.
        overwrite: whether to replace files with the pictures' names that are the user's, or have been edited.

    Returns:
        The path of the report.
    """
    evaluation = read_evaluation(out)
    order = worst_first(evaluation)
    featured_indices = _featured_indices(evaluation, featured, order)
    folders = [evaluation.folder_of(episode) for episode in evaluation.episodes]
    has_maps = "coverage" in evaluation.values  # A Gymnasium environment has none.
    has_recordings = has_maps and any(has_recording(folder) for folder in folders)

    # Refuse before anything is drawn, rather than halfway through.
    output = Output("viz", overwrite, _OVERWRITE_ADVICE)
    output.check(out / name for name in PICTURES)
    if has_recordings:
        featured_files = [name for name in EPISODE_PICTURES if videos or not name.startswith("video.")]
        output.check(folder / "map.png" for folder in folders)
        output.check(folders[index] / name for index in featured_indices for name in featured_files)

    scenes = [place["scene"] for place in evaluation.summary["places"].values()]
    curves = {evaluation.summary["agent"]: mean_curves(folders, scenes, evaluation.summary["steps"])}

    packed_episodes = {}
    if has_recordings:
        featured_first = list(dict.fromkeys([*featured_indices, *order]))
        filmed_indices = featured_indices if videos else []
        packed_episodes = _draw_episodes(evaluation, featured_first, filmed_indices, output)
        for index in featured_indices:
            figure = episode_figure(read_episode_recording(folders[index]))
            with output.staging(folders[index]) as staging:
                save_figure(figure, staging / "figure")
            logger.info("A figure%s: %s", " and videos" if videos else "", folders[index])
    elif has_maps:
        logger.warning("%s has no recordings (EVAL.VIEWS 0), so it gets no maps, player or videos.", out)

    with output.staging(out) as staging:
        curves_png = save_figure(curves_figure(curves), staging / "curves")
        if has_maps:
            page = evaluation_page(evaluation, order, curves_png, packed_episodes)
        else:
            page = returns_page(evaluation, curves_png)
        (staging / "report.html").write_bytes(page)
    return out / "report.html"


def draw_run(run: Path, overwrite: bool = False) -> Path:
    """Draw the training curves of a run, which may still be training.

    Args:
        run: the run's folder.
        overwrite: whether to replace files with the pictures' names that are the user's, or have been edited.

    Returns:
        The path of the report.
    """
    entries = read_entries(run)
    if not entries:
        raise InputError(f"{run} has logged nothing yet. It does so every TRAIN.LOG_PERIOD rounds.")
    output = Output("viz", overwrite, _OVERWRITE_ADVICE)
    output.check(run / name for name in PICTURES)
    config_path = run / "config.yaml"
    config_text = config_path.read_text(encoding="utf-8-sig", errors="replace") if config_path.exists() else ""
    with output.staging(run) as staging:
        curves_png = save_figure(training_figure(entries), staging / "curves")
        (staging / "report.html").write_bytes(training_page(run, curves_png, config_text))
    return run / "report.html"


def _featured_indices(evaluation: Evaluation, names: Sequence[str], order: Sequence[int]) -> list[int]:
    """Return the indices of the named episodes, each once. Without names, return the first and the last of `order`."""
    for name in names:
        if name not in evaluation.episodes:
            raise InputError(f"{evaluation.folder} has no episode {name}.{did_you_mean(name, evaluation.episodes)}")
    indices = [evaluation.episodes.index(name) for name in names] if names else [order[0], order[-1]]
    return list(dict.fromkeys(indices))


def _draw_episodes(
    evaluation: Evaluation, indices: Sequence[int], filmed_indices: Sequence[int], output: Output
) -> dict[int, dict[str, Any]]:
    """Draw the episodes in several threads. Return the first ones packed for the player, by their indices."""
    player_indices = set(indices[:MAX_PLAYER_EPISODES])
    bytes_per_episode = _MAX_PLAYER_BYTES // len(player_indices)

    def draw(index: int) -> dict[str, Any] | None:
        return _draw_episode(
            evaluation,
            evaluation.episodes[index],
            output,
            with_videos=index in filmed_indices,
            player_bytes=bytes_per_episode if index in player_indices else None,
        )

    packed_episodes = {}
    threads = ThreadPoolExecutor(threads_per_process(1))
    with closing(Progress("drawing", len(indices), "episode")) as progress:
        try:
            for index, packed in zip(indices, threads.map(draw, indices)):
                if packed is not None:
                    packed_episodes[index] = packed
                progress.advance(1)
        finally:
            threads.shutdown(cancel_futures=True)  # After an error or Ctrl-C, the waiting episodes are not drawn.
    return packed_episodes


def _draw_episode(
    evaluation: Evaluation, episode: str, output: Output, with_videos: bool, player_bytes: int | None
) -> dict[str, Any] | None:
    """Write an episode's map.png and perhaps its videos. Given `player_bytes`, return it packed into that many."""
    folder = evaluation.folder_of(episode)
    recording = read_episode_recording(folder)
    by_step = read_by_step(folder)
    if len(by_step["step"]) != len(recording.poses):
        raise InputError(f"{folder / 'steps.csv'} no longer has a row for each step. Run the evaluation again.")

    title = f"{Path(evaluation.summary['agent']).name} in {episode}"
    canvas = Canvas.around(recording)
    last_snapshot = recording.snapshots[-1]
    last_frame = FrameRenderer(recording, canvas, title).draw(last_snapshot, step_caption(by_step, last_snapshot.step))
    with output.staging(folder) as staging:
        Image.fromarray(last_frame).save(staging / "map.png", compress_level=2)
        if with_videos:
            write_videos(recording, by_step, title, staging)
    if player_bytes is None:
        return None
    shown_by_step = {
        metric: rounded_for_display(by_step[metric], episode_decimals(metric, values))
        for metric, values in evaluation.values.items()
        if metric in by_step
    }
    trajectory = read_trajectory(folder, num_steps=len(recording.poses) - 1)
    return pack(recording, shown_by_step, trajectory, canvas, player_bytes)
