"""ObjectNav's learned global policy: a point in the unit square of the map, from a mixture that the network weighs.

The mixture has a component beside each of the frontier's viewpoints, so that the untrained policy already explores.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from mapper.frames import from_frame
from mapper.grid.grids import OBJECT
from mapper.kernels import kernel
from policies.goals import GlobalSituation, Goals
from policies.goals.ranked import FeatureEncoder, RankedGoals, RankingNetwork
from policies.goals.viewpoints.rays import in_sight
from policies.networks.actor_critic import Prediction
from policies.networks.distributions import ArraySpec, Distribution, Draw, Streams
from policies.planning.costmap import SEEN

_SPREAD_M, _MOST_SHIFT_M = 0.06, 0.2
_BESIDE_M = 0.2  # a goal this far to one side of the robot has it look to that side
_CONTEXT_M, _NEAR_M, _SAMPLE_CELLS = 8.0, 3.0, 2
_AFFINITIES, _POSE = 8, 4


class PointMixture(Distribution):
    """Gaussians in the plane. The outputs are their logits, their means, and the deviations that they share."""

    def __init__(self, components: int) -> None:
        super().__init__(2, components, tempered=False)
        self._components, self.outputs = components, 3 * components + 2

    def draw(self, outputs: Tensor, rngs: Streams) -> Draw:
        """The likeliest action is taken to be the mean of the heaviest component."""
        log_weights, means, deviations = (one.cpu().numpy() for one in self._parts(outputs))
        gumbels = np.array([rng.gumbel(size=self._components) for rng in rngs]) if rngs else 0
        noise = np.array([rng.standard_normal(2) for rng in rngs]) if rngs else 0
        picked = means[np.arange(len(means)), (log_weights + gumbels).argmax(axis=1)]
        actions = (picked + deviations * noise).astype(np.float32)
        return Draw(actions, self.evaluate_actions(outputs, outputs.new_tensor(actions))[0].cpu().numpy(), log_weights)

    def evaluate_actions(
        self, outputs: Tensor, actions: Tensor, rng: np.random.Generator | None = None
    ) -> tuple[Tensor, Tensor]:
        """The entropy is that of the weights."""
        log_weights, means, deviations = self._parts(outputs)
        squares = ((actions[:, None] - means) / deviations[:, None]).square().sum(-1)
        log_densities = (log_weights - squares / 2).logsumexp(-1) - deviations.log().sum(-1) - math.log(2 * math.pi)
        return log_densities, -(log_weights.exp() * log_weights).sum(-1)

    def bounded(self, actions: np.ndarray) -> np.ndarray:
        return actions.clip(0, 1)

    def _parts(self, outputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        logits, means, deviations = outputs.float().split([self._components, 2 * self._components, 2], dim=-1)
        return logits.log_softmax(-1), means.unflatten(-1, (-1, 2)), deviations


class ObjectFeatureEncoder(FeatureEncoder):
    """How near each class lies to a viewpoint, weighed by what that says of the target; and the robot's pose."""

    width = 2 * _AFFINITIES + _POSE

    def __init__(self, classes: int) -> None:
        super().__init__()
        self._classes = classes
        self.affinities, self.target = nn.Embedding(classes, classes * _AFFINITIES), nn.Embedding(classes, _AFFINITIES)
        self.any_target = nn.Linear(classes, _AFFINITIES, bias=False)
        nn.init.normal_(self.affinities.weight, std=0.3)

    def input_spec(self, places: int) -> dict[str, ArraySpec]:
        return {
            "objects": ArraySpec((places, self._classes), np.uint8),
            "target": ArraySpec((), np.int64),
            "pose": ArraySpec((_POSE,), np.float32),
        }

    def describe(self, situation: GlobalSituation, rows: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        grids, costmap, poses = situation.grids, situation.costmap, situation.poses[rows]
        assert grids is not None
        assert situation.targets is not None
        objects = np.zeros((*points.shape[:2], self._classes), np.uint8)
        cells = points / costmap.cell_m - costmap.extents[rows, None, :2]
        _nearness_of_classes(rows, grids.layers.packed, costmap.layers.packed, cells, costmap.cell_m, objects)
        corner, sides_m = view_of(situation, rows)
        pose = np.column_stack([2 * (poses[:, :2] - corner) / sides_m - 1, np.cos(poses[:, 2]), np.sin(poses[:, 2])])
        return {"objects": objects, "target": situation.targets[rows] - 1, "pose": pose.astype(np.float32)}

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        objects, target = inputs["objects"] / 128, inputs["target"]
        context = objects @ self.affinities(target).unflatten(-1, (self._classes, -1)) + self.any_target(objects)
        shared = torch.cat([self.target(target), inputs["pose"]], dim=-1) / 2
        return torch.cat([context, shared[..., None, :].expand(*context.shape[:-1], -1)], dim=-1)


class SemanticNetwork(RankingNetwork):
    def __init__(self, num_classes: int, num_viewpoints: int = 12, width: int = 64) -> None:
        classes, places = num_classes, num_viewpoints
        super().__init__(places, width, ObjectFeatureEncoder(classes))
        self.distribution, self.shift = PointMixture(places), nn.Linear(width, 2, bias=False)
        self.input_spec.update(centres=ArraySpec((places, 2), np.float32), sides_m=ArraySpec((2,), np.float32))
        nn.init.zeros_(self.shift.weight)

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        logits, values, each = self._rank(inputs)
        # Scaled down, since a few centimetres change a density as much as a whole logit does.
        shifts_m = _MOST_SHIFT_M * (self.shift(each.detach()).float() / 20).tanh()
        means = inputs["centres"] + shifts_m / inputs["sides_m"][..., None, :]
        return Prediction(torch.cat([logits, means.flatten(-2), _SPREAD_M / inputs["sides_m"]], dim=-1), values, memory)


@dataclass(frozen=True)
class SemanticGoals(RankedGoals):
    """On arrival, the robot looks around as the viewpoint nearest to its goal would have it."""

    max_steps: int = 25
    min_steps: int = 5

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        (found, trees, points, inputs), poses = self._candidates(situation, rows), situation.poses[rows]
        beside = np.stack([np.zeros(found.shape), _BESIDE_M * np.sign(found["sweep"])], axis=-1)
        centres = np.where(found["node"][..., None] > 0, points, from_frame(poses[:, None], beside))
        corner, sides_m = view_of(situation, rows)
        square = {"centres": (centres - corner[:, None]) / sides_m[:, None], "sides_m": sides_m}
        inputs.update({name: array.astype(np.float32) for name, array in square.items()})
        policy_output = self.network.choose(rows, inputs, rngs=situation.rngs if situation.sample else None)
        wanted = corner + self.network.distribution.bounded(policy_output.actions) * sides_m
        nearest = np.where(found["worth"] > 0, np.linalg.norm(centres - wanted[:, None], axis=-1), np.inf).argmin(
            axis=1
        )
        chosen = found[np.arange(len(rows)), nearest]
        goals = self.finder.goals(chosen, trees, situation, rows, self.max_steps)
        return replace(
            goals,
            points=np.where(chosen["node"][:, None] > 0, wanted, goals.points),
            min_steps=self.min_steps,
            policy_output=policy_output,
            paths=None,  # they lead to the viewpoints, not to the points beside them
            heat=partial(self._heat, found, centres, policy_output),
        )


def view_of(situation: GlobalSituation, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The corner and the sides of the unit square, which runs from the map's first cell's centre to its last's."""
    assert situation.grids is not None
    low, high, cell_m = situation.mapped_m[rows, 0], situation.mapped_m[rows, 2], situation.grids.cell_m
    return low + cell_m / 2, high - low - cell_m


@kernel
def _nearness_of_classes(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    costmaps: Sequence[np.ndarray],
    cells: np.ndarray,
    cell_m: float,
    nearness: np.ndarray,
) -> None:
    """Of each class's nearest cell in sight of each viewpoint, from 255 down. `cells` are (x, y) on the costmap."""
    reach, near = int(_CONTEXT_M / cell_m), _NEAR_M / cell_m
    for index, row in enumerate(rows):
        labels, seen = grids[row][OBJECT], costmaps[row][SEEN]
        (height, width), stride = seen.shape, labels.shape[0] // seen.shape[0]
        middle_x, middle_y = int(cells[index, 0, 0]), int(cells[index, 0, 1])
        for y in range(max(middle_y - reach, 0), min(middle_y + reach, height)):
            for x in range(max(middle_x - reach, 0), min(middle_x + reach, width)):
                label = labels[np.uint64(y * stride), np.uint64(x * stride)]
                for place in range(cells.shape[1] if label and (x + y) % _SAMPLE_CELLS == 0 else 0):
                    from_x, from_y = cells[index, place]
                    distance = np.hypot(x - from_x, y - from_y)
                    level = 255 * near / (near + distance)
                    if level > nearness[index, place, label - 1] + 8:
                        short = max(distance - 3, 0) / max(distance, 1)  # or the object would hide itself
                        to_x, to_y = from_x + (x - from_x) * short, from_y + (y - from_y) * short
                        if in_sight(seen, int(from_y), int(from_x), int(to_y), int(to_x)):
                            nearness[index, place, label - 1] = level
