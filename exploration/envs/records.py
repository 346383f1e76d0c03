"""The interfaces of environments and backends, and the records that they hand out.

A batch has one row for each robot, and the robots of a team take consecutive rows. Poses are (x, y, yaw), in metres and
radians. The grid frame is that of a scene's grid. The episode frame is the pose at which the robot, or the first robot
of its team, started. Heights are the z of the scene's own frame.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple, Protocol

import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.sim.layout import Layout

#: The columns of a continuous action: shares of the robot's step and turn, from -1 to 1, and 1 to stop or else 0.
FORWARD_SHARE = 0
TURN_SHARE = 1
STOP_FLAG = 2


class Start(NamedTuple):
    """Where an episode starts, in the grid frame. A backend may move both a little, to where its robot fits.

    Attributes:
        pose: The robot's (x, y, yaw).
        goal: The (x, y) to go to, if the task has a goal.
        height_m: The z of the floor under the robot. By default it is on the floor that `place` was given.
        goal_height_m: The same for the goal.
    """

    pose: np.ndarray
    goal: np.ndarray | None = None
    height_m: float | None = None
    goal_height_m: float | None = None

    def points_in(self, layout: Layout) -> tuple[np.ndarray, np.ndarray]:
        """Return the start's and the goal's (x, y, z), given the layout of `place`. Without a goal, that one is NaN."""
        start = np.append(self.pose[:2], layout.height_at(self.pose) if self.height_m is None else self.height_m)
        if self.goal is None:
            return start, np.full(3, np.nan)
        goal_height_m = layout.height_at(self.goal) if self.goal_height_m is None else self.goal_height_m
        return start, np.append(self.goal, goal_height_m)


#: Chooses a start, given a row, its new episode and that episode's layout. `Objective.place` is such a function.
Placement = Callable[[int, Episode, Layout], Start]


@dataclass(frozen=True)
class Truth:
    """The simulator's ground truth. Rewards, labels and metrics may read it, and the agent must not.

    Attributes:
        episodes: The latest episode of each row that has had one.
        layouts: The scene of that episode, with the places that the robot can reach. In a building of several floors,
            it is the floor that the robot is on.
        starts: [batch, 3] origin of the episode frame, in the grid frame.
        poses: [batch, 3] poses of the robots, in the grid frame.
        collided: [batch] whether the last move hit something.
        moved_m: [batch] length of the last move.
        away: [batch] whether the robot has left the part of the building that its layouts describe.
        goals: [batch, (x, y)] goals in the grid frame, or NaN where there is none.
        to_goal_m: [batch] geodesic distance to the goal, or NaN where the backend does not measure it.
        heights_m: [batch] z of the floor under each robot.
        start_heights_m: [batch] z of the origin of the episode frame.
        goal_heights_m: [batch] z of the floor at the goal, or NaN where there is none.
        team_size: The number of robots in each episode.
    """

    episodes: Mapping[int, Episode]
    layouts: Mapping[int, Layout]
    starts: np.ndarray
    poses: np.ndarray
    collided: np.ndarray
    moved_m: np.ndarray
    away: np.ndarray
    goals: np.ndarray
    to_goal_m: np.ndarray
    heights_m: np.ndarray
    start_heights_m: np.ndarray
    goal_heights_m: np.ndarray
    team_size: int = 1

    def position(self, row: int) -> np.ndarray:
        """Return where a robot stands: (x, y) in the grid frame, and the z of the floor there."""
        return np.array([self.poses[row, 0], self.poses[row, 1], self.heights_m[row]])

    def leaders(self, rows: np.ndarray) -> list[int]:
        """Return the first row of each team, given the sorted rows of whole teams."""
        return rows[:: self.team_size].tolist()

    @classmethod
    def blank(cls, rows: int, team_size: int = 1) -> Truth:
        """Return the truth of a batch of `rows` robots before any episode has begun."""
        return cls(
            episodes={},
            layouts={},
            starts=np.zeros((rows, 3)),
            poses=np.zeros((rows, 3)),
            collided=np.zeros(rows, bool),
            moved_m=np.zeros(rows),
            away=np.zeros(rows, bool),
            goals=np.full((rows, 2), np.nan),
            to_goal_m=np.full(rows, np.nan),
            heights_m=np.zeros(rows),
            start_heights_m=np.zeros(rows),
            goal_heights_m=np.full(rows, np.nan),
            team_size=team_size,
        )


class TrueTrajectory(NamedTuple):
    """What the robots of an episode really did. Step 0 is the start.

    Attributes:
        poses: [steps + 1, robot, 3] poses in the grid frame.
        collided: [steps + 1, robot] whether the step hit something.
        seen: [y, x] mask of the cells of the scene's grid that the team saw, on the floor where its first robot ended.
        heights_m: [steps + 1, robot] z of the floor under the robot.
    """

    poses: np.ndarray
    collided: np.ndarray
    seen: np.ndarray
    heights_m: np.ndarray


@dataclass(frozen=True)
class EpisodeResult:
    """The outcome of an episode that has ended.

    Attributes:
        metrics: The episode's metrics by name. NaN in a count of steps means "never".
        by_step: Metrics [steps + 1] at each step, from the start on.
        budget: The most steps that the episode was allowed.
        trajectory: What the robots really did, or None in a Gymnasium environment.
        hint: A Gymnasium environment's exploration hint, if it gave one.
        video: A Gymnasium environment's episode as WebM, if it was filmed.
    """

    metrics: dict[str, float]
    by_step: dict[str, np.ndarray]
    budget: int
    trajectory: TrueTrajectory | None = None
    hint: Mapping[str, Any] | None = None
    video: bytes = b""

    @property
    def steps(self) -> int:
        """The number of steps that the episode took."""
        return int(self.metrics["steps"])

    @property
    def poses(self) -> np.ndarray:
        """The true poses [steps + 1, robot, 3] in the grid frame, of an episode that has a `trajectory`."""
        return self._trajectory.poses

    @property
    def heights_m(self) -> np.ndarray:
        """The z [steps + 1, robot] of the floor under each robot, of an episode that has a `trajectory`."""
        return self._trajectory.heights_m

    @property
    def collided(self) -> np.ndarray:
        """The collisions [steps + 1, robot], of an episode that has a `trajectory`."""
        return self._trajectory.collided

    @property
    def seen(self) -> np.ndarray:
        """The mask [y, x] of the cells seen, of an episode that has a `trajectory`."""
        return self._trajectory.seen

    @property
    def _trajectory(self) -> TrueTrajectory:
        assert self.trajectory is not None, "A Gymnasium environment has no poses."
        return self.trajectory


class StepTruth(NamedTuple):
    """The ground truth that goes with the two observations of a `Step`.

    Attributes:
        current: The truth of `Step.observation`.
        final: The truth of `Step.final_observation`.
    """

    current: Truth
    final: Truth


@dataclass(frozen=True)
class Step:
    """What a batch of environments returns from a reset or a step.

    A row whose episode ends starts its next one within the same step. The `final_` values show every row as its action
    left it. The others show what the agent acts on next, and differ from them only in the rows that were reset.

    Attributes:
        rows: The indices of the rows that have an episode to go on with.
        episodes: The latest episode of each row that has had one.
        observation: Arrays [batch, ...] by name, after any resets.
        final_observation: The same, before any resets.
        reward: [batch] rewards.
        terminated: [batch] whether the episode came to its own end, so that no more reward could follow.
        truncated: [batch] whether the step budget cut the episode short.
        results: The outcome of each episode that ended, by the first row of its team.
        ground_truth: The simulator's state, or None in a Gymnasium environment.
        seen_m2: [batch] area that the robot's team had seen before the step. None after a reset, and in Gymnasium.
    """

    rows: np.ndarray
    episodes: Mapping[int, Episode]
    observation: Mapping[str, np.ndarray]
    final_observation: Mapping[str, np.ndarray]
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    results: Mapping[int, EpisodeResult]
    ground_truth: StepTruth | None = None
    seen_m2: np.ndarray | None = None

    @classmethod
    def first(
        cls,
        batch_size: int,
        rows: np.ndarray,
        episodes: Mapping[int, Episode],
        observation: Mapping[str, np.ndarray],
        truth: Truth | None = None,
    ) -> Step:
        """Return the step of a reset, in which nothing is earned and nothing ends."""
        return cls(
            rows=rows,
            episodes=episodes,
            observation=observation,
            final_observation=observation,
            reward=np.zeros(batch_size),
            terminated=np.zeros(batch_size, bool),
            truncated=np.zeros(batch_size, bool),
            results={},
            ground_truth=None if truth is None else StepTruth(current=truth, final=truth),
        )

    @property
    def ended(self) -> np.ndarray:
        """[batch] whether the episode ended in this step, in either way."""
        return self.terminated | self.truncated

    @property
    def team_size(self) -> int:
        """The number of consecutive rows that share an episode."""
        return 1 if self.ground_truth is None else self.ground_truth.current.team_size

    @property
    def truth(self) -> Truth:
        """The truth after any resets, in an environment that has a `ground_truth`."""
        assert self.ground_truth is not None, "A Gymnasium environment has no ground truth."
        return self.ground_truth.current

    @property
    def final_truth(self) -> Truth:
        """The truth before any resets, in an environment that has a `ground_truth`."""
        assert self.ground_truth is not None, "A Gymnasium environment has no ground truth."
        return self.ground_truth.final


class Environments(Protocol):
    """A batch of environments, as the rollout loop uses it. A step has two halves, so that other work fits between."""

    def reset(self) -> Step:
        """Start an episode in every row for which there is one, and return the first observations."""
        ...

    def send(self, actions: np.ndarray) -> None:
        """Hand over the actions [batch, ...] of the next step."""

    def receive(self) -> Step:
        """Finish the step whose actions were sent, and return its outcome."""
        ...

    def close(self) -> None:
        """Release the simulators."""


class Backend(Protocol):
    """A batch of simulators, on which any task can run. Register one in `builders.environments.BACKENDS`.

    A backend must not change a `Truth` or an array after it has handed it out, because observers keep them.
    """

    @property
    def truth(self) -> Truth:
        """The present ground truth. Before the first episode, it is `Truth.blank`."""
        ...

    def begin(self, episodes: Mapping[int, Episode], place: Placement) -> None:
        """Load the scenes of new episodes, and put the robots at their starts.

        Args:
            episodes: The new episode of each row that starts one. There may be none.
            place: Gives the start and the goal. Call it once for each of these rows, in their order.
        """

    def move(self, actions: np.ndarray, rows: np.ndarray) -> None:
        """Carry out one action for each of `rows`.

        Args:
            actions: [batch] actions of `mapper.robot`. A backend that offers velocities also takes [batch, 3], with
                the columns `FORWARD_SHARE`, `TURN_SHARE` and `STOP_FLAG`.
            rows: The indices of the rows that move.
        """

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return what the robots sense. `exploration.envs.sensors.Sensors.observation` adds the noise.

        Args:
            rows: The indices of the rows to render. The values of the other rows are not read.

        Returns:
            New arrays by name: "depth" [batch, height, width] in metres, with 0 for no reading; "odometry" [batch, 3]
            in the episode frame; and the other sensors that were asked for.
        """
        ...

    def close(self) -> None:
        """Release the simulators."""
