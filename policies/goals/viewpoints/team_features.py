"""What `ranked` is told of teammates: where each is and where it is going, as seen from every viewpoint."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from torch import Tensor

from mapper.teams import teammates
from policies.goals import GlobalSituation
from policies.goals.ranked import FeatureEncoder
from policies.networks.distributions import ArraySpec
from policies.networks.teammates import TeammateEncoder

_FEATURES = 8


class TeamFeatureEncoder(FeatureEncoder):
    width = 16

    def __init__(self, mates: int) -> None:
        super().__init__()
        self._mates, self.encoder = mates, TeammateEncoder(_FEATURES, self.width)

    def input_spec(self, places: int) -> dict[str, ArraySpec]:
        return {"teammates": ArraySpec((places, self._mates, _FEATURES), np.float32)}

    def describe(self, situation: GlobalSituation, rows: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        # As complex numbers, [row, place, teammate].
        mates, poses = teammates(len(situation.poses), situation.team_size)[rows, None], situation.poses
        places, destinations = poses[:, :2] @ [1, 1j], situation.destinations @ [1, 1j]
        viewpoints, own = (points @ [1, 1j])[..., None], places[rows, None, None]
        to_mate, from_mate, from_its_goal = (
            places[mates] - own,
            viewpoints - places[mates],
            viewpoints - destinations[mates],
        )
        features = np.broadcast_arrays(
            np.log1p(np.abs(to_mate)) - 2,
            np.log1p(np.abs(from_mate)) - 2,
            3 * np.exp(-np.abs(from_mate) / 4),
            3 * np.exp(-np.abs(from_its_goal) / 4),
            np.tanh((np.abs(from_mate) - np.abs(to_mate)) / 2),
            np.cos(np.angle(to_mate) - poses[rows, 2, None, None]),
            np.cos(np.angle(to_mate) - np.angle(viewpoints - own)) * (np.abs(viewpoints - own) > 0),
            np.cos(np.angle(from_mate) - poses[mates, 2]),
        )
        return {"teammates": np.stack(features, axis=-1).astype(np.float32)}

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        return self.encoder(inputs["teammates"])
