"""Models of what lies in the unknown, which give the chance that an unmapped sample is reachable floor."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np

from mapper.grid.occupancy import FREE
from policies.goals import GlobalSituation
from policies.goals.lookahead.blocks import COST_PER_BLOCK, MAX_WEIGHT, link_blocks, spread_costs
from policies.goals.lookahead.crop import IMPASSABLE, OPAQUE, UNMAPPED, Crop
from policies.goals.lookahead.walls import wall_chances

_FOUR_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))
_TRUE_SAMPLES_PER_SIDE = 2  # a costmap cell counts as floor only if the layout has floor at all of its samples


class LayoutModel(Protocol):
    """Predicts the unmapped part of a crop. What it remembers between calls goes into `situation.states`."""

    @property
    def sensors(self) -> frozenset[str]:
        """The names of the readings that it needs in the observation."""

    @property
    def reach_m(self) -> float:
        """How far beyond the box around all that is mapped it may predict floor."""

    def floor_chances(self, situation: GlobalSituation, row: int, crop: Crop) -> np.ndarray:
        """Return the chance that each sample of a crop is floor that the robot can get to.

        It is called for the surroundings of the robot before each search, and for the whole map less often. It may
        also set `OPAQUE` and `IMPASSABLE` in `crop.flags`, on unmapped cells that it takes for walls.

        Args:
            situation: What is known about the whole batch.
            row: The robot's batch row.
            crop: The part of that robot's costmap to predict.

        Returns:
            A new float32 array [y, x] with the shape of `crop.samples`. Its values at mapped samples are ignored. The
            robot plans no way through samples with a chance of 0.
        """


@dataclass(frozen=True)
class FadingLayout:
    """Takes floor to be the less likely the deeper it lies in the unknown, because a wall may come first.

    Depth is measured along the way that the robot would drive, so nothing is expected behind a mapped wall. It grows
    fast where such a wall is likely to go on.

    Attributes:
        first_chance: The chance at the edge of the mapped floor.
        reach_m: It falls evenly, to 0 at this depth.
        wall_depth_m: The depth that is added by crossing a block which is sure to hold a wall.
        wall_fade_m: The distance over which the evidence for a wall falls by a factor of e.
        sensors: Empty, because it reads only the map.
    """

    first_chance: float = 0.8
    reach_m: float = 6.5
    wall_depth_m: float = 2.4
    wall_fade_m: float = 1.0
    sensors: frozenset[str] = frozenset()

    def floor_chances(self, situation: GlobalSituation, row: int, crop: Crop) -> np.ndarray:
        """Return the chance [y, x] of floor at each sample of a crop."""
        wall_weight = np.float32(min(self.wall_depth_m / crop.block_m, MAX_WEIGHT - 1))
        weights = (1 + wall_weight * wall_chances(crop, self.wall_fade_m) ** 2).astype(np.uint8)
        return fade_with_depth(crop, weights, self.first_chance, self.reach_m)


def fade_with_depth(crop: Crop, weights: np.ndarray, first_chance: float, reach_m: float) -> np.ndarray:
    """Return chances, float32 [y, x], that fall evenly with the depth of a crop's samples in the unknown.

    Args:
        crop: The crop.
        weights: The factor on the depth across each block, uint8 [y, x], from 1 to `MAX_WEIGHT`.
        first_chance: The chance at the edge of the mapped floor.
        reach_m: The depth at which it is 0.
    """
    samples = np.ascontiguousarray(crop.samples)
    is_unmapped = ((samples & UNMAPPED) != 0).view(np.uint8)
    is_floor = (samples & (UNMAPPED | IMPASSABLE)) == 0
    edge = np.flatnonzero(is_floor & cv2.dilate(is_unmapped, _FOUR_NEIGHBOURS).view(bool))
    max_cost = int(reach_m / (crop.block_m / COST_PER_BLOCK))
    edge_costs = np.zeros(len(edge), np.int64)
    costs, _, reached = spread_costs(link_blocks(crop), weights * is_unmapped, edge, edge_costs, max_cost)
    chance_by_cost = np.linspace(first_chance, 0, max_cost + 2, dtype=np.float32)
    chances = np.zeros(samples.size, np.float32)
    chances[reached] = chance_by_cost[costs[reached]]
    return chances.reshape(samples.shape)


@dataclass(frozen=True)
class TrueLayout:
    """Is told the layout. It serves as a teacher, and shows how much a perfect prediction would be worth.

    Attributes:
        reach_m: How far beyond the box around all that is mapped it is told of floor.
        sensors: What it needs in the observation, which is the true layout.
    """

    reach_m: float = 15.0
    sensors: frozenset[str] = frozenset(["true_floor"])

    def floor_chances(self, situation: GlobalSituation, row: int, crop: Crop) -> np.ndarray:
        """Return 1 at the samples [y, x] that are floor and 0 elsewhere, and put the unmapped walls into the crop."""
        true_floor = situation.observation["true_floor"][row]
        per_block = _TRUE_SAMPLES_PER_SIDE * crop.stride
        is_floor = true_floor.resampled(per_block * crop.window, crop.block_m / per_block).cells == FREE
        parts = range(_TRUE_SAMPLES_PER_SIDE)
        is_wall = ~np.logical_and.reduce([is_floor[y :: len(parts), x :: len(parts)] for y in parts for x in parts])
        is_unmapped = (crop.flags & UNMAPPED) != 0
        crop.flags[is_wall & is_unmapped] |= OPAQUE | IMPASSABLE
        return ((crop.samples & OPAQUE) == 0).astype(np.float32)
