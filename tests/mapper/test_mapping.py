import cv2
import numpy as np
import pytest
import torch

from mapper.anticipation import anticipation_loss
from mapper.anticipation.unet import UNet
from mapper.errors import InputError
from mapper.frames import relative
from mapper.grid.occupancy import FREE, OCCUPIED, PREDICTED_OCCUPIED, UNKNOWN
from mapper.mapping import Mapper
from mapper.sensors.camera import Camera
from mapper.sensors.projection import Projector
from policies.planning.costmap import Costmap
from policies.planning.layers import PREDICTED
from tests.support.anticipators import WallsEverywhere
from tests.support.worlds import ONE, build, class_at, depth_at


def mapped(scene, poses, mapper=None):
    """The map after these true poses, in the frame of the first."""
    mapper = mapper or Mapper(Projector(Camera()))
    state, poses = mapper.new_state(), np.array(poses, float)
    for pose in poses:
        mapper.update(
            state, {"depth": depth_at(scene, pose), "odometry": relative(poses[:1], pose[None])}, np.zeros(1), ONE
        )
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
    scene, start = build(131, 3), 65.5 - 64 * direction
    backwards = [(start + direction * x, 1.5, 0 if direction > 0 else np.pi) for x in np.arange(0, 128, 0.5)]
    made = mapped(scene, [(start, 1.5, 0), *backwards])
    for x in (2, 64, 128):
        assert [class_at(made, direction * x, y) for y in (0, 1.02, -1.02)] == [FREE, OCCUPIED, OCCUPIED]
    assert (made.cells == FREE).sum() * 0.05**2 == pytest.approx(2 * 129, rel=0.02)


def test_the_planner_reads_guesses_in_a_map_that_was_begun_without_any():
    frame = {"depth": depth_at(build(6, 6), np.array([3.5, 3, 0])), "odometry": np.zeros((1, 3))}
    plain, guessing = Mapper(Projector(Camera())), Mapper(Projector(Camera()), WallsEverywhere())
    state, costmap, guessed = plain.new_state(), Costmap(1, 0.05, 0.1, 0.1), []
    for mapper in (plain, guessing):
        costmap.update(state.grids, mapper.update(state, frame, np.zeros(1), ONE).windows, ONE)
        guessed.append(np.count_nonzero(costmap.layers[0][PREDICTED]))
    assert guessed[0] == 0
    assert guessed[1] > 400  # a window has about 1,000 of the costmap's cells, of which the view takes half


def test_a_guess_fills_only_what_was_not_observed_and_stays_marked_as_one():
    made = mapped(build(6, 6), [(3.5, 3, 0)] * 5, Mapper(Projector(Camera()), WallsEverywhere()))
    assert [class_at(made, x, 0) for x in (1, 2.02, 2.6)] == [FREE, OCCUPIED, PREDICTED_OCCUPIED]


@pytest.mark.parametrize(("moved_m", "expected"), [(0.0, OCCUPIED), (0.25, UNKNOWN)])
def test_a_push_that_goes_nowhere_is_remembered_as_a_bump(moved_m, expected):
    mapper, blind = Mapper(Projector(Camera())), np.zeros((1, 128, 128), np.float32)
    state = mapper.new_state()
    for y in (0, moved_m):
        mapper.update(state, {"depth": blind, "odometry": np.array([[0, y, np.pi / 2]])}, np.array([0.25]), ONE)
    assert class_at(state.grids.snapshot(0), 0.01, moved_m + 0.13) == expected
    assert class_at(state.grids.snapshot(0), 0.01, moved_m / 2) == FREE


@pytest.mark.parametrize(("ys", "bumps"), [((0, 0.05, 0.3, 0.35), False), ((0, 0.25, 0.26, 0.27), True)])
def test_on_slipping_wheels_a_bump_takes_two_failed_pushes_in_a_row(ys, bumps):
    mapper, blind = Mapper(Projector(Camera()), pushes_per_bump=2), np.zeros((1, 128, 128), np.float32)
    state = mapper.new_state()
    for y in ys:
        mapper.update(state, {"depth": blind, "odometry": np.array([[0, y, np.pi / 2]])}, np.array([0.25]), ONE)
    assert (state.grids.snapshot(0).cells == OCCUPIED).any() == bumps


def test_odometry_that_is_not_a_number_is_refused_by_name():
    mapper = Mapper(Projector(Camera()))
    with pytest.raises(InputError, match="odometry"):
        mapper.update(mapper.new_state(), {"odometry": np.array([[0, np.nan, 0]])}, np.zeros(1), ONE)


@pytest.mark.parametrize("cells", [17, 64, 65, 101])
@pytest.mark.parametrize(("patch", "levels"), [(4, 2), (1, 4), (3, 1)])
def test_the_unet_keeps_the_size_of_its_input(cells, patch, levels):
    assert UNet(4, patch, levels)(torch.zeros(3, 2, cells, cells)).shape == (3, 2, cells, cells)


def test_the_anticipation_loss_judges_occupancy_only_where_the_layout_is_known():
    layout = torch.tensor([[[UNKNOWN, FREE, OCCUPIED]]])
    # At even odds each judged term is ln 2: explored weighs 1 + 1 + 3, and occupied 0 + 1 + 3.
    assert anticipation_loss(torch.zeros(1, 2, 1, 3), layout, 3).item() == pytest.approx(9 / 3 * np.log(2))
    assert anticipation_loss(torch.tensor([[[[20.0, -20, 20]], [[-20, 20, 20]]]]), layout) < 1e-6
