"""What environments and backends promise, and the records that they hand on."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Callable, NamedTuple, Protocol

import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.sim.layout import Layout


class Start(NamedTuple):
    """In the grid's frame. A backend may move both a little, to where its robot fits."""

    pose: np.ndarray
    goal: np.ndarray | None = None


#: Is told of a row's new episode and its layout.
Placement = Callable[[int, Episode, Layout], Start]


@dataclass(frozen=True)
class Truth:
    """What the agent must not see. Poses are in the frame of the layout's grid; `starts` are the episodes' frames:
    where the robot, or the first of its team, began.
    """

    episodes: Mapping[int, Episode]
    layouts: Mapping[int, Layout]
    starts: np.ndarray
    poses: np.ndarray
    collided: np.ndarray
    #: The length of the last move.
    moved_m: np.ndarray
    #: Who has left the layout's floor.
    away: np.ndarray
    #: NaN where there is no goal, or the backend does not measure the way to it.
    goals: np.ndarray
    to_goal_m: np.ndarray
    team_size: int = 1

    def leaders(self, rows: np.ndarray) -> list[int]:
        """The rows that stand for the teams of these."""
        return rows[:: self.team_size].tolist()

    @classmethod
    def blank(cls, rows: int, team_size: int = 1) -> Truth:
        poses, nobody, unknown = np.zeros((rows, 3)), np.zeros(rows, bool), np.full(rows, np.nan)
        return cls({}, {}, poses, poses, nobody, np.zeros(rows), nobody, np.full((rows, 2), np.nan), unknown, team_size)


@dataclass(frozen=True)
class EpisodeResult:
    """The task's metrics (NaN means "never"), and the cells seen. `by_step`, `poses` [step, robot, 3] and
    `collided` [step, robot] run from the start on.
    """

    metrics: dict[str, float]
    by_step: dict[str, np.ndarray]
    poses: np.ndarray
    collided: np.ndarray
    seen: np.ndarray
    budget: int
    #: From a Gymnasium environment: its exploration hint, and the episode as WebM.
    hint: Mapping[str, Any] | None = None
    video: bytes = b""


@dataclass(frozen=True)
class Step:
    """A row whose episode ends starts its next one within the same step.

    The `final_` fields show every row as its action left it; `observation` and `truth` differ from them only in rows
    that were reset. `rows` are those that have an episode to go on with, and `results` are by the first row of each
    team whose episode ended.
    """

    rows: np.ndarray
    observation: Mapping[str, np.ndarray]
    truth: Truth
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    final_observation: Mapping[str, np.ndarray]
    final_truth: Truth
    results: Mapping[int, EpisodeResult]
    #: What each robot's team had seen before the step, in our own tasks.
    seen_m2: np.ndarray | None = None

    @property
    def ended(self) -> np.ndarray:
        return self.terminated | self.truncated


class Environments(Protocol):
    def reset(self) -> Step: ...

    def send(self, actions: np.ndarray) -> None: ...

    def receive(self) -> Step: ...

    def close(self) -> None: ...


class Backend(Protocol):
    """A batch of simulators. Nothing that one hands out is changed afterwards."""

    @property
    def truth(self) -> Truth: ...

    def begin(self, episodes: Mapping[int, Episode], place: Placement) -> None:
        """Put these rows at the start of these episodes."""

    def move(self, actions: np.ndarray, rows: np.ndarray) -> None:
        """The embedded backend also takes [batch, (forward, left, stop)]: shares of a step and a turn, and a flag."""

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]: ...

    def close(self) -> None: ...
