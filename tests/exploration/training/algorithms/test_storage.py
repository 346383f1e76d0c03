"""The rollout storage with its advantage estimation, and the replay buffer."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from exploration.training.algorithms.replay_buffer import ReplayBuffer
from exploration.training.algorithms.rollout_storage import RolloutStorage
from policies.networks.actor_critic import PolicyOutput
from policies.networks.distributions import ArraySpec


def empty_storage(num_rows, gamma):
    return RolloutStorage(inputs={}, labels={}, memory_size=0, num_rows=num_rows, num_steps=24, gamma=gamma)


def decide(storage, value, rewards, row=0):
    """Add a decision that the critic values at `value`, and that lasts a step for each of `rewards`."""
    rows = np.array([row])
    policy_output = PolicyOutput(
        rows=rows,
        inputs={},
        memory_before=np.zeros((1, 0)),
        memory_after=np.zeros((1, 0)),
        actions=np.zeros(1, int),
        log_probabilities=np.zeros(1),
        values=np.array([value]),
    )
    storage.add_decisions(policy_output, starts=np.zeros(1, bool))
    for reward in rewards:
        storage.add_rewards(rows, np.array([reward]))


@pytest.mark.parametrize(("bootstrap_value", "expected"), [(8.0, 1 + 0.5 * 2 + 0.25 * 8), (0.0, 1 + 0.5 * 2)])
def test_a_time_limit_bootstraps_the_value_but_a_termination_does_not(bootstrap_value, expected):
    storage = empty_storage(num_rows=1, gamma=0.5)
    decide(storage, value=3, rewards=[1, 2])
    storage.end_episodes(np.array([0]), bootstrap_value)
    decide(storage, value=100, rewards=[100])
    assert storage.take_finished(gae_lambda=0.9).returns.tolist() == [[expected]]


def test_an_open_decision_carries_over_an_update_with_its_rewards():
    storage = empty_storage(num_rows=2, gamma=1.0)
    decide(storage, value=0, rewards=[1])
    decide(storage, value=5, rewards=[2])
    decide(storage, value=7, rewards=[3], row=1)
    assert storage.take_finished(gae_lambda=1.0).valid.tolist() == [[True, False]]

    storage.add_rewards(np.arange(2), np.array([10, 20]))
    storage.end_episodes(np.arange(2), 0.0)
    rollouts = storage.take_finished(gae_lambda=1.0)
    assert rollouts.returns.tolist() == [[12, 23]]
    assert rollouts.advantages.tolist() == [[7, 16]]
    assert not storage.num_finished.any()


def lambda_return(decisions, bootstrap_value, gamma, gae_lambda):
    """Return the lambda-weighted mean of the n-step returns from the first of some (value, rewards) decisions."""
    values = [value for value, _ in decisions] + [bootstrap_value]
    total = 0
    for n in range(1, len(decisions) + 1):
        amounts = [reward for _, rewards in decisions[:n] for reward in rewards] + [values[n]]
        n_step_return = sum(gamma**step * amount for step, amount in enumerate(amounts))
        weight = gae_lambda ** (n - 1)
        if n < len(decisions):  # The longest return takes all the weight that is left.
            weight *= 1 - gae_lambda
        total += weight * n_step_return
    return total


NUMBERS = st.floats(-5, 5)
EPISODES = st.lists(st.tuples(NUMBERS, st.lists(NUMBERS, min_size=1, max_size=4)), min_size=1, max_size=6)


@given(st.lists(EPISODES, min_size=1, max_size=3), NUMBERS, st.floats(0, 1))
def test_advantages_are_the_lambda_weighted_mean_of_n_step_returns(episodes, bootstrap_value, gae_lambda):
    storage = empty_storage(num_rows=len(episodes), gamma=0.9)
    for row, episode in enumerate(episodes):
        for value, rewards in episode:
            decide(storage, value, rewards, row)
    storage.end_episodes(np.arange(len(episodes)), bootstrap_value)
    advantages = storage.take_finished(gae_lambda).advantages

    for row, episode in enumerate(episodes):
        for time, (value, _) in enumerate(episode):
            expected = lambda_return(episode[time:], bootstrap_value, 0.9, gae_lambda) - value
            assert advantages[time, row] == pytest.approx(expected, abs=1e-3)


def test_the_replay_buffer_keeps_the_latest_examples():
    replay = ReplayBuffer({"x": ArraySpec((), np.uint8)}, capacity=4)
    replay.add({"x": np.array([1, 2, 3])})
    replay.add({"x": np.array([4, 5, 6])})
    assert set(replay.sample(100, np.random.default_rng(0))["x"]) == {3, 4, 5, 6}
