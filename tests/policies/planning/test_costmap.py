import numpy as np
import pytest
from scipy import ndimage

from mapper.grid.grids import CERTAIN, OBSERVED, OBSERVED_EXPLORED, Grids
from mapper.grid.occupancy import FREE
from policies.goals.leftovers import find_leftovers
from policies.planning.costmap import Costmap
from policies.planning.layers import BLOCKED, PENALTY, SEEN, SQUEEZE
from tests.support.costmaps import costmap_of, grids_of, inside
from tests.support.worlds import ONE


def test_a_costmap_updated_in_windows_has_the_penalties_of_a_distance_transform():
    rng = np.random.default_rng(0)
    grids = grids_of(rng.random((120, 120)) < 0.01)
    costmap = costmap_of(grids)
    for x, y in rng.integers(0, 90, (30, 2)):
        inside(grids)[OBSERVED, y : y + 27, x : x + 29] = np.where(rng.random((27, 29)) < 0.01, 255, 0)
        costmap.update(grids, np.array([[x, y, x + 29, y + 27]]), ONE)

    # On a lattice of half cells, both the map's and the costmap's centres are points.
    clear = np.ones(np.array(grids.layers[0].shape[1:]) * 2, bool)
    clear[1::2, 1::2] = grids.layers[0][OBSERVED] == 0
    gap_m = ndimage.distance_transform_edt(clear, 0.025)[2::4, 2::4] - 0.025
    expected = np.select([gap_m < 0.04, gap_m < 0.085, gap_m < 0.14, gap_m < 0.21], [BLOCKED, SQUEEZE, 4, 1])
    assert (costmap.layers[0][PENALTY] == expected).all()


@pytest.mark.parametrize("cell_m", [0.025, 0.05, 0.1])
@pytest.mark.parametrize("later_window", [(-100, -100, 220, 220), (40, 40, 220, 80)])
def test_floor_up_to_the_grids_edge_is_held_back_until_the_grid_grows(cell_m, later_window):
    grids = Grids(1, cell_m)
    grids.make_room(ONE, np.array([[40, 40, 80, 80]]))
    whole = grids.extents.copy()
    grids.layers[0][OBSERVED_EXPLORED] = CERTAIN
    costmap = Costmap(1, cell_m, radius_m=0.1, clearance_m=0.1)
    costmap.update(grids, whole, ONE)

    def expected_floor():
        stride = round(costmap.cell_m / cell_m)
        return np.pad(grids.layers[0][OBSERVED_EXPLORED, ::stride, ::stride][1:-1, 1:-1] > 0, 1)

    assert np.array_equal(costmap.layers[0][SEEN] == FREE, expected_floor())
    # What is left is the rim of that floor.
    side = len(expected_floor()) - 2
    assert len(find_leftovers(costmap.layers[0], costmap.cell_m).cells) == 4 * (side - 1)

    grids.make_room(ONE, np.array([later_window]))
    costmap.grow_with(grids, ONE)
    assert np.array_equal(costmap.layers[0][SEEN] == FREE, expected_floor())
