"""The layout predictor reads the map and writes its probabilities in the right place, and learns from true labels."""

from unittest import mock

import numpy as np
import pytest
import torch

from exploration.config import load_config
from exploration.sim.layout import find_layout
from exploration.training.algorithms.replay_buffer import ReplayBuffer
from exploration.training.learners.layout_task import label_tile
from exploration.training.run import open_run
from mapper.completion.layout import LayoutPredictor
from mapper.completion.network import SOLID, CompletionNetwork
from mapper.completion.tiles import tile_around
from mapper.frames import into_frame
from mapper.grid.grids import CERTAIN, OBSERVED, OBSERVED_EXPLORED, Grids
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN, OccupancyMap
from tests.support.worlds import ONE, TINY, build, class_at

WINDOW = np.array([-200, -200, 200, 200])


class Echo(CompletionNetwork):
    """Is sure of what it is shown, and takes unknown cells for solid."""

    def forward(self, tiles):
        patches = self._split_into_patches(tiles).unflatten(-1, (self.patch, self.patch))
        return torch.stack([patches == FREE, patches == OCCUPIED], 3) * 40.0 - 20


def cell_centres_m(window, cell_m):
    x0, y0, x1, y1 = window
    return (np.stack(np.meshgrid(np.arange(x0, x1), np.arange(y0, y1)), -1) + 0.5) * cell_m


def beyond_walls_m(points_m, room_pose):
    """Return how far points lie outside a room of 8 m by 4 m. It is negative inside."""
    return (np.abs(into_frame(room_pose, points_m)) - [4, 2]).max(-1)


def grids_with_room(room_pose):
    """Return the map of that room, with walls that are one cell thick."""
    grids = Grids(1, 0.05)
    grids.make_room(ONE, WINDOW[None])
    beyond_m = beyond_walls_m(cell_centres_m(WINDOW, 0.05), room_pose)
    grids.part(0, WINDOW)[OBSERVED_EXPLORED] = CERTAIN * (beyond_m < 0.05)
    grids.part(0, WINDOW)[OBSERVED] = CERTAIN * (beyond_m >= 0)
    return grids


@pytest.mark.parametrize(("yaw", "cell_m"), [(0.0, 0.2), (0.5, 0.2), (-1.2, 0.2), (0.5, 0.1)])
def test_probabilities_land_on_the_cells_that_they_were_predicted_for(yaw, cell_m):
    room_pose = np.array([2.0, -1.0, yaw])
    predictor = LayoutPredictor(Echo(2, patch=4, levels=1), cell_m)
    layout = predictor.predict(grids_with_room(room_pose), 0, np.array([-1.0, 1.5]), cells=round(25.6 / cell_m))
    window = np.array([-60, -70, 300, 50])
    beyond_m = beyond_walls_m(cell_centres_m(window, 0.1), room_pose)
    free = layout.resample(layout.free, window, 0.1, outside=0.0)
    wall = layout.resample(layout.wall, window, 0.1, outside=-1.0)
    assert free[beyond_m < -2 * cell_m].min() > 0.99
    assert free[beyond_m > 0.2].max() < 0.01
    assert wall[np.abs(beyond_m) < cell_m / 4].mean() > 0.6
    assert wall[np.abs(beyond_m) > 2.25 * cell_m].max() < 0.01
    assert (wall[:, -1] == -1).all()
    walls = layout.resample(np.dstack([layout.wall] * 3), window, 0.1, outside=-1.0)
    assert walls == pytest.approx(np.dstack([wall] * 3), abs=1e-4)


@pytest.mark.parametrize("offset_m", [0.0, 0.05, 0.1, 0.15])
def test_a_coarse_tile_is_turned_to_the_walls_and_loses_none_of_them(offset_m):
    tile = tile_around(grids_with_room(np.array([0, 0, 0.3])), 0, np.full(2, offset_m), cells=64, cell_m=0.2)
    assert tile.origin[2] == pytest.approx(0.3, abs=0.02)
    assert np.abs(np.diff((tile.cells == FREE).astype(int) - (tile.cells == UNKNOWN))).max() == 1


def test_labels_are_the_truth_near_mapped_floor():
    layout = find_layout(build(16, 6, [(1, 1, 4, 3), (1, 3.1, 15, 5), (1, 3, 2, 3.1)]), 0.1)
    cells = np.zeros((80, 80), np.uint8)
    cells[5:10, 5:10] = FREE  # from (1, 1) to (2, 2) in the scene
    tile = OccupancyMap(cells, 0.2, np.array([-1.0, 2.0, -np.pi / 2]))
    labels = OccupancyMap(label_tile(tile, layout, start=np.array([2.0, 1.0, np.pi / 2])), 0.2)
    expected = {(1.5, 1.5): UNKNOWN, (3.1, 2.1): FREE, (3.1, 3.1): OCCUPIED, (5.1, 2.1): SOLID, (6.1, 4.1): FREE}
    assert {point: class_at(labels, *point) for point in expected} == expected
    assert class_at(labels, 9.1, 4.1) == UNKNOWN


@pytest.mark.parametrize("cell_m", [0.1, 0.2])
def test_the_labels_of_a_training_run_fit_what_was_seen(tmp_path, cell_m):
    config = load_config("frontier", [*TINY, "MAPPER.ANTICIPATOR", "layout", "MAPPER.LAYOUT_CELL_M", cell_m])
    with mock.patch.object(ReplayBuffer, "add") as add, open_run(config, tmp_path) as trainer:
        trainer.collector.collect()
    tiles, labels = (np.concatenate([call.args[0][name] for call in add.call_args_list]) for name in ("tile", "hidden"))
    assert not labels[tiles != UNKNOWN].any()
    beside_free = labels[(np.roll(tiles, 1, axis=1) == FREE) & (tiles == UNKNOWN)]
    assert (beside_free == FREE).mean() > 0.6
    assert (beside_free == SOLID).mean() < 0.05
