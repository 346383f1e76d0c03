"""Square images of the costmap that are centred on a robot and turned with it, as input for a network."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.kernels import inline_kernel, kernel, parallel_for
from policies.planning.costmap import Costmap
from policies.planning.layers import PREDICTED, SEEN, TRAIL

# The channels of a view. The first four hold the share of a pixel's area, from 0 to 255.
FREE_CHANNEL = 0
OCCUPIED_CHANNEL = 1
PREDICTED_FREE_CHANNEL = 2
PREDICTED_OCCUPIED_CHANNEL = 3
VISITED_CHANNEL = 4  # 255 if the robot has driven anywhere in the pixel
NUM_CHANNELS = 5

_FULL = 255
_MAX_SAMPLES = 5  # along each side of a pixel, so that a view costs the same however large the map is


def draw_views(costmap: Costmap, rows: np.ndarray, poses: np.ndarray, spans_m: np.ndarray, size: int) -> np.ndarray:
    """Draw some views of each of some robots' costmaps.

    Args:
        costmap: The agent's costmap.
        rows: The batch rows to draw.
        poses: Their poses [row, (x, y, yaw)], in the episode frame.
        spans_m: The side of each view, [row, view].
        size: The side of a view, in pixels.

    Returns:
        The views, as uint8 [row, view, channel, y, x] in the robot's frame: x points ahead, and y to the left.
    """
    views = np.zeros((*spans_m.shape, NUM_CHANNELS, size, size), np.uint8)
    positions_cells = poses[:, :2] / costmap.cell_m - costmap.extents[rows, :2]
    poses_cells = np.column_stack([positions_cells, poses[:, 2]])
    spans_cells = spans_m / costmap.cell_m
    parallel_for(_draw_views, np.arange(len(rows)), rows, costmap.layers.packed, poses_cells, spans_cells, views)
    return views


@kernel
def _draw_views(
    indices: np.ndarray,
    rows: np.ndarray,
    costmaps: Sequence[np.ndarray],
    poses_cells: np.ndarray,
    spans_cells: np.ndarray,
    views: np.ndarray,
) -> None:
    """Fill `views[index]` for each of `indices`, which are positions in `rows`."""
    for index in indices:
        for view in range(views.shape[1]):
            _draw_view(costmaps[rows[index]], poses_cells[index], spans_cells[index, view], views[index, view])


@kernel
def _draw_view(layers: np.ndarray, pose_cells: np.ndarray, span_cells: float, view: np.ndarray) -> None:
    """Fill one view [channel, y, x] by sampling the costmap at a grid of points in each pixel."""
    robot_x, robot_y, yaw = pose_cells
    cos, sin = np.cos(yaw), np.sin(yaw)
    size = view.shape[-1]
    samples = min(int(np.ceil(span_cells / size)), _MAX_SAMPLES)
    share_per_sample = _FULL // samples**2
    spacing = span_cells / (size * samples)
    for sample_y in range(size * samples):
        left = (sample_y + 0.5) * spacing - span_cells / 2
        for sample_x in range(size * samples):
            ahead = (sample_x + 0.5) * spacing - span_cells / 2
            x = robot_x + cos * ahead - sin * left
            y = robot_y + sin * ahead + cos * left
            if not (0 <= x < layers.shape[2] and 0 <= y < layers.shape[1]):
                continue
            seen = layers[SEEN, int(y), int(x)]
            predicted = layers[PREDICTED, int(y), int(x)]
            if seen == UNKNOWN and predicted == UNKNOWN:
                continue
            pixel_y, pixel_x = sample_y // samples, sample_x // samples
            view[_channel_of(seen, predicted), pixel_y, pixel_x] += share_per_sample
            if layers[TRAIL, int(y), int(x)]:
                view[VISITED_CHANNEL, pixel_y, pixel_x] = _FULL


@inline_kernel
def _channel_of(seen: int, predicted: int) -> int:
    """Return the channel for a cell that has been either seen or predicted."""
    if seen == FREE:
        return FREE_CHANNEL
    if seen == OCCUPIED:
        return OCCUPIED_CHANNEL
    return PREDICTED_FREE_CHANNEL if predicted == FREE else PREDICTED_OCCUPIED_CHANNEL
