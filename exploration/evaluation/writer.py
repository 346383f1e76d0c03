"""The rollout observer that writes each episode's folder as the episode ends."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.external import ExternalAgent
from exploration.builders.environments import backend_offers, build_view, evaluation_steps
from exploration.envs.datasets.episodes import Episode
from exploration.evaluation.files import EpisodeFacts, write_by_step, write_trajectory
from exploration.evaluation.recorder import Recorder
from exploration.metrics.floors import maps_by_floor
from exploration.metrics.scorer import TRUE_POSE, Score, Scorer
from exploration.rollout.loop import Observer, Transition
from exploration.runtime.outputs import Output
from exploration.runtime.user_files import UserFiles
from exploration.sim.layout import Layout
from mapper.frames import compose, from_frame, window_around
from mapper.grid.occupancy import OccupancyMap


class EpisodeWriter:
    """Scores and records episodes, and writes their files. It needs all of `observers` to be shown the rollout.

    Args:
        config: the evaluation's config.
        agent: the agent that is evaluated.
        folders: the folder for each episode's files.
        user_files: watches which files the user's code reads. Their digests are stored with each episode.

    Attributes:
        observers: the scorer, the recorder if there are to be pictures, and this writer, in the order they need.
    """

    name = "files"

    def __init__(
        self, config: CfgNode, agent: Actor, folders: Mapping[Episode, Path], user_files: UserFiles | None = None
    ) -> None:
        self._folders = folders
        self._user_files = user_files or UserFiles()
        self._class_names = config.SEMANTIC.CLASSES
        self._unwritten_scores: dict[int, Score] = {}

        # A user's class does not tell us where it believes itself to be.
        scorer = Scorer(on_end=self._keep_score, measure_pose=not isinstance(agent, ExternalAgent))
        self.observers: list[Observer] = [scorer]
        self._recorder: Recorder | None = None
        if config.EVAL.VIEWS and backend_offers(config).has_scenes:
            snapshot_period = math.ceil(evaluation_steps(config) / config.EVAL.VIEWS)
            self._recorder = Recorder(scorer, snapshot_period, build_view(config), self._class_names)
            self.observers.append(self._recorder)
        self.observers.append(self)

    def observe(self, transition: Transition) -> None:
        """Write the folders of the episodes that this step ended."""
        while self._unwritten_scores:
            row, score = self._unwritten_scores.popitem()
            folder = self._folders[transition.episodes[row]]
            with Output("eval").staging(folder, last="episode.json") as staging:
                write_by_step(staging, score.by_step)
                if transition.has_truth:
                    facts = self._write_scene_episode(staging, transition, score, row)
                else:
                    facts = self._write_gymnasium_episode(staging, transition, score, row)
                facts.save(staging)

    def _keep_score(self, score: Score, row: int) -> None:
        # The episode cannot be written yet, because the recorder has still to observe its last step.
        self._unwritten_scores[row] = score

    def _write_scene_episode(self, folder: Path, transition: Transition, score: Score, row: int) -> EpisodeFacts:
        """Write the trajectory, the map and the recording, and return the episode's facts."""
        assert score.poses is not None
        assert score.actions is not None
        layout = transition.truth.layouts[row]
        # The files are in the scene's own frame, in which its grid has this pose.
        grid_origin = layout.scene.origin
        poses = compose(grid_origin, score.poses)
        result = transition.step.results[row]
        write_trajectory(folder, poses, score.actions, result.collided, result.heights_m)
        if transition.state.maps is not None:
            _save_maps(folder, maps_by_floor(transition.state, transition.truth, row), layout)
        if self._recorder:
            self._recorder.recordings[row].save(folder)

        goal = transition.truth.goals[row]
        observation = transition.step.final_observation
        return EpisodeFacts(
            metrics=score.metrics,
            start=poses[0, :, TRUE_POSE].ravel().tolist(),
            goal=from_frame(grid_origin, goal).tolist() if np.isfinite(goal[0]) else [],
            explorable_m2=layout.total_explorable_m2,
            target=self._class_names[observation["target"][row] - 1] if "target" in observation else "",
            user_files=self._user_files.digests(),
        )

    def _write_gymnasium_episode(self, folder: Path, transition: Transition, score: Score, row: int) -> EpisodeFacts:
        """Write the video, if the episode was filmed, and return the episode's facts."""
        video = transition.step.results[row].video
        if video:
            (folder / "video.webm").write_bytes(video)
        user_files = self._user_files.digests()
        return EpisodeFacts(metrics=score.metrics, start=[], goal=[], explorable_m2=0.0, user_files=user_files)


def _save_maps(folder: Path, maps: Mapping[int, OccupancyMap], layout: Layout) -> None:
    """Write the map of the first of some floors, and in a building of several, that of each by its number from 1."""
    placed = {number: _aligned_with_grid(each).placed_at(layout.scene.origin) for number, each in maps.items()}
    files = next(iter(placed.values())).files(folder / "map.yaml")
    if len(layout.floors) > 1:
        for number, floor_map in placed.items():
            files.update(floor_map.files(folder / f"map_floor_{number + 1}.yaml"))
    for path, content in files.items():  # The folder is published as a whole, so no file needs to be atomic itself.
        path.write_bytes(content)


def _aligned_with_grid(occupancy_map: OccupancyMap) -> OccupancyMap:
    """Return the known part of a map, resampled so that its cells are parallel to the axes of its frame."""
    window = window_around(occupancy_map.corners_m, occupancy_map.cell_m)
    return occupancy_map.resampled(window, occupancy_map.cell_m).trimmed()
