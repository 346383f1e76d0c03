"""What the ranking network is told in ObjectNav: which objects lie near each viewpoint, and which one is wanted."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from mapper.grid.grids import OBJECT
from mapper.kernels import kernel
from policies.goals import GlobalSituation
from policies.goals.viewpoints.encoder import FeatureEncoder
from policies.networks.distributions import ArraySpec
from policies.planning.layers import SEEN
from policies.planning.lines import in_sight

_EMBEDDING_SIZE = 8
_POSE_FEATURES = 4  # x, y, and the cosine and sine of the yaw
_REACH_M = 8.0  # objects further than this from the best viewpoint are ignored
_MAX_NEARNESS = 255
_HALF_NEARNESS_M = 3.0  # at this distance, nearness is half of its maximum
_MIN_NEARNESS_RISE = 8  # a smaller rise is not worth checking a line of sight for
_SAMPLE_CELLS = 2  # only one in this many cells is looked at
_OBJECT_MARGIN_CELLS = 3  # a line of sight ends this short of an object, which would otherwise hide itself


class ObjectFeatureEncoder(FeatureEncoder):
    """Encodes how near each class lies to a viewpoint, weighted by what that says of the target, and the robot's pose.

    Args:
        num_classes: How many classes of object the map has.
    """

    width = 2 * _EMBEDDING_SIZE + _POSE_FEATURES

    def __init__(self, num_classes: int) -> None:
        super().__init__()
        self._num_classes = num_classes
        # For each target, this is a matrix from the nearness of each class to features.
        self.affinities = nn.Embedding(num_classes, num_classes * _EMBEDDING_SIZE)
        self.target = nn.Embedding(num_classes, _EMBEDDING_SIZE)
        self.any_target = nn.Linear(num_classes, _EMBEDDING_SIZE, bias=False)
        nn.init.normal_(self.affinities.weight, std=0.3)

    def input_spec(self, num_viewpoints: int) -> dict[str, ArraySpec]:
        """Return the shapes and types of the inputs "objects", "target" and "pose"."""
        return {
            "objects": ArraySpec((num_viewpoints, self._num_classes), np.uint8),
            "target": ArraySpec((), np.int64),
            "pose": ArraySpec((_POSE_FEATURES,), np.float32),
        }

    def describe(self, situation: GlobalSituation, rows: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        """Return the nearness of each class to the viewpoints at `points`, the target's index, and the robot's pose."""
        assert situation.grids is not None
        assert situation.targets is not None
        costmap = situation.costmap
        nearness = np.zeros((*points.shape[:2], self._num_classes), np.uint8)
        cells = points / costmap.cell_m - costmap.extents[rows, None, :2]
        _fill_nearness(rows, situation.grids.layers.packed, costmap.layers.packed, cells, costmap.cell_m, nearness)

        poses = situation.poses[rows]
        corner_m, sides_m = map_bounds(situation, rows)
        positions = 2 * (poses[:, :2] - corner_m) / sides_m - 1
        pose_features = np.column_stack([positions, np.cos(poses[:, 2]), np.sin(poses[:, 2])])
        class_indices = situation.targets[rows] - 1  # the label 0 stands for no object
        return {"objects": nearness, "target": class_indices, "pose": pose_features.astype(np.float32)}

    def forward(self, inputs: Mapping[str, Tensor]) -> Tensor:
        """Return the encoding [..., viewpoint, width]."""
        nearness = inputs["objects"] / 128
        target = inputs["target"]
        affinities = self.affinities(target).unflatten(-1, (self._num_classes, -1))
        per_viewpoint = nearness @ affinities + self.any_target(nearness)
        per_robot = torch.cat([self.target(target), inputs["pose"]], dim=-1) / 2
        repeated = per_robot[..., None, :].expand(*per_viewpoint.shape[:-1], -1)
        return torch.cat([per_viewpoint, repeated], dim=-1)


def map_bounds(situation: GlobalSituation, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lowest corner and the sides of each robot's map, both [row, (x, y)] in metres.

    The box runs from the centre of the map's first cell to that of its last.
    """
    assert situation.grids is not None
    cell_m = situation.grids.cell_m
    low_m = situation.mapped_m[rows, 0]
    high_m = situation.mapped_m[rows, 2]
    return low_m + cell_m / 2, high_m - low_m - cell_m


@kernel
def _fill_nearness(
    rows: np.ndarray,
    grids: Sequence[np.ndarray],
    costmaps: Sequence[np.ndarray],
    cells: np.ndarray,
    cell_m: float,
    nearness: np.ndarray,
) -> None:
    """Fill `nearness` [row, viewpoint, class] from each class's nearest cell in sight of each viewpoint.

    `cells` are the viewpoints [row, viewpoint, (x, y)] on the costmap.
    """
    reach = int(_REACH_M / cell_m)
    half_nearness_cells = _HALF_NEARNESS_M / cell_m
    for index, row in enumerate(rows):
        labels = grids[row][OBJECT]
        seen = costmaps[row][SEEN]
        height, width = seen.shape
        stride = labels.shape[0] // height
        middle_x, middle_y = int(cells[index, 0, 0]), int(cells[index, 0, 1])
        for y in range(max(middle_y - reach, 0), min(middle_y + reach, height)):
            for x in range(max(middle_x - reach, 0), min(middle_x + reach, width)):
                label = labels[np.uint64(y * stride), np.uint64(x * stride)]
                if label == 0 or (x + y) % _SAMPLE_CELLS != 0:
                    continue
                for viewpoint in range(cells.shape[1]):
                    from_x, from_y = cells[index, viewpoint]
                    distance = np.hypot(x - from_x, y - from_y)
                    level = _MAX_NEARNESS * half_nearness_cells / (half_nearness_cells + distance)
                    if level <= nearness[index, viewpoint, label - 1] + _MIN_NEARNESS_RISE:
                        continue
                    fraction = max(distance - _OBJECT_MARGIN_CELLS, 0) / max(distance, 1)
                    to_x = from_x + (x - from_x) * fraction
                    to_y = from_y + (y - from_y) * fraction
                    if in_sight(seen, int(from_y), int(from_x), int(to_y), int(to_x)):
                        nearness[index, viewpoint, label - 1] = level
