"""Validation: evaluating the agent during training, on scenes that it does not learn from."""

from __future__ import annotations

import numpy as np
import torch
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.builders.environments import evaluation_steps, path_per_step_m
from exploration.builders.episodes import plan_episodes
from exploration.config import with_overrides
from exploration.distributed.workers import Workers
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.evaluation.running import run_from
from exploration.metrics.scorer import Scorer
from exploration.metrics.statistics import counted_at_budget


class Validation:
    """Evaluates the agent on the same episodes every time. They are shared out among the workers.

    Args:
        config: The run's config, whose section VALIDATION names the scenes and the number of episodes.
        agent: The agent that is being trained.
        workers: The job's workers.
    """

    def __init__(self, config: CfgNode, agent: Actor, workers: Workers) -> None:
        overrides = ["ENV.SCENES", config.VALIDATION.SCENES, "EVAL.EPISODES", config.VALIDATION.EPISODES, "SEED", 0]
        # An evaluation sets the process's number of threads, and must leave it as training has set it.
        overrides += ["THREADS", torch.get_num_threads()]
        self._config = with_overrides(config, overrides)
        self._episodes = plan_episodes(self._config)[workers.rank :: workers.size]
        self._agent = agent
        self._workers = workers

    def run(self) -> dict[str, float]:
        """Return each metric's mean over the episodes of all workers, or nothing if a signal has cut any short."""
        budget_steps = evaluation_steps(self._config)
        episode_metrics = []
        for worker_metrics in self._workers.all_gather(self._run_episodes()):
            for metrics in worker_metrics:
                if metrics is None:
                    return {}
                episode_metrics.append(counted_at_budget(metrics, budget_steps, path_per_step_m(self._config)))
        return {name: float(np.mean([metrics[name] for metrics in episode_metrics])) for name in episode_metrics[0]}

    def _run_episodes(self) -> list[dict[str, float] | None]:
        """Run this worker's episodes, and return the metrics of each, or None for one that did not finish."""
        if not self._episodes:
            return []
        scorer = Scorer()
        stop = self._workers.stop
        queue = EpisodeQueue(self._episodes)
        self._agent.sample_actions = self._config.EVAL.SAMPLE_ACTIONS
        run_from(self._config, self._agent, queue, len(self._episodes), [scorer], go_on=lambda _: not stop.is_requested)
        self._agent.sample_actions = True  # Training always samples.
        return [scorer.metrics.get(episode) for episode in self._episodes]
