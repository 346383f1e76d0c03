"""Giving up on samples that have been in view.

A sample that was in full view and is still not covered, such as one on a dark floor, would draw the robot back for
ever. So all that the search expected to cover from a pose is struck off once the robot has been there.
"""

from __future__ import annotations

import numpy as np

from mapper.kernels import kernel
from policies.goals.lookahead.crop import WANTED
from policies.goals.lookahead.views import NUM_HEADINGS, Views
from policies.goals.lookahead.visibility import Occluders, cast_shadows


@kernel
def strike_off_views(
    occluders: Occluders, views: Views, poses: np.ndarray, stride: int, viewed: np.ndarray, origin: np.ndarray
) -> None:
    """Take the flag `WANTED` from the samples of a crop that are in view from some poses.

    Args:
        occluders: The crop, whose flags are changed in place.
        views: What the robot has in view at each heading.
        poses: The poses [pose, (x, y, yaw)], in the crop's blocks. Those outside of the crop are ignored.
        stride: The side of a block, in cells.
        viewed: A mask [y, x] of costmap cells, in which the same samples are marked. It may be empty.
        origin: The indices (x, y) in `viewed` of the crop's first cell.
    """
    flags = occluders.flags
    mask = np.empty(views.masks.shape[1], np.uint64)
    radius = len(mask) // 2
    for pose in poses:
        cell_x, cell_y = int(np.floor(pose[0] * stride)), int(np.floor(pose[1] * stride))
        if not (0 <= cell_x < flags.shape[1] and 0 <= cell_y < flags.shape[0]):
            continue
        cast_shadows(mask, occluders, cell_x, cell_y, stride)
        heading = round(pose[2] / (2 * np.pi) * NUM_HEADINGS) % NUM_HEADINGS
        for column in range(len(mask)):
            x = (cell_x // stride - radius + column) * stride + stride // 2
            y = (cell_y // stride - radius) * stride + stride // 2
            in_view = mask[column] & views.masks[heading, column]
            while in_view:
                if in_view & np.uint64(1):
                    flags[y, x] &= ~WANTED
                    if 0 <= x + origin[0] < viewed.shape[1] and 0 <= y + origin[1] < viewed.shape[0]:
                        viewed[y + origin[1], x + origin[0]] = True
                in_view >>= np.uint64(1)
                y += stride
