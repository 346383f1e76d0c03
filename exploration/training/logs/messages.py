"""What a run tells the user when it starts and when it ends."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

from tabulate import tabulate

from exploration.agents.acting import Actor
from exploration.distributed.workers import Workers
from exploration.training.learners.interface import Learner, learner_name_for

logger = logging.getLogger(__name__)


def log_start_of_run(
    run: Path, steps_done: int, workers: Workers, agent: Actor, learners: Sequence[Learner], round_steps: int
) -> None:
    """Say where this worker runs and at which step the run resumes, and show a table of the agent's networks."""
    if workers.size > 1:
        logger.info(
            "Worker %d of %d is on %s; gradients go by %s.", workers.rank, workers.size, workers.device, workers.backend
        )
    if steps_done:
        logger.info("Resuming %s at step %s.", run, f"{steps_done:,}")
    logger.info("%s", _table_of_networks(agent, learners, round_steps))


def log_end_of_run(run: Path, steps_done: int, learners: Sequence[Learner]) -> None:
    """Say how far the run has come, and warn of each learner that has never had its turn."""
    for learner in learners:
        if steps_done and learner.optimiser.steps == 0:
            logger.warning("The run was shorter than %s.PERIOD, so that part has not learned.", learner.name.upper())
    logger.info("%s has been trained for %s steps.", run, f"{steps_done:,}")


def _table_of_networks(agent: Actor, learners: Sequence[Learner], round_steps: int) -> str:
    """Return a table with each network's number of weights, the size of its learner's storage, and its period."""
    learners_by_name = {learner.name: learner for learner in learners}
    table = []
    for part, network in agent.networks.items():
        num_weights = f"{sum(parameter.numel() for parameter in network.parameters()):,}"
        learner = learners_by_name.get(learner_name_for(part))
        if learner is None:
            table.append([part, num_weights, "none", "frozen"])
        else:
            storage = f"{learner.storage_bytes / 1e6:,.1f} MB"
            table.append([part, num_weights, storage, f"{learner.period * round_steps} steps"])
    return tabulate(table, ["part", "weights", "store", "updated every"], disable_numparse=True)
