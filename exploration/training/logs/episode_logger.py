"""The observer that logs what happens in training's episodes."""

from __future__ import annotations

from pathlib import Path
from typing import Callable, Optional

import numpy as np

from exploration.envs.records import EpisodeResult
from exploration.metrics.maps import agent_map, episode_metrics, step_pose_errors
from exploration.metrics.statistics import counted_at_budget
from exploration.rollout.loop import Transition
from exploration.sim.layout import Layout
from exploration.training.logs.training_log import TrainingLog
from mapper.grid.occupancy import OccupancyMap
from mapper.io.atomic import write_atomically

#: Draws a finished episode as an RGB image [height, width, 3]. It is given the scene's true layout, the episode's
#: result, and the agent's map in the layout's frame, or None if the agent keeps no map.
DrawEpisode = Callable[[Layout, EpisodeResult, Optional[OccupancyMap]], np.ndarray]

#: Odometry that is off by less than this is exact but for rounding, and its errors are not worth logging.
_ROUNDING_ERROR_M = 1e-9


class EpisodeLogger:
    """Logs the errors of the pose at each step, and each finished episode's metrics, picture and video.

    Args:
        log: The log that gets the numbers and the pictures.
        run: The run's folder, which gets the videos.
        rank: This worker's rank, for the names of the videos.
        step_m: The most that one step adds to an episode's path.
        draw_episode: Draws a finished episode. Without it, no pictures are logged.
    """

    name = "episodes"

    def __init__(
        self, log: TrainingLog, run: Path, rank: int, step_m: float, draw_episode: DrawEpisode | None = None
    ) -> None:
        self._log = log
        self._video_folder = run / "videos"
        self._rank = rank
        self._step_m = step_m
        self._draw_episode = draw_episode

    def observe(self, transition: Transition) -> None:
        """Log one step of all robots."""
        if transition.perceived:
            pose_errors = step_pose_errors(transition)
            if pose_errors.get("odometry_step_error_m", 0) > _ROUNDING_ERROR_M:
                self._log.record("pose", pose_errors)
        for row, result in transition.step.results.items():
            self._log_episode(transition, row, result)

    def _log_episode(self, transition: Transition, row: int, result: EpisodeResult) -> None:
        if result.video:
            name = f"worker-{self._rank}-episode-{transition.episodes[row].number}.webm"
            write_atomically(self._video_folder / name, result.video)
        if not transition.has_truth:  # A Gymnasium environment has no scene to score a map against.
            self._log.record("episode", result.metrics)
            return

        self._log.record("episode", counted_at_budget(episode_metrics(transition, row), result.budget, self._step_m))
        if self._draw_episode is not None and self._log.wants_picture:
            final_map = agent_map(transition, row) if transition.state.maps else None
            self._log.record_picture(self._draw_episode(transition.truth.layouts[row], result, final_map))
