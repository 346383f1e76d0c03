"""Auxiliary tasks, and the fusion of the beliefs that they train."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from policies.flat.auxiliary import Anchors, auxiliary_task
from policies.flat.beliefs import FusedBeliefs
from policies.networks.distributions import Categorical, Normal
from policies.networks.recurrent import Recurrent

TASKS = ["cpc_1", "cpc_4", "cpc_weighted", "inverse_dynamics", "temporal_distance"]


@given(st.integers(1, 9), st.integers(1, 4), st.integers(0, 999))
def test_anchors_know_the_bounds_of_their_episode(steps, rows, seed):
    rng = np.random.default_rng(seed)
    valid = np.arange(steps)[:, None] < rng.integers(steps + 1, size=rows)
    starts = rng.random((steps, rows)) < 0.3
    episodes = np.where(valid, starts.cumsum(axis=0), -1)
    expected = set()
    for time, row in np.argwhere(valid):
        episode_times = np.flatnonzero(episodes[:, row] == episodes[time, row])
        if time < episode_times[-1]:
            expected.add((time, row, episode_times[0], episode_times[-1]))
    anchors = Anchors.draw(valid, starts, 1.0, rng)
    assert set(zip(anchors.times, anchors.rows, anchors.first_times, anchors.last_times)) == expected
    assert len(Anchors.draw(valid, starts, 0.25, rng).times) == np.ceil(len(expected) / 4)


@pytest.mark.parametrize("name", TASKS)
def test_nothing_is_predicted_across_an_episodes_end(name):
    task = auxiliary_task(name, 6, 5, Normal(np.zeros(2), np.ones(2)))
    beliefs, embeddings, actions = (torch.randn(12, 1, width, requires_grad=True) for width in (6, 5, 2))
    times = np.array([3, 4, 5, 6] * 20)
    anchors = Anchors(
        times=times,
        rows=np.zeros_like(times),
        first_times=np.full_like(times, 3),
        last_times=np.full_like(times, 7),
        valid_steps=np.array([[3, 0]]),
    )
    task(beliefs, embeddings, actions, anchors, np.random.default_rng(0)).backward()
    gradients = [tensor.grad for tensor in (beliefs, embeddings, actions) if tensor.grad is not None]
    gradient_by_time = sum(gradient.abs().sum(dim=(1, 2)) for gradient in gradients)
    assert gradient_by_time.nonzero().ravel().tolist() == [3, 4, 5, 6, 7]


def test_an_undecided_classifier_loses_two_bits_a_step_times_the_steps_weight():
    anchors = Anchors.draw(np.ones((17, 1), bool), np.zeros((17, 1), bool), 1.0, np.random.default_rng(0))
    anchors_reaching_step = np.arange(16, 0, -1)
    step_weights = np.array([5, 4, 3, 3, 2, 2, 2, 2, 1, 1, 1, 1, 1, 1, 1, 1])  # of the horizons 1, 2, 4, 8 and 16
    for name, mean_weight in [("cpc_16", 1), ("cpc_weighted", np.average(step_weights, weights=anchors_reaching_step))]:
        task = auxiliary_task(name, 3, 3, Categorical(2))
        torch.nn.init.zeros_(task.classifier[1].weight)
        torch.nn.init.zeros_(task.classifier[1].bias)
        beliefs, embeddings = torch.randn(2, 17, 1, 3)
        loss = task(beliefs, embeddings, torch.zeros(17, 1, dtype=torch.long), anchors, np.random.default_rng(0))
        assert loss.item() == pytest.approx(2 * np.log(2) * mean_weight)


@pytest.mark.parametrize(
    ("name", "chance"), [("cpc_2", 2 * np.log(2)), ("inverse_dynamics", np.log(2)), ("temporal_distance", 0.08)]
)
def test_each_task_is_solved_in_a_world_that_gives_its_answer_and_not_in_one_that_hides_it(name, chance):
    def final_loss(informative):
        torch.manual_seed(0)
        task = auxiliary_task(name, 2, 2, Categorical(2))
        rng = np.random.default_rng(0)
        losses = []
        adam = torch.optim.Adam(task.parameters(), 0.03)
        for _ in range(150):
            actions = torch.randint(2, (8, 32))
            positions = (2 * actions - 1).cumsum(0) - (2 * actions - 1)
            world = torch.stack([positions / 2, torch.arange(8)[:, None].expand(8, 32) / 4], dim=-1)
            anchors = Anchors.draw(np.ones((8, 32), bool), np.zeros((8, 32), bool), 1.0, rng)
            adam.zero_grad()
            loss = task(world, world if informative else torch.randn(8, 32, 2), actions, anchors, rng)
            loss.backward()
            adam.step()
            losses.append(loss.item())
        return np.mean(losses[-10:])

    assert final_loss(informative=True) < 0.4 * chance < 0.8 * chance < final_loss(informative=False)


@pytest.mark.parametrize("fusion", ["average", "first", "gate", "attention"])
def test_beliefs_are_fused_as_their_names_say(fusion):
    cells = [Recurrent(3, 4, "lstm") for _ in range(3)]
    fused = FusedBeliefs(cells, fusion, embedding_width=5)
    features = torch.randn(2, 1, 3)
    embeddings = torch.randn(2, 1, 5)
    memory = torch.randn(1, 24)
    starts = torch.zeros(2, 1, dtype=torch.bool)

    separate = [cell(features, memory[:, 8 * index : 8 * index + 8], starts) for index, cell in enumerate(cells)]
    beliefs, final_memories = zip(*separate)
    last_beliefs = torch.stack(beliefs)[:, 1, 0]
    weights = {
        "average": lambda: torch.ones(3) / 3,
        "first": lambda: torch.eye(3)[0],
        "gate": lambda: fused.query(embeddings[1, 0]).softmax(0),
        "attention": lambda: (last_beliefs @ fused.query(embeddings[1, 0]) / 2).softmax(0),
    }[fusion]()

    fused_belief, final_memory, _ = fused(features, embeddings, memory, starts)
    torch.testing.assert_close(fused_belief[1, 0], weights @ last_beliefs)
    torch.testing.assert_close(final_memory, torch.cat(final_memories, dim=1))
