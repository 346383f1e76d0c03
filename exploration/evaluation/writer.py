"""Writing each episode's folder as it ends."""

from __future__ import annotations

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.external import ExternalAgent
from exploration.agents.gym import GymAgent
from exploration.builders.environments import build_view, evaluation_steps
from exploration.envs.datasets.episodes import Episode
from exploration.evaluation.files import EpisodeFacts, write_by_step, write_trajectory
from exploration.evaluation.recorder import Recorder
from exploration.metrics.maps import agent_map
from exploration.metrics.scorer import Score, Scorer
from exploration.rollout.loop import Observer, Transition
from exploration.runtime.outputs import Output
from exploration.runtime.user_files import UserFiles
from mapper.frames import compose, from_frame, window_around


class EpisodeWriter:
    """Show a rollout to all of `observers`, in their order."""

    name = "files"

    def __init__(
        self, config: CfgNode, agent: Actor, folders: Mapping[Episode, Path], user_files: UserFiles | None = None
    ) -> None:
        self._user_files = user_files or UserFiles()
        self._folders, self._classes, self._ended = folders, config.SEMANTIC.CLASSES, list[tuple[Score, int]]()
        scorer = Scorer(lambda score, row: self._ended.append((score, row)), not isinstance(agent, ExternalAgent))
        records = config.EVAL.VIEWS and not isinstance(agent, GymAgent)
        every = math.ceil(evaluation_steps(config) / max(config.EVAL.VIEWS, 1))
        self._recorder = Recorder(scorer, every, build_view(config), self._classes) if records else None
        self.observers: list[Observer] = [scorer, *([self._recorder] if self._recorder else []), self]

    def observe(self, transition: Transition) -> None:
        while self._ended:
            score, row = self._ended.pop()
            with Output("eval").staging(self._folders[transition.episodes[row]], last="episode.json") as staging:
                self._write(staging, transition, score, row)

    def _write(self, folder: Path, transition: Transition, score: Score, row: int) -> None:
        user_files = self._user_files.digests()
        write_by_step(folder, score.by_step)
        if score.poses is None or score.actions is None:  # a Gymnasium environment
            if video := transition.step.results[row].video:
                (folder / "video.webm").write_bytes(video)
            return EpisodeFacts(score.metrics, [], [], 0.0, user_files=user_files).save(folder)
        truth = transition.truth
        layout = truth.layouts[row]
        poses = compose(layout.scene.origin, score.poses)
        write_trajectory(folder, poses, score.actions, transition.step.results[row].collided)
        if transition.state.maps is not None:
            made = agent_map(transition, row)
            upright = made.resampled(window_around(made.corners_m, made.cell_m), made.cell_m)
            upright.trimmed().placed_at(layout.scene.origin).save(folder / "map.yaml")
        if self._recorder:
            self._recorder.recordings[row].save(folder)
        goal = from_frame(layout.scene.origin, truth.goals[row]).tolist() if np.isfinite(truth.goals[row, 0]) else []
        seen, start = transition.step.final_observation, poses[0, :, 0].ravel().tolist()
        target = self._classes[seen["target"][row] - 1] if "target" in seen else ""
        EpisodeFacts(score.metrics, start, goal, layout.explorable_m2, target, user_files).save(folder)
