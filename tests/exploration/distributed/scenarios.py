"""The program that each of three workers runs for test_workers.py. It saves its results in FOLDER/RANK.pt."""

import sys
import time
from pathlib import Path

import torch

from exploration.builders import environments as environment_builders
from exploration.config import load_config
from exploration.distributed.placement import find_placement
from exploration.distributed.signals import StopRequest
from exploration.distributed.workers import Workers, join
from exploration.envs.embedded import EmbeddedBackend
from exploration.training.run import open_run
from tests.support.ppo_updates import ROW_LENGTHS, ppo_update, random_rollouts
from tests.support.worlds import TINY


def message_for_differing_weights(workers):
    """Return the error that the workers get when one of them has another weight, and all have other biases."""
    torch.manual_seed(0)
    network = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.Linear(2, 2))
    workers.check_equal({"part": network})
    if workers.rank == 2:
        network[1].weight.data[0, 0] += 1e-6
    network[1].bias.data += workers.rank
    try:
        workers.check_equal({"part": network})
    except RuntimeError as error:
        return str(error)


def sum_with_idle_work(workers, signal_file):
    """Return the sum of the ranks, to which the last worker comes only once the leader has done some idle work."""

    def idle_work():
        signal_file.touch()
        return True

    while workers.rank == 2 and not signal_file.exists():
        time.sleep(0.01)
    return workers.all_sum(workers.rank, idle_work=idle_work if workers.is_leader else None).item()


def train_with_straggler(workers, run, config_name, *overrides):
    """Train while the last worker cannot step until the others have finished the round.

    Returns this worker's number of steps in each round, and the scenes and seeds of its episodes.
    """
    moves = {}
    scenes = set()

    class CountingBackend(EmbeddedBackend):
        def move(self, actions, rows):
            round_number = trainer.clock.rounds
            while workers.rank == 2 and workers.finished_share() < 0.6:
                time.sleep(0.01)
            moves[round_number] = moves.get(round_number, 0) + len(rows)
            scenes.update((episode.scene.name, episode.seed) for episode in self.truth.episodes.values())
            super().move(actions, rows)

    environment_builders.EmbeddedBackend = CountingBackend
    sizes = ["TRAIN.ROUND_STEPS", 12, "TRAIN.TOTAL_STEPS", 200, "WORKERS.CHECK_PERIOD", 1]
    config = load_config(config_name, [*TINY, *sizes, "ENV.SCENES", "generated:val:3", *overrides])
    with open_run(config, run, workers) as trainer:
        trainer.train()
    return {"moves": list(moves.values()), "scenes": scenes}


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    torch.set_num_threads(1)
    with join(find_placement(), StopRequest(), 120) as workers:
        rollouts = {case: random_rollouts(workers.rank, lengths[workers.rank]) for case, lengths in ROW_LENGTHS.items()}
        results = {case: ppo_update(rollouts[case], workers) for case in ROW_LENGTHS}
        results["backend"] = workers.backend
        over_gloo = Workers(workers.place, torch.distributed.HashStore())  # as on several hosts
        results["over gloo"] = {case: ppo_update(rollouts[case], over_gloo) for case in ROW_LENGTHS}
        results["idle work"] = [sum_with_idle_work(group, folder / group.backend) for group in (workers, over_gloo)]
        if workers.is_leader:
            time.sleep(1)  # It comes late, as if it had been evaluating.
        results["early stop"] = ppo_update(rollouts["unequal"], workers, epochs=50, minibatches=4, target_kl=0.05)
        results["difference"] = message_for_differing_weights(workers)
        results["flat"] = train_with_straggler(workers, folder / "flat", "explore_flat")
        results["hierarchical"] = train_with_straggler(workers, folder / "hierarchical", "occant_depth")
        results["deterministic"] = train_with_straggler(
            workers, folder / "same", "explore_flat", "COMPUTE.DETERMINISTIC", True
        )
        results["patient"] = train_with_straggler(
            workers, folder / "patient", "explore_flat", "WORKERS.PREEMPT_SHARE", 1
        )
        torch.save(results, folder / f"{workers.rank}.pt")
