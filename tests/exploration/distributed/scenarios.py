"""Run as each of three workers: `python -m ... FOLDER`. Leaves what it found in FOLDER/RANK.pt."""

import sys
import time
from dataclasses import fields
from pathlib import Path

import numpy as np
import torch

from exploration.builders import environments as environment_builders
from exploration.config import load_config
from exploration.distributed.placement import find_placement
from exploration.distributed.signals import StopRequest
from exploration.distributed.workers import join
from exploration.envs.embedded import EmbeddedBackend
from exploration.training.algorithms.optimiser import AdamSettings, Optimiser
from exploration.training.algorithms.ppo import Ppo, PpoSettings
from exploration.training.algorithms.rollout_storage import RolloutBatch
from exploration.training.run import open_run
from policies.flat import FlatNetwork, FlatSettings
from tests.support.worlds import TINY

#: For each worker, the finished decisions in each of its rows.
LENGTHS = {
    "equal": [[6, 6], [6, 6], [6, 6]],
    "unequal": [[6, 5], [2, 1], [3, 0]],
    "one empty": [[6, 6], [0, 0], [2, 2]],
}


def rollouts_of(rank, lengths):
    rng, shape = np.random.default_rng(rank), (6, 2)

    def numbers(*more):
        return rng.standard_normal((*shape, *more), np.float32)

    inputs = {"last_action": rng.integers(4, size=shape), "goal": np.abs(numbers(2))}
    acted = numbers(8), rng.random(shape) < 0.3, rng.integers(3, size=shape), -1.1 + 0.2 * numbers()
    return RolloutBatch(inputs, {}, *acted, numbers(), 3 * rank + numbers(), numbers(), np.arange(6)[:, None] < lengths)


def joined(parts):
    def join_rows(values):
        if isinstance(values[0], dict):
            return {name: join_rows([value[name] for value in values]) for name in values[0]}
        return np.concatenate(values, axis=1)

    return RolloutBatch(*(join_rows([getattr(part, field.name) for part in parts]) for field in fields(RolloutBatch)))


def update(rollouts, workers=None, **settings):
    torch.manual_seed(0)
    network = FlatNetwork(FlatSettings((1, 2, 3), sensors=(), has_goal=True, hidden=8))
    # With a large epsilon a step is in proportion to the gradient, so a wrong scale would show.
    adam = AdamSettings(learning_rate=0.5, eps=1.0, max_gradient_norm=100)
    optimiser = Optimiser("flat", network, adam, np.random.default_rng(0), workers)
    scalars = Ppo(optimiser, PpoSettings(**{"epochs": 3, "minibatches": 1, **settings})).update(rollouts)
    return {"weights": network.state_dict(), "scalars": scalars, "steps": optimiser.steps}


def differing_weight(workers):
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    workers.check_equal({"part": network})
    network[1].weight.data[0, 0] += 1e-6 * (workers.rank == 2)
    network[1].bias.data += workers.rank
    try:
        workers.check_equal({"part": network})
    except RuntimeError as error:
        return str(error)


def straggle(workers, run, name, *overrides):
    """The last worker cannot step until the others have finished the round. Returns each round's own steps."""
    moves, scenes = {}, set()

    class Counted(EmbeddedBackend):
        def move(self, actions, rows):
            round_number = trainer.clock.rounds
            while workers.rank == 2 and workers.finished_share() < 0.6:
                time.sleep(0.01)
            moves[round_number] = moves.get(round_number, 0) + len(rows)
            scenes.update((episode.scene.name, episode.seed) for episode in self.truth.episodes.values())
            super().move(actions, rows)

    environment_builders.EmbeddedBackend = Counted
    sizes = ["TRAIN.ROUND_STEPS", 12, "TRAIN.TOTAL_STEPS", 200, "WORKERS.CHECK_PERIOD", 1]
    config = load_config(name, [*TINY, *sizes, "ENV.SCENES", "generated:val:3", *overrides])
    with open_run(config, run, workers) as trainer:
        trainer.train()
    return {"moves": list(moves.values()), "scenes": scenes}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.set_num_threads(1)
    with join(find_placement(), StopRequest(), 120) as workers:
        own = {name: rollouts_of(workers.rank, lengths[workers.rank]) for name, lengths in LENGTHS.items()}
        found = {name: update(rollouts, workers) for name, rollouts in own.items()}
        time.sleep(workers.is_leader)  # as if it were evaluating
        found["early stop"] = update(own["unequal"], workers, epochs=50, minibatches=4, target_kl=0.05)
        found["difference"] = differing_weight(workers)
        found["flat"] = straggle(workers, folder / "flat", "explore_flat")
        found["hierarchical"] = straggle(workers, folder / "hierarchical", "occant_depth")
        found["deterministic"] = straggle(workers, folder / "same", "explore_flat", "COMPUTE.DETERMINISTIC", True)
        found["patient"] = straggle(workers, folder / "patient", "explore_flat", "WORKERS.PREEMPT_SHARE", 1)
        torch.save(found, folder / f"{workers.rank}.pt")
