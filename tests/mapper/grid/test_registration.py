"""Registration agrees with warping a whole map in PyTorch, and touches only the window that it reports."""

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from mapper.errors import InputError
from mapper.grid.fusion import FUSIONS, Fusion
from mapper.grid.grids import Grids, padded_to_extent
from mapper.grid.registration import register
from tests.support.worlds import ONE

SIZE = 480
CELLS = 65
CELL_M = 0.05


def whole_map_warp(ego, pose):
    """The usual way: paste the egocentric map into the middle of an empty whole map, and warp all of that."""
    canvas = np.zeros((2, SIZE + 1, SIZE))
    canvas[:, SIZE // 2 - 32 : SIZE // 2 + 33, SIZE // 2 : SIZE // 2 + CELLS] = ego[:, ::-1, ::-1].transpose(0, 2, 1)
    cos, sin = np.cos(pose[2]), np.sin(pose[2])
    x, y = pose[:2] / (SIZE / 2 * CELL_M)
    theta = torch.tensor([[cos, sin, -cos * x - sin * y], [-sin, cos, sin * x - cos * y]])
    theta[1] *= SIZE / (SIZE + 1)  # the canvas has an odd number of rows, so that the robot is in the middle of one
    grid = F.affine_grid(theta[None], [1, 2, SIZE, SIZE], align_corners=False)
    return F.grid_sample(torch.from_numpy(canvas)[None], grid, align_corners=False)[0].numpy()


def fuse(rule, old, ego, pose):
    """Apply a fusion rule to whole maps, in floating point."""
    if rule == "max":
        return np.maximum(old, whole_map_warp(ego, pose))
    new = whole_map_warp(np.stack([ego[0] * ego[1], ego[1]]), pose)
    new[0] /= np.maximum(new[1], 1e-12)
    taken = new[1] >= 0.6
    if rule == "entropy_moving_average":
        taken &= torch.distributions.Bernoulli(torch.tensor(new[0].clip(0, 1))).entropy().numpy() <= 0.5
    kept = 0 if rule == "overwrite" else np.where(old[1] > 0, 0.7, 0)
    return np.where(taken, kept * old + (1 - kept) * new, old)


@pytest.mark.parametrize("patch", [1, 5], ids=["speckled", "in even patches"])
@pytest.mark.parametrize("rule", FUSIONS)
def test_registration_agrees_with_the_whole_map_warp(rule, patch):
    rng = np.random.default_rng(0)
    grids = Grids(1, CELL_M)
    expected = np.zeros((2, SIZE, SIZE))
    for yaw in [0, np.pi / 2, -np.pi, *rng.uniform(-np.pi, np.pi, 9)]:
        pose = np.append(rng.uniform(-2, 2, 2), yaw)
        ego = rng.random((2, CELLS, CELLS), np.float32)
        ego[1] **= 0.3
        ego = ego.repeat(patch, 1).repeat(patch, 2)[:, :CELLS, :CELLS].copy()
        ego[0] = np.roll(ego[0], (2, 3), (0, 1))  # so that one channel changes where the other does not
        register(grids, ego[None], pose[None], ONE, Fusion(rule, 0.7, 0.5))
        expected = fuse(rule, expected, ego, pose)
    result = padded_to_extent(grids.layers[0][:2], grids.extents[0], np.array([-1, -1, 1, 1]) * SIZE // 2) / 255
    assert (expected[1] > 0).sum() > 5000
    assert np.abs(result - expected).max() < 2 / 255


def test_nothing_changes_outside_the_returned_window():
    grids = Grids(1, CELL_M)
    rng = np.random.default_rng(1)
    grids.make_room(ONE, np.array([[-200, -200, 200, 200]]))
    for _ in range(20):
        grids.layers[0][:] = 0
        window = register(grids, np.ones((1, 2, 65, 65), np.float32), rng.uniform(-3, 3, (1, 3)), ONE, Fusion())[0]
        x0, y0, x1, y1 = window - grids.extents[0, [0, 1, 0, 1]]
        assert np.count_nonzero(grids.layers[0][1, y0:y1, x0:x1]) == np.count_nonzero(grids.layers[0][1]) > 4000
        assert (x1 - x0) * (y1 - y0) < 100 * 100


def test_poses_in_millimetres_are_refused_before_the_memory_is_taken():
    grids = Grids(1, CELL_M)
    ego = np.ones((1, 2, 65, 65), np.float32)
    register(grids, ego, np.zeros((1, 3)), ONE, Fusion())
    with pytest.raises(InputError, match="in metres"):
        register(grids, ego, np.array([[9000.0, 9000, 0]]), ONE, Fusion())
    assert grids.snapshot(0).cells.any()
