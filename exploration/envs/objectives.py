"""The part of a task that you write: where episodes start, when they end, their rewards and their metrics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from exploration.envs.capabilities import TaskNeeds
from exploration.envs.datasets.episode_files import ListedEpisode
from exploration.envs.datasets.episodes import Episode
from exploration.envs.records import Start, Truth
from exploration.envs.team_starts import teammate_start
from exploration.sim.layout import Layout
from mapper.frames import relative


class Gains(NamedTuple):
    """The area that each robot has newly seen in one step. For a robot without teammates, the two are equal.

    Attributes:
        own_m2: [batch] area that this robot had not seen before.
        first_m2: [batch] area that no robot of its team had seen before.
    """

    own_m2: np.ndarray
    first_m2: np.ndarray


@dataclass(frozen=True)
class TeamRules:
    """How the robots of a team start, and how they share rewards.

    Attributes:
        size: The number of robots in a team. They take consecutive rows of the batch.
        start_together: Whether they start side by side, and not spread over the scene.
        own_share: The share of a robot's reward that is for its own gain. The rest is for the team's mean gain.
        overlap_penalty: The cost of each m² that is new to a robot but that a teammate has already seen.
    """

    size: int = 1
    start_together: bool = False
    own_share: float = 0.5
    overlap_penalty: float = 0.0


class Objective:
    """The rules of a task. Subclass this, or a shipped task, and register it in `builders.environments.TASKS`.

    One objective serves a whole batch of robots, which are called rows. An episode calls `place` and `begin` at its
    start, then `observe`, `rewards` and `finished` at every step, and `by_step` at its end. Only `rewards` has no
    default.

    Attributes:
        needs: What the task needs from the agent and the simulator.
        default_steps: The step budget of an evaluation's episodes, unless EVAL.EPISODE_STEPS sets another.
        team: The rules for teams. Until `form_teams` is called, each robot is alone.
    """

    needs = TaskNeeds()
    default_steps = 500
    team = TeamRules()

    def form_teams(self, rules: TeamRules) -> None:
        """Keep the rules in `team`. This is called once, before any episode, if `needs.teams` is true.

        Args:
            rules: The teams' size, which may be 1, and the config's TEAM section.
        """
        self.team = rules

    def place(self, row: int, episode: Episode, layout: Layout) -> Start:
        """Choose where a robot starts: by default, where the episode's file says, or else at a random free pose.

        A team's rows come in their order. By default, each further robot starts on the same floor, clear of those
        before it.

        Args:
            row: The robot's row of the batch.
            episode: The episode that starts. Draw random numbers from `episode.rng`, so that it can be repeated.
            layout: The scene, and where in it the robot can stand. Any other floors are in `layout.floors`.

        Returns:
            The start and, if there is one, the goal, in the frame of the layout's grid.
        """
        floor = layout if episode.listed else layout.random_floor(episode.rng("floor"))
        if row % self.team.size == 0:
            pose = listed_pose(episode.listed, floor) if episode.listed else floor.random_pose(episode.rng("start"))
            self._team_starts = [pose]
        else:
            pose = teammate_start(episode, floor, self._team_starts, self.team.start_together, self.team.size)
            self._team_starts.append(pose)
        return Start(pose, height_m=floor.height_at(pose))

    def begin(self, truth: Truth, rows: np.ndarray) -> None:
        """Reset whatever the task keeps for the rows whose episodes start.

        Args:
            truth: The true state, with these robots where `place` asked, or as near as they fit.
            rows: The indices of those rows. There may be none.
        """

    def observe(self) -> dict[str, np.ndarray]:
        """Return what the task adds to the observation, such as the goal.

        Returns:
            New arrays [batch, ...], by name. The caller writes to them.
        """
        return {}

    def rewards(self, truth: Truth, rows: np.ndarray, stopped: np.ndarray, gains: Gains) -> np.ndarray:
        """Return the rewards of the step that has just been taken. This is the place to update the task's own state.

        Args:
            truth: The true state after the step. A reward may read it, although the agent may not.
            rows: The indices of the rows that have an episode running. The rewards of the others are ignored.
            stopped: [batch] whether the robot, with all its team, has ended the episode by the stop action.
            gains: The area that each robot has newly seen.

        Returns:
            [batch] rewards.
        """
        raise NotImplementedError

    def finished(self, truth: Truth, rows: np.ndarray) -> np.ndarray | None:
        """Return whose episodes the task itself ends at this step. This is called after `rewards`.

        Such an episode is terminated, not truncated. A team's episode ends when that of any of its robots does.

        Args:
            truth: The true state after the step.
            rows: The indices of the rows that have an episode running.

        Returns:
            [batch] booleans, or None if only the stop action and the step budget end an episode.
        """
        return None

    def by_step(self, row: int, stopped: bool, path_m: np.ndarray) -> dict[str, np.ndarray]:
        """Return the task's own metrics at each step of an episode that has just ended.

        Args:
            row: The row of the robot, or of the first robot of the team.
            stopped: Whether its last action was to stop.
            path_m: [steps + 1] length of the path so far, beginning with 0 at the start.

        Returns:
            Arrays [steps + 1], by the metric's name. The last value of each is the episode's metric. The names of the
            shared metrics are refused. A metric named "success" must be 0 or 1, and is reported as a rate.
        """
        return {}


def listed_pose(listed: ListedEpisode, layout: Layout) -> np.ndarray:
    """Return the start of an episode from a file, as (x, y, yaw) in the frame of the layout's grid."""
    x, y = listed.start[:2]
    return relative(layout.scene.origin, np.array([x, y, listed.yaw]))
