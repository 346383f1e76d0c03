"""What a flat policy is shown of the past: its latest frames, and the elapsed time."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from policies.flat.trunk import ELAPSED_TIME, Trunk


class History:
    """The frame stacks of a batch of robots.

    Reading and recording are separate steps, so that a learner can ask for a value without changing the history.

    Args:
        network: The network whose inputs are stacked.
        num_robots: The size of the batch.
    """

    def __init__(self, network: Trunk, num_robots: int) -> None:
        self._time_budget = network.settings.time_budget
        self._stacks: dict[str, np.ndarray] = {
            name: np.zeros((num_robots, *spec.shape), spec.dtype) for name, spec in network.stacked_spec.items()
        }

    def with_past(
        self, current: Mapping[str, np.ndarray], rows: np.ndarray, steps: np.ndarray
    ) -> dict[str, np.ndarray]:
        """Return the network's full inputs. An episode's first frame stands in for the frames before it.

        Args:
            current: The inputs [len(rows), ...] from the current observation alone.
            rows: The robots that these belong to.
            steps: How many steps each of them has taken in its episode.
        """
        inputs = dict(current)
        if self._time_budget:
            inputs[ELAPSED_TIME] = (steps / self._time_budget).astype(np.float32)
        for name, stacks in self._stacks.items():
            frames = current[name][:, None]
            is_first_step = steps == 0
            inputs[name] = np.concatenate([stacks[rows, 1:], frames], axis=1)
            inputs[name][is_first_step] = frames[is_first_step]
        return inputs

    def record(self, inputs: Mapping[str, np.ndarray], rows: np.ndarray) -> None:
        """Remember inputs from `with_past`, once the robots in `rows` have acted on them."""
        for name, stacks in self._stacks.items():
            stacks[rows] = inputs[name]
