"""Evaluating the agent in training, on scenes that it does not learn from."""

from __future__ import annotations

import numpy as np
import torch
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.builders.environments import evaluation_steps
from exploration.builders.episodes import plan_episodes
from exploration.config import with_overrides
from exploration.distributed.workers import Workers
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.evaluation.running import run_from
from exploration.metrics.scorer import Scorer
from exploration.metrics.statistics import counted_at_budget


class Validation:
    """The same episodes every time, shared out among the workers."""

    def __init__(self, config: CfgNode, agent: Actor, workers: Workers) -> None:
        section = config.VALIDATION
        keys = ["ENV.SCENES", section.SCENES, "EVAL.EPISODES", section.EPISODES, "SEED", 0]
        self._config = with_overrides(config, [*keys, "THREADS", torch.get_num_threads()])
        self._episodes = plan_episodes(self._config)[workers.rank :: workers.size]
        self._agent, self._workers = agent, workers

    def run(self) -> dict[str, float]:
        """The means over all workers' episodes; nothing if a signal has cut any short."""
        agent, scorer, stop = self._agent, Scorer(), self._workers.stop
        agent.sample_actions = self._config.EVAL.SAMPLE_ACTIONS
        if self._episodes:
            source, rows = EpisodeQueue(self._episodes), len(self._episodes)
            run_from(self._config, agent, source, rows, [scorer], go_on=lambda _: not stop.signal_number)
        agent.sample_actions = True
        shares = self._workers.all_gather([scorer.metrics.get(episode) for episode in self._episodes])
        if any(None in share for share in shares):
            return {}
        episodes = [counted_at_budget(one, evaluation_steps(self._config)) for share in shares for one in share if one]
        return {name: float(np.mean([episode[name] for episode in episodes])) for name in episodes[0]}
