"""Clusters of what is left to cover, and the distances between them.

The crop is cut into square tiles, and each connected part of a tile is a *patch*. Patches are few, so distances over
the graph of neighbouring patches are cheap. A *cluster* is a patch that has enough left to be worth a visit.
"""

from __future__ import annotations

import numpy as np

from mapper.kernels import kernel
from policies.goals.lookahead.blocks import LINK_DX, LINK_DY, NUM_STRAIGHT_LINKS

NO_PATCH = -1
#: A patch's `block` is the one nearest to the centre of what is left in it, and (`x`, `y`) are that block's indices.
PATCH = np.dtype([("gain", np.float64), ("block", np.int64), ("x", np.float64), ("y", np.float64)])

_MIN_WEIGHT = 1e-4  # of a block in its patch's centre, so that a patch in which nothing is left has one too


@kernel
def find_patches(
    links: np.ndarray, weights: np.ndarray, gains: np.ndarray, window: np.ndarray, tile_blocks: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cut a crop into patches.

    Args:
        links: The crop's links [y, x], from `link_blocks`.
        weights: The blocks [y, x] with a weight of 0 belong to no patch.
        gains: What is left to cover in each block, [y, x].
        window: The crop's window. Tiles are counted from the origin of the episode frame, so that they stay in place.
        tile_blocks: The side of a tile.

    Returns:
        The patch of each block or `NO_PATCH`, [y, x]; the `PATCH` records; and the pairs [pair, 2] of patches that
        touch, each pair once.
    """
    height, width = links.shape
    labels = np.full((height, width), NO_PATCH, np.int32)
    patches = np.empty(links.size, PATCH)
    pairs = np.empty((2 * links.size, 2), np.int32)
    last_neighbours = np.empty(links.size, np.int32)  # of each patch, the latest patch that was found to touch it
    members = np.empty((tile_blocks**2, 2), np.int64)
    num_patches = num_pairs = 0
    for first_y in range(height):
        for first_x in range(width):
            if weights[first_y, first_x] == 0 or links[first_y, first_x] == 0 or labels[first_y, first_x] != NO_PATCH:
                continue
            left = first_x - (first_x + window[0]) % tile_blocks
            bottom = first_y - (first_y + window[1]) % tile_blocks
            labels[first_y, first_x] = num_patches
            last_neighbours[num_patches] = num_patches
            members[0, 0], members[0, 1] = first_x, first_y
            num_members, num_done = 1, 0
            while num_done < num_members:
                x, y = members[num_done, 0], members[num_done, 1]
                num_done += 1
                block_links = links[np.uint64(y), np.uint64(x)]
                for link in range(NUM_STRAIGHT_LINKS):
                    if not block_links >> link & 1:
                        continue
                    near_x, near_y = x + LINK_DX[link], y + LINK_DY[link]
                    near = np.uint64(near_y), np.uint64(near_x)
                    label = labels[near]
                    if label == NO_PATCH:
                        in_tile = (0 <= near_x - left < tile_blocks) & (0 <= near_y - bottom < tile_blocks)
                        if in_tile & (weights[near] > 0):
                            labels[near] = num_patches
                            members[num_members, 0], members[num_members, 1] = near_x, near_y
                            num_members += 1
                    elif last_neighbours[np.uint32(label)] != num_patches:
                        last_neighbours[label] = num_patches
                        pairs[num_pairs, 0], pairs[num_pairs, 1] = label, num_patches
                        num_pairs += 1
            _describe_patch(patches, num_patches, members[:num_members], gains)
            num_patches += 1
    return labels, patches[:num_patches].copy(), pairs[:num_pairs].copy()


@kernel
def _describe_patch(patches: np.ndarray, index: int, members: np.ndarray, gains: np.ndarray) -> None:
    """Fill in the record of a patch, given its blocks [block, (x, y)]."""
    total = total_x = total_y = 0.0
    for member in range(len(members)):
        x, y = members[member, 0], members[member, 1]
        weight = gains[np.uint64(y), np.uint64(x)] + _MIN_WEIGHT
        total += weight
        total_x += weight * x
        total_y += weight * y
    centre_x, centre_y = total_x / total, total_y / total
    nearest, least_squared = 0, np.inf
    for member in range(len(members)):
        squared = (members[member, 0] - centre_x) ** 2 + (members[member, 1] - centre_y) ** 2
        if squared < least_squared:
            nearest, least_squared = member, squared
    patch = patches[index]
    patch.gain = total - _MIN_WEIGHT * len(members)
    patch.x, patch.y = members[nearest, 0], members[nearest, 1]
    patch.block = members[nearest, 1] * gains.shape[1] + members[nearest, 0]


@kernel
def patch_distances(patches: np.ndarray, pairs: np.ndarray, sources: np.ndarray) -> np.ndarray:
    """Return the distances [source, patch], in blocks, from centre to centre over touching patches, or infinity.

    This is the Bellman-Ford algorithm for all sources at once. Patches are numbered line by line, so few sweeps up and
    down are needed.
    """
    distances = np.full((len(patches), len(sources)), np.inf, np.float32)
    for index, source in enumerate(sources):
        distances[source, index] = 0
    lengths = np.empty(len(pairs), np.float32)
    for pair in range(len(pairs)):
        first, second = patches[pairs[pair, 0]], patches[pairs[pair, 1]]
        lengths[pair] = np.sqrt((first.x - second.x) ** 2 + (first.y - second.y) ** 2)

    has_changed, upwards = True, True
    while has_changed:
        has_changed = False
        for position in range(len(pairs)):
            pair = position if upwards else len(pairs) - 1 - position
            at_first, at_second = distances[pairs[pair, 0]], distances[pairs[pair, 1]]
            length = lengths[pair]
            for index in range(np.uint64(len(sources))):
                first_distance, second_distance = at_first[index], at_second[index]
                via_second, via_first = second_distance + length, first_distance + length
                has_changed |= (via_second < first_distance) | (via_first < second_distance)
                at_first[index] = via_second if via_second < first_distance else first_distance
                at_second[index] = via_first if via_first < second_distance else second_distance
        upwards = not upwards
    return distances.T
