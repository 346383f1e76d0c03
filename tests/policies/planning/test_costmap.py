import numpy as np
from scipy import ndimage

from mapper.grid.grids import OBSERVED
from policies.planning.layers import BLOCKED, PENALTY, SQUEEZE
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
