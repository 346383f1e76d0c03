"""Running an agent over episodes, in this process."""

from __future__ import annotations

import math
from collections.abc import Sequence
from contextlib import closing
from typing import Callable

from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.builders.environments import build_environments, evaluation_steps
from exploration.config import with_overrides
from exploration.envs.datasets.episodes import Episode, EpisodeQueue, EpisodeSource
from exploration.rollout.loop import Observer, Rollout, Transition
from exploration.runtime.machine import keep_freed_memory, limit_threads
from exploration.runtime.progress import Progress
from exploration.runtime.stopwatch import Stopwatch


def run_episodes(
    config: CfgNode,
    agent: Actor,
    episodes: Sequence[Episode],
    observers: Sequence[Observer],
    watch: Stopwatch | None = None,
) -> int:
    """Run them all, in front of the observers, and show the progress. Returns the steps taken."""
    with closing(Progress("evaluating", len(episodes) * evaluation_steps(config), "step")) as progress:

        def show(budget_used: int) -> bool:
            progress.advance(budget_used)
            return True

        return run_from(config, agent, EpisodeQueue(episodes), len(episodes), observers, show, watch)


def run_from(
    config: CfgNode,
    agent: Actor,
    source: EpisodeSource,
    most_rows: int,
    observers: Sequence[Observer],
    go_on: Callable[[int], bool],
    watch: Stopwatch | None = None,
) -> int:
    """Returns the steps taken. After each, `go_on` is told how much of the episodes' budgets it has used up."""
    steps = 0
    spare = _SpareSteps()
    config = with_overrides(config, ["ENV.NUM_ENVS", batch_size(config, most_rows)])
    limit_threads(config.THREADS)
    keep_freed_memory()
    with closing(build_environments(config, source, evaluation_steps(config), agent.sensors)) as envs:
        rollout = Rollout(agent, envs, [*observers, spare], watch or Stopwatch())
        while rollout.running:
            taken = rollout.advance()
            steps += taken
            if not go_on(taken // config.ENV.NUM_AGENTS + spare.last):
                break
    return steps


def batch_size(config: CfgNode, episodes: int) -> int:
    """Return how many environments a process steps together to run so many episodes."""
    # Batches of equal size, since a last one that is nearly empty would cost almost as much as a full one.
    return math.ceil(episodes / math.ceil(episodes / config.ENV.NUM_ENVS))


class _SpareSteps:
    """Of the episodes that the last step ended."""

    name, last = "metrics", 0

    def observe(self, transition: Transition) -> None:
        self.last = sum(result.budget - result.steps for result in transition.step.results.values())
