from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from exploration.training.algorithms.optimiser import AdamSettings, Optimiser
from exploration.training.algorithms.ppo import Ppo, PpoSettings
from exploration.training.algorithms.replay_buffer import ReplayBuffer
from exploration.training.algorithms.rollout_storage import RolloutStorage
from mapper.errors import InputError
from policies.local import LocalNetwork
from policies.networks.actor_critic import PolicyOutput
from policies.networks.distributions import ArraySpec
from tests.support.worlds import ONE


def decide(store, value, rewards, row=0):
    rows, empty = np.array([row]), np.zeros((1, 0))
    store.add_decisions(
        PolicyOutput(rows, {}, empty, empty, np.zeros(1, int), np.zeros(1), np.array([value])), np.zeros(1, bool)
    )
    for reward in rewards:
        store.add_rewards(rows, np.array([reward]))


@pytest.mark.parametrize(("final_value", "expected"), [(8.0, 1 + 0.5 * 2 + 0.25 * 8), (0.0, 1 + 0.5 * 2)])
def test_a_time_limit_bootstraps_the_value_but_a_real_ending_does_not(final_value, expected):
    store = RolloutStorage({}, {}, 0, num_rows=1, num_steps=9, gamma=0.5)
    decide(store, 3, [1, 2])
    store.end_episodes(ONE, final_value)
    decide(store, 100, [100])
    assert store.take_finished(0.9).returns.tolist() == [[expected]]


def test_an_open_decision_carries_over_an_update_with_its_rewards():
    store = RolloutStorage({}, {}, 0, num_rows=2, num_steps=9, gamma=1.0)
    decide(store, 0, [1])
    decide(store, 5, [2])
    decide(store, 7, [3], row=1)
    assert store.take_finished(1.0).valid.tolist() == [[True, False]]
    store.add_rewards(np.arange(2), np.array([10, 20]))
    store.end_episodes(np.arange(2), 0.0)
    rollouts = store.take_finished(1.0)
    assert (rollouts.returns.tolist(), rollouts.advantages.tolist()) == ([[12, 23]], [[7, 16]])
    assert not store.num_finished.any()


numbers = st.floats(-5, 5)
decisions = st.lists(st.tuples(numbers, st.lists(numbers, min_size=1, max_size=4)), min_size=1, max_size=6)


@given(st.lists(decisions, min_size=1, max_size=3), numbers, st.floats(0, 1))
def test_advantages_are_the_lambda_weighted_mean_of_n_step_returns(rows, final_value, gae_lambda):
    store = RolloutStorage({}, {}, 0, len(rows), num_steps=24, gamma=0.9)
    for row, episode in enumerate(rows):
        for value, rewards in episode:
            decide(store, value, rewards, row)
    store.end_episodes(np.arange(len(rows)), final_value)
    advantages = store.take_finished(gae_lambda).advantages
    for row, episode in enumerate(rows):
        values = [value for value, _ in episode] + [final_value]
        for first in range(len(episode)):
            expected = 0
            for end in range(first + 1, len(values)):
                flow = [reward for _, rewards in episode[first:end] for reward in rewards] + [values[end]]
                weight = gae_lambda ** (end - first - 1) * (1 - gae_lambda if end < len(episode) else 1)
                expected += weight * sum(0.9**step * amount for step, amount in enumerate(flow))
            assert advantages[first, row] == pytest.approx(expected - values[first], abs=1e-3)


def test_the_replay_keeps_the_latest_frames():
    replay = ReplayBuffer({"x": ArraySpec((), np.uint8)}, capacity=4)
    for first in (1, 4):
        replay.add({"x": np.arange(first, first + 3)})
    assert set(replay.sample(100, np.random.default_rng(0))["x"]) == {3, 4, 5, 6}


class CueTask:
    """Three steps an episode. The last action is rewarded if it repeats a cue that only the first step shows."""

    def __init__(self, rows, settings, rate=0.01):
        torch.manual_seed(0)
        self.network, self.rows, self.rng = LocalNetwork(4, 16), np.arange(rows), np.random.default_rng(0)
        self.store = RolloutStorage(self.network.input_spec, {}, 16, rows, num_steps=16, gamma=0.9)
        self.ppo = Ppo(Optimiser("local", self.network, AdamSettings(rate), self.rng), settings)
        self.steps, self.cues, self.memory = self.rows % 3, self.rows % 2, np.zeros((rows, 16), np.float32)

    def update(self):
        rewards = []
        for _ in range(16):
            first, last = self.steps == 0, self.steps == 2
            self.cues, self.memory[first] = np.where(first, self.rng.integers(2, size=len(first)), self.cues), 0
            task = np.column_stack([last, first * (2 * self.cues - 1), 0 * last]).astype(np.float32)
            inputs = {"image": np.zeros((len(first), 4, 4), np.uint8), "task": task}
            choice = self.network.choose(self.rows, inputs, self.memory, [self.rng] * len(first))
            self.store.add_decisions(choice, first)
            self.store.add_rewards(self.rows, last & (choice.actions == self.cues))
            self.store.end_episodes(self.rows[last], 0.0)
            rewards += (choice.actions == self.cues)[last].tolist()
            self.memory, self.steps = choice.memory_after, (self.steps + 1) % 3
        return np.mean(rewards), self.ppo.update(self.store.take_finished(0.95))


def test_ppo_learns_a_task_that_needs_memory():
    task = CueTask(16, PpoSettings(minibatches=2))
    assert [task.update()[0] for _ in range(30)][-1] > 0.95


@pytest.mark.parametrize("rows", [1, 3])
def test_minibatches_replay_exactly_what_was_acted_and_drop_no_row(rows):
    task, batches = CueTask(rows, PpoSettings(epochs=1, minibatches=4, clip=1e-5), rate=1e-12), []
    task.network.actor.weight.data *= 1000
    task.network.register_forward_hook(lambda _, given, __: batches.append(given[2].shape))
    for _ in range(3):
        assert task.update()[1]["clipped_share"] == 0
    assert sum(batch for time, batch in batches if time > 1) == 3 * rows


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
def test_the_losses_by_hand(settings, policy_loss, value_loss):
    """Two decisions were valued at 0 and returned 1 and 3. Now each is 1.5 times as likely, and valued at 1."""
    network, rows = LocalNetwork(4, 16), np.arange(2)
    for layer, bias in ((network.actor, 0), (network.critic, 1)):
        layer.weight.data.zero_(), layer.bias.data.fill_(bias)
    store = RolloutStorage(network.input_spec, {}, 16, num_rows=2, num_steps=1, gamma=1.0)
    inputs = {name: np.zeros((2, *shape), dtype) for name, (shape, dtype) in network.input_spec.items()}
    now = network.choose(rows, inputs)
    store.add_decisions(
        replace(now, log_probabilities=now.log_probabilities - np.log(1.5), values=np.zeros(2)), rows >= 0
    )
    store.add_rewards(rows, np.array([1, 3]))
    store.end_episodes(rows, 0.0)
    optimiser = Optimiser("local", network, AdamSettings(), np.random.default_rng(0))
    with optimiser.updating(share_done=0.75):
        logged = Ppo(optimiser, PpoSettings(epochs=1, minibatches=1, **settings)).update(store.take_finished(1.0))
    expected = [policy_loss, value_loss, 0.5 - np.log(1.5)]
    assert [logged[name] for name in ("policy_loss", "value_loss", "kl")] == pytest.approx(expected, abs=1e-4)


def test_a_gradient_that_is_not_finite_is_refused_before_it_reaches_the_weights():
    network = torch.nn.Linear(1, 1)
    with pytest.raises(InputError, match="global learner's gradient"):
        Optimiser("global", network, AdamSettings(), None).step(network(torch.tensor([np.nan])).sum())
    assert network.weight.isfinite().all()
