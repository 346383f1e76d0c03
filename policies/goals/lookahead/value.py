"""The value past the search's horizon: how much is still to be gained from a pose."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from mapper.kernels import kernel
from policies.goals import GlobalSituation
from policies.goals.lookahead.beam import COSINE, MEAN, SINE
from policies.goals.lookahead.blocks import COST_PER_BLOCK, UNREACHED, link_blocks, spread_costs
from policies.goals.lookahead.clusters import NO_PATCH, find_patches, patch_distances
from policies.goals.lookahead.crop import UNMAPPED, Crop
from policies.goals.lookahead.tour import plan_tour

_NUM_CHANNELS = 3
_UNMAPPED_WEIGHT = 2  # a way through the unknown counts as this many times as long
_DIRECTION_MEMORY = 0.7  # the way on from a block is averaged over the next few links, since each has 8 directions


class ValueField(NamedTuple):
    """What lies past the horizon, for each block of the whole map.

    Attributes:
        window: The blocks (x0, y0, x1, y1) that the arrays cover.
        values_m2: The discounted area that is still to be covered from a pose, float32 [y, x, channel]. At a heading
            `yaw`, it is `MEAN + COSINE * cos(yaw) + SINE * sin(yaw)`.
        destination: The point (x, y), in metres in the episode frame, to drive to if nothing is within the horizon.
            It is None if nothing much is left.
    """

    window: np.ndarray
    values_m2: np.ndarray
    destination: np.ndarray | None


class ValueModel(Protocol):
    """Estimates what lies past the horizon. What it remembers between calls goes into `situation.states`."""

    def value_field(
        self, situation: GlobalSituation, row: int, crop: Crop, chances: np.ndarray, gains_m2: np.ndarray
    ) -> ValueField:
        """Return the value field of one robot.

        Args:
            situation: What is known about the whole batch.
            row: The robot's batch row.
            crop: That robot's whole map.
            chances: The chance that each sample [y, x] is floor, which is 1 where it is mapped as such.
            gains_m2: The area that is expected to be left to cover in each block [y, x].
        """


@dataclass(frozen=True)
class TourValue:
    """Plans a tour over the clusters of what is left, and values a pose by the best place at which to join that tour.

    Times are given as the distance that the robot could drive in them.

    Attributes:
        about_turn_m: The time that it takes to turn round.
        swath_m: The width that the robot covers as it drives, from which the time spent at a cluster follows.
        tile_m: The side of the squares into which what is left is cut.
        min_cluster_m2: A square in which less is left is not visited.
        max_clusters: The tour visits this many, namely those that offer most for their distance.
        discount_m: Gains fall by a factor of e over this time.
        overhead_m: A fixed time that is added to each visit.
    """

    about_turn_m: float
    swath_m: float
    tile_m: float = 4.0
    min_cluster_m2: float = 0.4
    max_clusters: int = 32
    discount_m: float = 30.0
    overhead_m: float = 1.0

    def value_field(
        self, situation: GlobalSituation, row: int, crop: Crop, chances: np.ndarray, gains_m2: np.ndarray
    ) -> ValueField:
        """Return the value field of one robot. `ValueModel` describes the arguments."""
        links = link_blocks(crop)
        is_unmapped = (crop.samples & UNMAPPED) != 0
        weights = np.where(is_unmapped, (chances > 0) * np.uint8(_UNMAPPED_WEIGHT), np.uint8(1))
        tile_blocks = max(round(self.tile_m / crop.block_m), 1)
        labels, patches, pairs = find_patches(links, weights, gains_m2, crop.window, tile_blocks)

        place = crop.in_blocks(situation.poses[row, :2])
        start = _patch_at(labels, place)
        stops = np.zeros(0, np.int64) if start == NO_PATCH else self._choose_clusters(patches, pairs, start, crop)
        if len(stops) == 0:
            values_m2 = np.zeros((*links.shape, _NUM_CHANNELS), np.float32)
            return ValueField(crop.window, values_m2, destination=None)

        clusters = patches[stops]
        travel_m = np.zeros((len(stops) + 1, len(stops) + 1))
        travel_m[1:, 1:] = patch_distances(patches, pairs, stops)[:, stops] * crop.block_m
        patches["x"][start], patches["y"][start] = place
        travel_m[0, 1:] = patch_distances(patches, pairs, np.array([start]))[0, stops] * crop.block_m
        stop_gains_m2 = np.append(0.0, clusters["gain"])
        times_m = travel_m + self.overhead_m + stop_gains_m2 / self.swath_m
        tour, tail_values_m2 = plan_tour(stop_gains_m2, np.exp(-times_m / self.discount_m))
        in_order = tour[1:] - 1

        first = clusters[in_order[0]]
        return ValueField(
            window=crop.window,
            values_m2=self._spread_values(links, weights, clusters["block"][in_order], tail_values_m2[1:], crop),
            destination=crop.in_metres(np.array([first["x"], first["y"]]) + 0.5),
        )

    def _choose_clusters(self, patches: np.ndarray, pairs: np.ndarray, start: int, crop: Crop) -> np.ndarray:
        """Return the indices of the patches that the tour is to visit."""
        distances_m = patch_distances(patches, pairs, np.array([start]))[0] * crop.block_m
        worth_a_visit = np.flatnonzero((patches["gain"] >= self.min_cluster_m2) & np.isfinite(distances_m))
        rates = patches["gain"][worth_a_visit] / (distances_m[worth_a_visit] + self.tile_m) ** 2
        return worth_a_visit[np.argsort(-rates, kind="stable")[: self.max_clusters]]

    def _spread_values(
        self, links: np.ndarray, weights: np.ndarray, blocks: np.ndarray, values_m2: np.ndarray, crop: Crop
    ) -> np.ndarray:
        """Return the values [y, x, channel] of all blocks, given those of the clusters' `blocks`."""
        # A value is discounted by distance, so a lower one is the same as the highest, further off.
        discount_cost = self.discount_m / crop.block_m * COST_PER_BLOCK
        start_costs = np.round(discount_cost * np.log(values_m2.max() / values_m2)).astype(np.int64)
        by_cost = np.argsort(start_costs, kind="stable")
        costs, parents, order = spread_costs(links, weights, blocks[by_cost], start_costs[by_cost], UNREACHED - 1)
        value_by_cost = values_m2.max() * np.exp(-np.arange(costs[order[-1]] + 1) / discount_cost)
        about_turn_loss = 1 - math.exp(-self.about_turn_m / self.discount_m)
        field = _directed_values(costs, parents, order, value_by_cost, links.shape[1], about_turn_loss)
        return field.reshape(*links.shape, _NUM_CHANNELS)


def _patch_at(labels: np.ndarray, place: np.ndarray) -> int:
    """Return the patch at a place (x, y) or, for a robot that is up against a wall, one in the blocks around it."""
    x, y = place.astype(int).tolist()
    if labels[y, x] != NO_PATCH:
        return int(labels[y, x])
    return int(labels[y - 1 : y + 2, x - 1 : x + 2].max())


@kernel
def _directed_values(
    costs: np.ndarray,
    parents: np.ndarray,
    order: np.ndarray,
    value_by_cost: np.ndarray,
    width: int,
    about_turn_loss: float,
) -> np.ndarray:
    """Turn a result of `spread_costs` into values [block, channel] that are lower for a robot that faces away."""
    field = np.zeros((len(costs), _NUM_CHANNELS), np.float32)
    directions = np.empty((len(costs), 2), np.float32)
    for signed_block in order:
        block = np.uint32(signed_block)
        parent = np.uint32(parents[block])
        along_x = along_y = 0.0
        if parent != block:
            offset = np.int64(parent) - np.int64(block)
            dy = np.int64(offset > 1) - np.int64(offset < -1)
            dx = offset - dy * width
            share = (1 - _DIRECTION_MEMORY) * (math.sqrt(0.5) if dx * dy else 1.0)
            along_x = _DIRECTION_MEMORY * directions[parent, 0] + share * dx
            along_y = _DIRECTION_MEMORY * directions[parent, 1] + share * dy
        directions[block, 0], directions[block, 1] = along_x, along_y
        value = value_by_cost[np.uint32(costs[block])]
        amplitude = value * about_turn_loss / 2
        field[block, MEAN] = value - amplitude * math.sqrt(along_x**2 + along_y**2)
        field[block, COSINE] = amplitude * along_x
        field[block, SINE] = amplitude * along_y
    return field
