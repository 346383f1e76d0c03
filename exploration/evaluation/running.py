"""Running an agent on episodes, in this process."""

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
    """Run all of these episodes, with a progress bar.

    Args:
        config: describes the environments.
        agent: chooses the actions.
        episodes: the episodes to run.
        observers: are shown every step, in this order. A `Scorer` among them collects the metrics.
        watch: if given, collects the time that each stage takes.

    Returns:
        The number of steps taken, summed over all robots.
    """
    with closing(Progress("evaluating", len(episodes) * evaluation_steps(config), "step")) as progress:

        def show_progress(budget_used: int) -> bool:
            progress.advance(budget_used)
            return True

        return run_from(config, agent, EpisodeQueue(episodes), len(episodes), observers, show_progress, watch)


def run_from(
    config: CfgNode,
    agent: Actor,
    source: EpisodeSource,
    num_episodes: int,
    observers: Sequence[Observer],
    go_on: Callable[[int], bool],
    watch: Stopwatch | None = None,
) -> int:
    """Run episodes from a source, until it has no more or `go_on` says to stop.

    Args:
        config: describes the environments.
        agent: chooses the actions.
        source: hands out the episodes.
        num_episodes: how many episodes to choose the batch size for. The batch is never larger than this.
        observers: are shown every step, in this order.
        go_on: is called after each step of the batch, and returns whether to continue. It is told how many steps of
            the episodes' budgets that step used up. An episode that ends early uses up the rest of its budget.
        watch: if given, collects the time that each stage takes.

    Returns:
        The number of steps taken, summed over all robots.
    """
    config = with_overrides(config, ["ENV.NUM_ENVS", batch_size(config, num_episodes)])
    limit_threads(config.THREADS)
    keep_freed_memory()
    unused_budget = _UnusedBudget()
    total_steps = 0
    with closing(build_environments(config, source, evaluation_steps(config), agent.sensors)) as environments:
        rollout = Rollout(agent, environments, [*observers, unused_budget], watch or Stopwatch())
        while rollout.running:
            robots_moved = rollout.advance()
            total_steps += robots_moved
            teams_moved = robots_moved // config.ENV.NUM_AGENTS
            if not go_on(teams_moved + unused_budget.steps):
                break
    return total_steps


def batch_size(config: CfgNode, num_episodes: int) -> int:
    """Return how many environments a process steps together to run so many episodes."""
    # The batches are of equal size, since a last one that is nearly empty would cost almost as much as a full one.
    num_batches = math.ceil(num_episodes / config.ENV.NUM_ENVS)
    return math.ceil(num_episodes / num_batches)


class _UnusedBudget:
    """An observer that counts the steps that were still left to the episodes that ended in the last step."""

    name = "metrics"

    def __init__(self) -> None:
        self.steps = 0

    def observe(self, transition: Transition) -> None:
        self.steps = sum(result.budget - result.steps for result in transition.step.results.values())
