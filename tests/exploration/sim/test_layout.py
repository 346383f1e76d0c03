"""The region of a scene that a robot can reach."""

import numpy as np
import pytest

from exploration.sim.layout import find_layout
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from tests.support.worlds import build


@pytest.mark.parametrize(("door_m", "area_m2"), [(0.3, 12 + 20 + 0.06), (0.15, 20)])
def test_the_explorable_region_is_the_largest_that_the_disc_can_reach(door_m, area_m2):
    small_room = (0.5, 0.5, 3.5, 4.5)
    large_room = (3.7, 0.5, 8.7, 4.5)
    door = (3.5, 2, 3.7, 2 + door_m)
    layout = find_layout(build(10, 5, [small_room, large_room, door]), 0.1)
    assert layout.explorable_m2 == pytest.approx(area_m2, abs=0.02)

    across_far_wall = layout.map.cells[50, 172:179].tolist()
    assert across_far_wall == [FREE] * 2 + [OCCUPIED] * 3 + [UNKNOWN] * 2

    lowest_x = min(layout.random_pose(np.random.default_rng(seed))[0] for seed in range(100))
    starts_only_in_large_room = lowest_x > 3.7
    assert starts_only_in_large_room == (door_m < 0.2)
