"""PPO's update, on a toy task and against losses that are worked out by hand."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from exploration.training.algorithms.optimiser import AdamSettings, Optimiser
from exploration.training.algorithms.ppo import Ppo, PpoSettings
from exploration.training.algorithms.rollout_storage import RolloutStorage
from policies.local import LocalNetwork

IMAGE_SIZE = 4
MEMORY_SIZE = 16
ROUND_STEPS = 16


class CueTask:
    """Three steps an episode. The last action is rewarded if it repeats a cue that only the first step shows."""

    def __init__(self, num_rows, settings, learning_rate=0.01):
        torch.manual_seed(0)
        self.network = LocalNetwork(IMAGE_SIZE, MEMORY_SIZE)
        self.rows = np.arange(num_rows)
        self.rng = np.random.default_rng(0)
        self.storage = RolloutStorage(self.network.input_spec, {}, MEMORY_SIZE, num_rows, ROUND_STEPS, gamma=0.9)
        self.ppo = Ppo(Optimiser("local", self.network, AdamSettings(learning_rate), self.rng), settings)
        self.episode_steps = self.rows % 3
        self.cues = self.rows % 2
        self.memory = np.zeros((num_rows, MEMORY_SIZE), np.float32)

    def run_round(self):
        """Collect a round and learn from it. Return the share of the episodes that were solved, and PPO's scalars."""
        solved = [outcome for _ in range(ROUND_STEPS) for outcome in self._step()]
        return np.mean(solved), self.ppo.update(self.storage.take_finished(gae_lambda=0.95))

    def _step(self):
        num_rows = len(self.rows)
        is_first = self.episode_steps == 0
        is_last = self.episode_steps == 2
        self.cues = np.where(is_first, self.rng.integers(2, size=num_rows), self.cues)
        self.memory[is_first] = 0
        shown_cues = np.where(is_first, 2 * self.cues - 1, 0)
        inputs = {
            "image": np.zeros((num_rows, IMAGE_SIZE, IMAGE_SIZE), np.uint8),
            "task": np.column_stack([is_last, shown_cues, np.zeros(num_rows)]).astype(np.float32),
        }
        policy_output = self.network.choose(self.rows, inputs, self.memory, [self.rng] * num_rows)
        repeats_cue = policy_output.actions == self.cues

        self.storage.add_decisions(policy_output, is_first)
        self.storage.add_rewards(self.rows, is_last & repeats_cue)
        self.storage.end_episodes(self.rows[is_last], 0.0)
        self.memory = policy_output.memory_after
        self.episode_steps = (self.episode_steps + 1) % 3
        return repeats_cue[is_last]


def test_ppo_learns_a_task_that_needs_memory():
    task = CueTask(16, PpoSettings(minibatches=2))
    for _ in range(30):
        solved_share, _ = task.run_round()
    assert solved_share > 0.95


@pytest.mark.parametrize("num_rows", [1, 3])
def test_minibatches_replay_exactly_what_was_acted_and_drop_no_row(num_rows):
    task = CueTask(num_rows, PpoSettings(epochs=1, minibatches=4, clip=1e-5), learning_rate=1e-12)
    task.network.actor.weight.data *= 1000
    shapes = []

    def record_shape(network, arguments, output):
        _inputs, _memory, starts = arguments
        shapes.append(starts.shape)

    task.network.register_forward_hook(record_shape)
    for _ in range(3):
        _, scalars = task.run_round()
        assert scalars["clipped_share"] == 0
    assert sum(batch for time, batch in shapes if time > 1) == 3 * num_rows


@pytest.mark.parametrize(
    ("settings", "policy_loss", "value_loss"),
    [
        ({}, -(-1.5 + 1.2) / 2, (0**2 + 2**2) / 4),
        ({"normalise_advantages": False}, -(1.2 * 1 + 1.2 * 3) / 2, (0**2 + 2**2) / 4),
        ({"clip_schedule": "linear"}, -(-1.5 + 1.05) / 2, (0**2 + 2**2) / 4),
        ({"clip_values": True}, -(-1.5 + 1.2) / 2, (0.8**2 + 2.8**2) / 4),
    ],
    ids=str,
)
def test_the_losses_are_those_worked_out_by_hand(settings, policy_loss, value_loss):
    """Two decisions were valued at 0 and returned 1 and 3. Now each is 1.5 times as likely, and valued at 1."""
    network = LocalNetwork(IMAGE_SIZE, MEMORY_SIZE)
    for layer, bias in ((network.actor, 0), (network.critic, 1)):
        layer.weight.data.zero_()
        layer.bias.data.fill_(bias)
    rows = np.arange(2)
    inputs = {name: np.zeros((2, *shape), dtype) for name, (shape, dtype) in network.input_spec.items()}
    present = network.choose(rows, inputs)
    earlier = replace(present, log_probabilities=present.log_probabilities - np.log(1.5), values=np.zeros(2))
    storage = RolloutStorage(network.input_spec, {}, MEMORY_SIZE, num_rows=2, num_steps=1, gamma=1.0)
    storage.add_decisions(earlier, starts=np.ones(2, bool))
    storage.add_rewards(rows, np.array([1, 3]))
    storage.end_episodes(rows, 0.0)

    optimiser = Optimiser("local", network, AdamSettings(), np.random.default_rng(0))
    ppo = Ppo(optimiser, PpoSettings(epochs=1, minibatches=1, **settings))
    with optimiser.updating(share_done=0.75):
        scalars = ppo.update(storage.take_finished(gae_lambda=1.0))
    assert scalars["policy_loss"] == pytest.approx(policy_loss, abs=1e-4)
    assert scalars["value_loss"] == pytest.approx(value_loss, abs=1e-4)
    assert scalars["kl"] == pytest.approx(0.5 - np.log(1.5), abs=1e-4)
