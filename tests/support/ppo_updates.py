"""Random rollouts for each of three workers, and a PPO update on them that one worker or several can make."""

from dataclasses import fields

import numpy as np
import torch

from exploration.training.algorithms.optimiser import AdamSettings, Optimiser
from exploration.training.algorithms.ppo import Ppo, PpoSettings
from exploration.training.algorithms.rollout_storage import RolloutBatch
from policies.flat import FlatNetwork, FlatSettings

#: By the name of a case: for each worker, the number of finished decisions in each of its two rows.
ROW_LENGTHS = {
    "equal": [[6, 6], [6, 6], [6, 6]],
    "unequal": [[6, 5], [2, 1], [3, 0]],
    "one empty": [[6, 6], [0, 0], [2, 2]],
}
_MAX_LENGTH = 6
_MEMORY_SIZE = 8


def random_rollouts(rank, row_lengths):
    """Return a worker's rollouts. Their advantages have another mean on each worker."""
    rng = np.random.default_rng(rank)
    shape = (_MAX_LENGTH, len(row_lengths))

    def normal(*entry_shape):
        return rng.standard_normal((*shape, *entry_shape), np.float32)

    return RolloutBatch(
        inputs={"last_action": rng.integers(4, size=shape), "goal": np.abs(normal(2))},
        labels={},
        memory=normal(_MEMORY_SIZE),
        starts=rng.random(shape) < 0.3,
        actions=rng.integers(3, size=shape),
        log_probabilities=-1.1 + 0.2 * normal(),
        rewards=normal(),
        advantages=3 * rank + normal(),
        returns=normal(),
        valid=np.arange(_MAX_LENGTH)[:, None] < row_lengths,
    )


def concatenate_rollouts(batches):
    """Return one batch with the rows of all the batches."""

    def concatenate_rows(values):
        if isinstance(values[0], dict):
            return {name: concatenate_rows([value[name] for value in values]) for name in values[0]}
        return np.concatenate(values, axis=1)

    names = [field.name for field in fields(RolloutBatch)]
    return RolloutBatch(**{name: concatenate_rows([getattr(batch, name) for batch in batches]) for name in names})


def ppo_update(rollouts, workers=None, epochs=3, minibatches=1, target_kl=0.0):
    """Update a new, seeded network. Return its weights, PPO's scalars and the number of gradient steps."""
    torch.manual_seed(0)
    network = FlatNetwork(FlatSettings((1, 2, 3), sensors=(), has_goal=True, hidden=_MEMORY_SIZE))
    # With a large epsilon a step is in proportion to the gradient, so a wrong scale would show.
    adam = AdamSettings(learning_rate=0.5, eps=1.0, max_gradient_norm=100)
    optimiser = Optimiser("flat", network, adam, np.random.default_rng(0), workers)
    ppo = Ppo(optimiser, PpoSettings(epochs=epochs, minibatches=minibatches, target_kl=target_kl))
    scalars = ppo.update(rollouts)
    return {"weights": network.state_dict(), "scalars": scalars, "steps": optimiser.steps}
