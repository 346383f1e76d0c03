"""Building a worker's environments, and the collector that runs the agent in them."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np

from exploration.agents.acting import Actor
from exploration.agents.hierarchical import Agent
from exploration.builders.environments import backend_offers, build_environments, training_steps
from exploration.distributed.shared_memory import IdleWork
from exploration.envs.background import InBackground
from exploration.envs.records import Environments
from exploration.rollout.loop import Observer, Rollout
from exploration.training.builders.parts import RunParts
from exploration.training.collector import Collector
from exploration.training.learners.local_learner import LocalLearner
from mapper.teams import rows_of
from policies.goals.lookahead.policy import LookaheadGoals

#: Under MAPPER.COLLECT_BY_DEPTH, the anticipator runs on only one in so many samples, to score it for the log.
_SAMPLES_PER_SCORE = 8


@contextmanager
def open_environments(parts: RunParts) -> Iterator[list[Environments]]:
    """Yield the worker's batches of environments, and close them afterwards.

    There is one batch, or with TRAIN.DOUBLE_BUFFER two halves, which step in a background thread.
    """
    config = parts.config
    episode_steps = training_steps(config)
    sensors = parts.agent.sensors
    batches: list[Environments] = []
    with ExitStack() as stack:
        if config.TRAIN.DOUBLE_BUFFER and config.ENV.NUM_ENVS > 1:
            thread = ThreadPoolExecutor(max_workers=1)
            for teams in np.array_split(np.arange(config.ENV.NUM_ENVS), 2):
                rows = rows_of(teams, config.ENV.NUM_AGENTS)
                half = build_environments(config, parts.episodes, episode_steps, sensors, rows)
                batches.append(stack.enter_context(closing(InBackground(half, thread))))
        else:
            whole = build_environments(config, parts.episodes, episode_steps, sensors)
            batches.append(stack.enter_context(closing(whole)))
        yield batches


def build_collector(parts: RunParts, environments: Sequence[Environments], episode_logger: Observer) -> Collector:
    """Begin the first episodes, and return a collector whose steps the learners and the logger observe."""
    agent = _collecting_agent(parts)
    observers = [*parts.learners, episode_logger]
    rollouts = [Rollout(agent, batch, observers, parts.watch) for batch in environments]
    # Preemption depends on timing, so a deterministic run goes without it.
    preempt_share = 1.0 if parts.config.COMPUTE.DETERMINISTIC else parts.config.WORKERS.PREEMPT_SHARE
    return Collector(rollouts, parts.round_steps, parts.workers, preempt_share)


def build_idle_work(parts: RunParts) -> IdleWork | None:
    """Return what a worker does while it waits for the others: it generates the buildings of its next visits.

    Buildings differ widely in cost, and so does the number that a round needs. A worker that was quick in one round
    thus has less to do in a later one.
    """
    if not backend_offers(parts.config).has_scenes:
        return None
    return partial(parts.episodes.generate_ahead, parts.config.ROBOT.RADIUS_M)


def _collecting_agent(parts: RunParts) -> Actor:
    """Return the agent that gathers the training steps. It shares its networks with `parts.agent`.

    A local policy must learn from what its own actions do, so recovery does not take over from one that is learning.
    The layout predictor needs only maps, and `frontier`, which is the search's fallback, gathers those much faster.
    """
    trains_local_policy = any(isinstance(learner, LocalLearner) for learner in parts.learners)
    agent = parts.agent
    if not isinstance(agent, Agent):
        return agent
    if agent.mapper.layout_predictor and isinstance(agent.global_policy, LookaheadGoals):
        agent = replace(agent, global_policy=agent.global_policy.fallback)
    if parts.config.MAPPER.COLLECT_BY_DEPTH and agent.mapper.anticipator is not None:
        score_every = _SAMPLES_PER_SCORE * parts.config.MAPPER.REPLAY_EVERY
        mapper = replace(agent.mapper, always_use_depth=True, anticipation_fusion=None, anticipate_every=score_every)
        agent = replace(agent, mapper=mapper)
    return replace(agent, recovery=None) if trains_local_policy else agent
