"""Coverage counts the cells that can really be seen, whatever the agent's map says."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from exploration.builders.environments import build_view
from exploration.config import load_config
from exploration.envs.tasks.coverage import Coverage, View
from exploration.sim.generation.generator import generate
from exploration.sim.layout import find_layout
from exploration.sim.scene import CELL_M
from mapper.frames import compose, into_frame, relative
from mapper.grid.occupancy import FREE
from tests.support.worlds import ONE, build, diagonal_wall, run

TWO_ROOMS = build(9, 7, blocks=[(4, 0, 4.2, 4, 3)])
START = (2, 2, 0.3)


def seen_from(scene, pose, view=None):
    """Return the mask [y, x] of the cells that are seen from one pose, by default with the default view."""
    coverage = Coverage(1, view or View())
    coverage.begin(0, find_layout(scene, 0.1))
    coverage.look(np.array([pose], float), ONE)
    return coverage.seen(0)


def test_an_open_view_is_a_triangle_and_a_rectangle():
    seen_m2 = seen_from(build(12, 12), (6.01, 6.02, 0.7)).sum() * CELL_M**2
    assert seen_m2 == pytest.approx(3 * 1.625**2, rel=0.01)


@pytest.mark.parametrize(
    ("sensor", "area_m2"),
    [
        ("CAMERA.MAX_DEPTH_M=5 CAMERA.HFOV_DEG=60", 5**2 * np.tan(np.pi / 6)),
        ("ENV.RANGE_SENSOR=lidar LIDAR.RANGE_M=5", np.pi * 5**2),
        ("ENV.RANGE_SENSOR=lidar LIDAR.RANGE_M=5 LIDAR.FOV_DEG=270", 0.75 * np.pi * 5**2),
        ("ENV.RANGE_SENSOR=lidar LIDAR.RANGE_M=5 LIDAR.FOV_DEG=120", np.pi * 5**2 / 3),
    ],
)
def test_the_sensors_view_is_a_cameras_triangle_or_a_lidars_sector(sensor, area_m2):
    view = build_view(load_config("frontier", ["METRICS.VIEW=sensor", *sensor.split()]))
    pose = np.array([7.01, 7.02, 0.7])
    seen = seen_from(build(14, 14), pose, view)
    assert seen.sum() * CELL_M**2 == pytest.approx(area_m2, rel=0.01)
    y, x = np.nonzero(seen)
    centre_m = (np.array([x.mean(), y.mean()]) + 0.5) * CELL_M
    _, left_m = into_frame(pose, centre_m)
    assert left_m == pytest.approx(0, abs=0.02)


@pytest.mark.parametrize(("height_m", "hides"), [(1.2, False), (1.25, True)])
def test_only_what_is_as_tall_as_the_camera_hides_the_floor(height_m, hides):
    scene = build(8, 6, blocks=[(2, 1, 2.5, 5, height_m)])
    sees_behind_block = seen_from(scene, (1, 3, 0))[60, 70]
    assert sees_behind_block != hides


def test_nothing_is_seen_through_a_wall_one_cell_thick_at_45_degrees():
    y, x = np.nonzero(seen_from(diagonal_wall(), (3.5, 2.5, 3 * np.pi / 4)))
    assert (x >= y).all()
    assert (x == y).sum() > 15


def test_seen_cells_agree_with_lines_of_sight_to_their_centres():
    scene = generate("val", 0)
    layout = find_layout(scene, 0.1)
    y, x = np.nonzero(scene.height_cm == 0)
    centres = (np.column_stack([x, y]) + 0.5) * CELL_M
    rng = np.random.default_rng(0)
    num_differing = 0
    num_visible = 0
    for _ in range(8):
        pose = layout.random_pose(rng)
        ahead, side = into_frame(pose, centres).T
        in_view = (ahead <= 3.25) & (np.abs(side) <= np.minimum(ahead, 1.625))
        cells_on_lines = (np.linspace(pose[:2], centres[in_view], 400) / CELL_M).astype(int)
        visible = (scene.height_cm[cells_on_lines[..., 1], cells_on_lines[..., 0]] < 125).all(axis=0)

        seen = seen_from(scene, pose)[y, x]
        assert not seen[~in_view].any()
        num_differing += (visible != seen[in_view]).sum()
        num_visible += visible.sum()
    assert num_differing < 0.03 * num_visible  # A cell on a shadow's edge is seen when a part of it is.


def test_areas_stay_the_same_when_the_maps_cells_are_doubled():
    fine = run(TWO_ROOMS, START, 600)
    coarse = run(TWO_ROOMS, START, 600, ["MAPPER.CELL_SIZE_M", 0.1])
    assert coarse["map"].cell_m == 0.1
    for name in ("explored_m2", "area_seen_m2", "map_accuracy_m2"):
        assert coarse[name] == pytest.approx(fine[name], rel=0.04)
    assert fine["explored_m2"] == pytest.approx(48 - 0.7, rel=0.005)


class DriftingOdometry:
    """Environments of one robot, whose odometry overstates every move by a share."""

    def __init__(self, envs, share):
        self.envs = envs
        self.share = share
        self.send = envs.send
        self.reset = envs.reset
        self.true_pose = np.zeros((1, 3))
        self.reported_pose = np.zeros((1, 3))

    def receive(self):
        step = self.envs.receive()
        true_pose = step.final_observation["odometry"]
        move = relative(self.true_pose, true_pose)
        self.true_pose = true_pose
        self.reported_pose = compose(self.reported_pose, move * (1 + self.share))
        observation = {**step.final_observation, "odometry": self.reported_pose}
        return replace(step, observation=observation, final_observation=observation)


def test_a_map_smeared_by_bad_odometry_does_not_raise_coverage():
    mild, severe = (run(TWO_ROOMS, START, 400, change_envs=partial(DriftingOdometry, share=s)) for s in (0.1, 0.3))
    for result in (mild, severe):
        truly_seen = np.any([seen_from(TWO_ROOMS, pose) for pose in [START, *result["poses"]]], axis=0)
        assert result["coverage"] == truly_seen[TWO_ROOMS.height_cm == 0].mean()
        assert result["pose_error_m"] > 0.2
    mapped_free_m2 = (severe["map"].claims == FREE).sum() * CELL_M**2
    assert mapped_free_m2 > 1.1 * severe["explored_m2"]
