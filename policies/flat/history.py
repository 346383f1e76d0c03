"""What a flat policy is shown of the past: its last frames, and the time."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from policies.flat.trunk import ELAPSED, Trunk


class History:
    def __init__(self, network: Trunk, rows: int) -> None:
        self._budget = network.settings.time_budget
        self._stacks: dict[str, np.ndarray] = {
            name: np.zeros((rows, *shape), dtype) for name, (shape, dtype) in network.stacked.items()
        }

    def with_past(self, now: Mapping[str, np.ndarray], rows: np.ndarray, steps: np.ndarray) -> dict[str, np.ndarray]:
        """The inputs of `rows`, which have taken `steps`. An episode's first frame stands in for those before it."""
        inputs = {**now, **({ELAPSED: (steps / self._budget).astype(np.float32)} if self._budget else {})}
        for name, stacks in self._stacks.items():
            inputs[name] = np.concatenate([stacks[rows, 1:], now[name][:, None]], axis=1)
            inputs[name][steps == 0] = now[name][steps == 0, None]
        return inputs

    def keep(self, inputs: Mapping[str, np.ndarray], rows: np.ndarray) -> None:
        """These came from `with_past`, and have been acted on."""
        for name, stacks in self._stacks.items():
            stacks[rows] = inputs[name]
