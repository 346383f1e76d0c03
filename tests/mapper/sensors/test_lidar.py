"""A lidar's scans are simulated, mapped all round, and enough to explore with."""

import numpy as np
import pytest

import exploration
from exploration.sim.sensors.lidar import scan
from mapper import Lidar
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.kernels import Ragged
from mapper.robot import STOP
from tests.support.worlds import ONE, build, class_at, run


def test_a_scan_is_the_distance_to_the_walls_of_a_box_and_passes_over_what_is_low():
    lidar = Lidar(90, max_depth_m=4)
    scene = build(8, 5, blocks=[(3, 2, 3.5, 3, 0.1)])
    ranges_m = scan(lidar, Ragged(1, scene.height_cm), np.array([[2, 1.5, 0.3]]), ONE).ravel()
    directions = np.column_stack([np.cos(0.3 + lidar.bearings()), np.sin(0.3 + lidar.bearings())])
    to_walls = (np.where(directions > 0, [7.5, 4.5], 0.5) - [2, 1.5]) / directions
    assert ranges_m == pytest.approx(to_walls.min(axis=1).clip(max=4), abs=1e-5)


def test_a_robots_own_scan_is_mapped_all_round_with_its_first_beam_on_the_left():
    agent = exploration.load_agent("frontier", Lidar(400))
    agent.act({"depth": np.repeat([1, 2, np.inf, np.nan], 100), "odometry": (0, 0, 0)})

    def classes_towards(x, y):
        return [class_at(agent.map, x * range_m / 2**0.5, y * range_m / 2**0.5) for range_m in (0.5, 1.5, 2.5)]

    assert classes_towards(-1, 1) == [FREE, UNKNOWN, UNKNOWN]
    assert classes_towards(1, 1) == [FREE, FREE, UNKNOWN]
    assert classes_towards(1, -1) == [FREE, FREE, FREE]
    assert classes_towards(-1, -1) == [UNKNOWN, UNKNOWN, UNKNOWN]
    assert OCCUPIED in {class_at(agent.map, offset_m, offset_m) for offset_m in (1.4, 1.43, 1.46)}


@pytest.mark.parametrize(("last_echo_m", "clears"), [(None, False), (2, False), (5.9, True)])
def test_a_scan_without_any_echo_clears_the_map_only_if_the_last_echo_was_about_to_fade(last_echo_m, clears):
    agent = exploration.load_agent("frontier", Lidar(360, max_depth_m=6))
    if last_echo_m:
        agent.act({"depth": np.repeat([last_echo_m, np.nan], [10, 350]), "odometry": (0, 0, 0)})
    for _ in range(7):
        agent.act({"depth": np.full(360, np.inf), "odometry": (0, 0, 0)})
    free_m2 = (agent.map.cells == FREE).sum() * 0.05**2
    assert free_m2 == pytest.approx(np.pi * 6**2 if clears else 0, abs=5)


@pytest.mark.parametrize("keys", [[], ["ENV.NOISE", "rough"], ["ENV.NUM_AGENTS", 2]], ids=str)
def test_frontier_maps_two_rooms_with_a_lidar(keys):
    result = run(build(14, 5, blocks=[(4, 1.5, 4.2, 5, 9), (8, 2, 9, 3, 0.5)]), None, 400, keys, "frontier_lidar")
    assert result["actions"][-1] == STOP
    assert result["coverage"] > 0.98
    assert result["pose_error_m"] < 0.15
    assert result["iou_free"] > 0.9
