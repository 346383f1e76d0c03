"""The mapper puts what the robot sees, predicts and bumps into at the right place on its map."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from mapper.errors import InputError
from mapper.frames import EXPLORED_CHANNEL, OCCUPIED_CHANNEL, relative
from mapper.grid.occupancy import FREE, OCCUPIED, PREDICTED_OCCUPIED, UNKNOWN
from mapper.mapping import Mapper
from mapper.sensors.camera import Camera
from mapper.sensors.interface import SensorGroup
from mapper.sensors.projection import CameraProjector
from policies.planning.costmap import Costmap
from policies.planning.layers import PREDICTED
from tests.support.anticipators import WallsEverywhere
from tests.support.worlds import ONE, build, class_at, depth_at


def mapped(scene, poses, mapper=None):
    """Return the map after these true poses, in the frame of the first."""
    mapper = mapper or Mapper(CameraProjector(Camera()))
    state = mapper.new_state()
    poses = np.array(poses, float)
    for pose in poses:
        observation = {"depth": depth_at(scene, pose), "odometry": relative(poses[:1], pose[None])}
        mapper.update(state, observation, np.zeros(1), ONE)
    return state.grids.snapshot(0)


def map_after_pushes(ys_m, pushes_per_bump=1):
    """Return the map of a blind robot that is told to drive 0.25 m along the y axis before each of these positions."""
    mapper = Mapper(CameraProjector(Camera()), pushes_per_bump=pushes_per_bump)
    state = mapper.new_state()
    for y in ys_m:
        observation = {"depth": np.zeros((1, 128, 128), np.float32), "odometry": np.array([[0, y, np.pi / 2]])}
        mapper.update(state, observation, np.array([0.25]), ONE)
    return state.grids.snapshot(0)


def test_a_wall_ahead_after_a_right_turn_lies_to_the_right_of_the_start():
    made = mapped(build(6, 6), [(3, 2.5, 0), (3, 2.5, -np.pi / 2)])
    assert [class_at(made, 0, y) for y in (-1.9, -2.02, -2.2, 1.9)] == [FREE, OCCUPIED, UNKNOWN, UNKNOWN]


def test_an_l_shaped_room_turns_left_in_the_grid_and_in_the_saved_map(tmp_path):
    scene = build(8, 8, floors=[(1, 1, 7, 2), (6, 1, 7, 7)])
    walk = [(x, 1.5, 0) for x in np.arange(1.5, 6.6, 0.25)] + [(6.5, y, np.pi / 2) for y in np.arange(1.5, 5, 0.25)]
    made = mapped(scene, walk)
    assert (class_at(made, 5, 4), class_at(made, 5, -4)) == (FREE, UNKNOWN)
    made.trimmed().save(tmp_path / "map.yaml")
    free = cv2.imread(str(tmp_path / "map.pgm"), cv2.IMREAD_UNCHANGED) == 254
    assert [free[30, -12], free[-12, 30], free[30, 30]] == [True, True, False]  # top right, bottom left, top left


def test_low_furniture_is_not_erased_by_rays_that_pass_above_it():
    scene = build(9, 6, blocks=[(4, 2.5, 4.3, 3.5, 0.4)])
    walk = [(x, 3, 0) for x in [1.5, 2, 2.5, *[3.7] * 20]]
    assert class_at(mapped(scene, walk[-1:]), 0.4, 0) == FREE  # from so near, it is under the picture
    assert class_at(mapped(scene, walk), 2.6, 0) == OCCUPIED


@pytest.mark.parametrize("direction", [1, -1])
def test_the_grid_grows_along_a_130_m_corridor(direction):
    scene = build(131, 3)
    start = 65.5 - 64 * direction
    walk = [(start + direction * x, 1.5, 0 if direction > 0 else np.pi) for x in np.arange(0, 128, 0.5)]
    made = mapped(scene, [(start, 1.5, 0), *walk])
    for x in (2, 64, 128):
        assert [class_at(made, direction * x, y) for y in (0, 1.02, -1.02)] == [FREE, OCCUPIED, OCCUPIED]
    assert (made.cells == FREE).sum() * 0.05**2 == pytest.approx(2 * 129, rel=0.02)


def test_the_planner_reads_predictions_in_a_map_that_was_begun_without_any():
    observation = {"depth": depth_at(build(6, 6), np.array([3.5, 3, 0])), "odometry": np.zeros((1, 3))}
    plain = Mapper(CameraProjector(Camera()))
    state = plain.new_state()
    costmap = Costmap(1, 0.05, 0.1, 0.1)

    def predicted_cells_after(mapper):
        update = mapper.update(state, observation, np.zeros(1), ONE)
        costmap.update(state.grids, update.windows, ONE)
        return np.count_nonzero(costmap.layers[0][PREDICTED])

    assert predicted_cells_after(plain) == 0
    # A window has about 1,000 of the costmap's cells, of which the view takes half.
    assert predicted_cells_after(Mapper(CameraProjector(Camera()), WallsEverywhere())) > 400


def test_a_prediction_fills_only_what_was_not_observed_and_stays_marked_as_one():
    made = mapped(build(6, 6), [(3.5, 3, 0)] * 5, Mapper(CameraProjector(Camera()), WallsEverywhere()))
    assert [class_at(made, x, 0) for x in (1, 2.02, 2.6)] == [FREE, OCCUPIED, PREDICTED_OCCUPIED]


@pytest.mark.parametrize(("moved_m", "expected"), [(0.0, OCCUPIED), (0.25, UNKNOWN)])
def test_a_push_that_goes_nowhere_is_remembered_as_a_bump(moved_m, expected):
    made = map_after_pushes([0, moved_m])
    assert class_at(made, 0.01, moved_m + 0.13) == expected
    assert class_at(made, 0.01, moved_m / 2) == FREE


@pytest.mark.parametrize(("ys", "bumps"), [((0, 0.05, 0.3, 0.35), False), ((0, 0.25, 0.26, 0.27), True)])
def test_on_slipping_wheels_a_bump_takes_two_failed_pushes_in_a_row(ys, bumps):
    assert (map_after_pushes(ys, pushes_per_bump=2).cells == OCCUPIED).any() == bumps


def test_odometry_that_is_not_a_number_is_refused_by_name():
    mapper = Mapper(CameraProjector(Camera()))
    with pytest.raises(InputError, match="odometry"):
        mapper.update(mapper.new_state(), {"odometry": np.array([[0, np.nan, 0]])}, np.zeros(1), ONE)


class SonarProjector:
    """A user's own sensor: one range straight ahead, which it maps as a corridor three cells wide."""

    sensor = SimpleNamespace(width=1, height=1, mount_height_m=0.3, max_depth_m=2.0)
    cells = 41
    cell_m = 0.05
    behind_m = 0.0
    blind_m = 0.0

    def columns_of(self, depth_m):
        return np.ascontiguousarray(depth_m, np.float32)

    def project_columns(self, columns, rows):
        maps = np.zeros((len(columns), 2, self.cells, self.cells), np.float32)
        for row in rows:
            echo_row = self.cells - 1 - int(columns[row, 0, 0] / self.cell_m)
            maps[row, OCCUPIED_CHANNEL, echo_row, 19:22] = 1
            maps[row, EXPLORED_CHANNEL, echo_row:, 19:22] = 1
        return maps

    def group_by_height(self, rows, heights_m):
        return [SensorGroup(rows=rows, projector=self)]


@pytest.mark.parametrize("extras", [{}, {"camera_height_m": np.array([0.4])}], ids=["plain", "with a height"])
def test_a_users_own_projector_is_registered_and_anticipated_like_a_shipped_one(extras):
    mapper = Mapper(SonarProjector(), WallsEverywhere())
    state = mapper.new_state()
    observation = {"depth": np.full((1, 1, 1), 1.02), "odometry": np.zeros((1, 3)), **extras}
    mapper.update(state, observation, np.zeros(1), ONE)
    made = state.grids.snapshot(0)
    assert [class_at(made, x, 0.01) for x in (0.5, 1.02, 1.5)] == [FREE, OCCUPIED, PREDICTED_OCCUPIED]
