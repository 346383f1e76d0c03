"""The flaws of recorded maps that generated buildings imitate."""

from dataclasses import replace

import numpy as np
import pytest

from exploration.sim.generation.map_artefacts import distort_elastically, seen_by_random_scans
from exploration.sim.layout import find_layout
from tests.support.worlds import build


@pytest.mark.parametrize("seed", range(4))
def test_a_distorted_wall_stays_in_its_place_and_takes_its_labels_along(seed):
    wall = np.zeros((400, 200), np.uint8)
    wall[:, 100:] = 1
    distorted, labels = distort_elastically(np.random.default_rng(seed), [wall, 7 * wall])
    edge_columns = distorted.argmax(axis=1)
    assert (labels == 7 * distorted).all()
    assert 0 < np.abs(edge_columns - 100).max() <= 5
    assert edge_columns.mean() == pytest.approx(100, abs=0.5)


def test_scans_from_one_place_leave_the_shadow_of_a_block():
    layout = find_layout(build(4.5, 4, blocks=[(2, 1.5, 2.5, 2.5, 0.3)]), 0.1)
    lidar_row, lidar_column = 40, 20
    only_place = np.array([lidar_row * layout.fits.shape[1] + lidar_column])
    seen = seen_by_random_scans(np.random.default_rng(0), replace(layout, standable=only_place))

    rows, columns = np.indices(seen.shape)
    x, y = (columns - lidar_column) * 0.05, (rows - lidar_row) * 0.05
    behind_block = (x > 1.6) & (np.abs(y) < 0.42 * x)
    clear_of_block = (x < 0.9) | (np.abs(y) > 0.6 * x)
    assert not seen[behind_block].any()
    assert seen[layout.fits & clear_of_block].all()
