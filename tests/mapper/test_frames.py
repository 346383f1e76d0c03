"""The transforms follow the project's frame convention."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mapper.frames import (
    compose,
    crop_to_window,
    ego_cell_centres,
    from_frame,
    intersect_windows,
    range_and_bearing,
    relative,
    window_around,
    wrap,
)

poses = st.tuples(st.floats(-100, 100), st.floats(-100, 100), st.floats(-10, 10)).map(np.array)


def matrix(pose):
    x, y, yaw = pose
    return np.array([[np.cos(yaw), -np.sin(yaw), x], [np.sin(yaw), np.cos(yaw), y], [0, 0, 1]])


@given(poses, poses)
def test_composing_and_relating_poses_agree_with_matrices(first, second):
    assert np.allclose(matrix(compose(first, second)), matrix(first) @ matrix(second))
    assert np.allclose(matrix(relative(first, second)), np.linalg.inv(matrix(first)) @ matrix(second))


def test_y_is_left_and_yaw_is_counter_clockwise():
    facing_y = np.array([1.0, 1.0, np.pi / 2])
    assert np.allclose(from_frame(facing_y, np.array([2.0, 1.0])), [0, 3])
    assert np.allclose(range_and_bearing(facing_y, np.array([0.0, 1.0])), [1, np.pi / 2])
    assert np.allclose(wrap(np.array([3 * np.pi / 2, -3 * np.pi / 2])), [-np.pi / 2, np.pi / 2])


def test_the_robot_is_at_the_bottom_centre_of_its_map_facing_up():
    centres = ego_cell_centres(65, 0.05)
    assert np.allclose(centres[64, 32], [0.025, 0])
    assert np.allclose(centres[0, 0], [3.225, 1.6])


def test_a_window_is_cropped_from_an_array_by_its_place_on_the_lattice():
    extent = np.array([-2, -1, 2, 2])
    shared = intersect_windows(extent, np.array([0, -5, 9, 1]))
    assert shared.tolist() == [0, -1, 2, 1]
    assert crop_to_window(np.arange(12).reshape(3, 4), extent, shared).tolist() == [[2, 3], [6, 7]]


def test_a_window_holds_points_on_both_sides_of_the_origin():
    assert window_around(np.array([[-0.01, 0.26], [0.11, 0.0]]), 0.05).tolist() == [-1, 0, 3, 6]
