"""Graph SLAM on simulated laser logs, whose true poses are known."""

import numpy as np
import pytest
from scipy.optimize import least_squares

from mapper.errors import InputError
from mapper.frames import compose, relative
from mapper.pose.scans import NORMAL_X, NORMAL_Y, VARIANCE
from mapper.pose.slam import GraphSlam, scan_from_points
from mapper.pose.slam.alignment import align
from mapper.pose.slam.odometry_faults import TrustedFrame, relocalise
from mapper.pose.slam.pose_graph import Edge, PoseGraph
from mapper.pose.slam.surfels import SurfelMap
from tests.support.laser_worlds import box, drive, errors_m, odometry_of, ring, scan_at

LAP = [(0, 0), (36, 0), (36, 14), (0, 14), (0, 0), (14, 0)]
CUPBOARDS = [box(2, 0.7, 2.6, 1.2), box(5, -1.2, 5.5, -0.7), box(8.5, 0.7, 9.5, 1.2), box(-1.2, 3, -0.7, 3.5)]


def run(walls, true_poses, odometry, close_loops=True, **lidar):
    """The SLAM after a log, and its update at each scan."""
    slam, rng = GraphSlam(close_loops), np.random.default_rng(0)
    updates = [slam.add(scan_at(walls, pose, rng, **lidar), reported) for pose, reported in zip(true_poses, odometry)]
    return slam, updates


def slipping_odometry(true_poses, scale):
    """Wheels that overstate the way along the far side of the lap, where the corridor is bare."""
    return odometry_of(true_poses, np.random.default_rng(0), np.where(true_poses[1:, 1] > 13.9, scale, 1), veer=0.02)


def furnished_corner(**driving):
    return ring(12, 8, np.random.default_rng(0)), drive([(0, 0), (12, 0), (12, 5)], **driving)


def test_a_loop_is_closed_after_metres_of_drift_and_the_past_moves_with_it():
    walls, true_poses = np.concatenate([ring(36, 14), *CUPBOARDS]), drive(LAP)
    slam, updates = run(walls, true_poses, slipping_odometry(true_poses, 1.1), range_m=5)
    online_errors_m = errors_m(np.array([update.pose for update in updates]), true_poses)
    final_poses = slam.finish()

    assert slam.num_closures == 1
    assert online_errors_m.max() > 2.5
    assert online_errors_m[-1] < 0.1
    assert errors_m(final_poses, true_poses).max() < online_errors_m.max() / 2
    # The correction is spread over the whole loop, and leaves no seam.
    final_moves, true_moves = (relative(poses[:-1], poses[1:]) for poses in (final_poses, true_poses))
    assert errors_m(final_moves, true_moves).max() < 0.08

    closing = np.argmin(np.diff(online_errors_m)) + 1
    assert updates[closing].has_moved_past
    assert np.allclose(
        relative(updates[closing].previous_pose, updates[closing].pose), true_moves[closing - 1], atol=0.05
    )
    assert np.array_equal(slam.poses(np.array([7, closing])), final_poses[[7, closing]])


def test_without_closing_loops_the_past_stays_where_it_was():
    walls, true_poses = np.concatenate([ring(36, 14), *CUPBOARDS]), drive(LAP, step_m=0.5)
    slam, updates = run(walls, true_poses, slipping_odometry(true_poses, 1.1), close_loops=False, range_m=5)
    assert not any(update.has_moved_past for update in updates)
    assert np.allclose(slam.finish()[:, :2], [update.pose[:2] for update in updates])


@pytest.mark.parametrize("step_m", [0.06, 0.25])
def test_a_start_in_a_bare_corridor_is_put_right_once_the_wheels_bias_is_known(step_m):
    walls, true_poses = box(-20, -1.2, 16, 1.2), drive([(0, 0), (15, 0), (13, 0), (15, 0)], step_m=step_m)
    slam, updates = run(walls, true_poses, true_poses * [1.15, 1, 1], range_m=5)
    online_errors_m = errors_m(np.array([update.pose for update in updates]), true_poses)

    assert online_errors_m.max() > 1.4
    assert online_errors_m[-1] < 0.2
    assert errors_m(slam.finish(), true_poses).max() < 0.2
    correcting = updates[np.argmin(np.diff(online_errors_m)) + 1]
    assert correcting.has_moved_past
    assert relative(correcting.previous_pose, correcting.pose)[0] == pytest.approx(step_m, abs=0.05)


def test_no_loop_is_closed_on_the_wrong_one_of_a_row_of_identical_doors():
    doors = [box(x, 0.8, x + 0.5, 1.2) for x in np.arange(3, 34, 2.0)]
    true_poses = drive([(18, 0), (36, 0), (36, 14), (0, 14), (0, 0), (28, 0)])
    # The drift is about one door's spacing, so the wrong door is the nearest.
    slam, updates = run(
        np.concatenate([ring(36, 14), *doors]), true_poses, slipping_odometry(true_poses, 1.06), range_m=5
    )
    assert errors_m(updates[-1].pose, true_poses[-1]) > 1.5
    assert slam.num_closures == 0


def test_a_corridor_is_not_taken_for_its_twin_next_door():
    corridor = np.concatenate([box(-1.2, -1.2, 18, 1.2), *CUPBOARDS[:3]])
    # The robot passes through the wall between them, as if by a door that its lidar does not show.
    walls = np.concatenate([corridor, corridor + np.array([0, 3])])
    true_poses = drive([(0, 0), (16, 0), (16, 3), (0, 3), (16, 3)])
    slam, _ = run(walls, true_poses, odometry_of(true_poses, np.random.default_rng(0)), range_m=5)
    assert errors_m(slam.finish(), true_poses).max() < 0.5


@pytest.mark.parametrize(("step_m", "turn"), [(0.03, 0.03), (0.3, 0.25), (1.0, 0.6)])
def test_poor_wheels_are_corrected_at_any_rate_of_frames(step_m, turn):
    walls, true_poses = furnished_corner(step_m=step_m, turn=turn)
    odometry = odometry_of(true_poses, np.random.default_rng(0), scale=1.08, veer=0.04)
    slam, _ = run(walls, true_poses, odometry)
    assert errors_m(odometry, true_poses).max() > 3
    assert errors_m(slam.finish(), true_poses).max() < 0.15


@pytest.mark.parametrize("fov_deg", [70, 180])
@pytest.mark.parametrize("jump", [(0, 0.4, 0), (0, 0, 0.3), (1, 0, 0), (0, 0, 3), (30, -20, 2)], ids=str)
def test_a_jump_in_the_given_pose_is_absorbed(jump, fov_deg):
    walls, true_poses = furnished_corner()
    given = true_poses.copy()
    given[20:] = compose(compose(given[20], np.array(jump, float)), relative(given[20], given[20:]))
    _, updates = run(walls, true_poses, given, fov_deg=fov_deg)
    assert errors_m(np.array([update.pose for update in updates]), true_poses).max() < 0.1


@pytest.mark.parametrize("frames", [np.s_[20:21], np.s_[20:24], np.s_[1:]], ids=["one", "a few", "all but the first"])
def test_stray_poses_are_absorbed(frames):
    walls, true_poses = furnished_corner()
    given = true_poses.copy()
    given[frames] += [30, -20, 0]
    _, updates = run(walls, true_poses, given)
    assert errors_m(np.array([update.pose for update in updates]), true_poses).max() < 0.1


def test_odometry_that_stalls_in_a_turn_and_catches_up_bends_nothing():
    walls, true_poses = furnished_corner()
    odometry = true_poses.copy()
    turning = np.flatnonzero(true_poses[:, 2] > 0)[0]
    odometry[turning : turning + 4] = odometry[turning - 1]
    slam, _ = run(walls, true_poses, odometry)
    assert errors_m(slam.finish(), true_poses).max() < 0.1


def test_lost_frames_are_not_taken_for_a_jump():
    walls, true_poses = furnished_corner()
    true_poses = np.delete(true_poses, np.s_[15:21], axis=0)
    slam, _ = run(walls, true_poses, true_poses)
    assert errors_m(slam.finish(), true_poses).max() < 0.1


def test_someone_who_steps_in_front_of_a_wall_does_not_move_the_robot():
    room, rng, slam = box(-3, -3, 1.5, 3), np.random.default_rng(0), GraphSlam()
    for step in range(12):
        walls = room if step < 4 else np.concatenate([room, box(0.7, -0.4, 1.0, 0.4)])
        update = slam.add(scan_at(walls, np.zeros(3), rng, fov_deg=70), np.zeros(3))
        assert np.abs(update.pose).max() < 0.02


def test_a_scan_that_happens_to_fit_another_corner_does_not_turn_the_robot():
    room, rng, slam = box(-2, -1.5, 4, 3), np.random.default_rng(0), GraphSlam()
    for yaw in np.linspace(0, 2 * np.pi, 37):
        pose = np.array([0, 0, yaw])
        slam.add(scan_at(room, pose, rng, fov_deg=90), pose)
    misleading = scan_at(room, np.array([0, 0, 1.3]), rng, fov_deg=90)
    assert abs(relative(pose, slam.add(misleading, pose).pose)[2]) < 0.1


@pytest.mark.parametrize("is_jump", [False, True])
def test_the_next_corner_is_taken_for_the_robots_view_only_after_a_jump(is_jump):
    room, rng, walls = box(-2, -1.5, 4, 3), np.random.default_rng(0), SurfelMap()
    origin, turned = np.zeros(3), np.array([0, 0, 1.3])
    walls.insert(scan_at(room, origin, rng, fov_deg=360, beams=400), origin)
    last = TrustedFrame(scan_at(room, origin, rng, fov_deg=90), origin, fit_share=1.0)
    scan = scan_at(room, turned, rng, fov_deg=150)
    scan = scan[scan[:, VARIANCE] > 0]

    found = relocalise(walls, last, scan, origin, align(walls, scan, origin), is_jump)
    if is_jump:
        assert np.allclose(found.pose, turned, atol=0.03)
    else:
        assert found is None


def test_without_readings_the_poses_are_the_odometrys_however_far_from_its_origin():
    odometry = compose(np.array([4e5, 5e6, 1.0]), drive([(0, 0), (20, 0), (20, 10)]))
    slam = GraphSlam()
    assert slam.finish().shape == (0, 3)
    for pose in odometry:
        slam.add(scan_from_points(np.full((5, 2), np.nan)), pose)
    assert np.abs(relative(odometry, slam.finish())).max() < 1e-5


def test_normals_face_the_sensor_and_not_the_robots_centre():
    wall = np.column_stack([np.full(50, 0.3), np.linspace(-1, 1, 50)])
    scan = scan_from_points(wall, sensor_xy=(0.6, 0))
    assert np.allclose(scan[:, :2], wall)
    assert np.allclose(scan[:, [NORMAL_X, NORMAL_Y]], [1, 0], atol=1e-4)


def test_bad_input_is_refused():
    with pytest.raises(InputError, match=r"shape \[n, 2\]"):
        scan_from_points(np.zeros(180))
    with pytest.raises(InputError, match="three finite numbers"):
        GraphSlam().add(scan_from_points(np.zeros((0, 2))), (0, np.nan, 0))


def noisy_circle():
    """A graph of a noisy circle that one edge closes, and its edges."""
    rng, graph = np.random.default_rng(0), PoseGraph()
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    true_poses = np.column_stack([5 * np.sin(angles), 5 - 5 * np.cos(angles), angles])
    edges = []
    graph.add_node(true_poses[0])
    for first, second in [*zip(range(11), range(1, 12)), (0, 11)]:
        measured = relative(true_poses[first], true_poses[second]) + rng.normal(0, 0.02, 3)
        edges.append(Edge(first, second, measured, np.diag([900.0, 2500, 1600])))
        if second == first + 1:
            graph.add_node(compose(graph.poses[first], measured))
        graph.add_edge(edges[-1], is_loop=second != first + 1)
    return graph, edges


def test_the_pose_graph_finds_the_same_optimum_as_a_general_solver():
    graph, edges = noisy_circle()

    def residuals(variables):
        poses = np.vstack([np.zeros(3), variables.reshape(-1, 3)])
        errors = [relative(poses[edge.first], poses[edge.second]) - edge.measured for edge in edges]
        return (errors * np.sqrt(edges[0].information.diagonal())).ravel()

    expected = least_squares(residuals, graph.poses[1:].ravel()).x.reshape(-1, 3)
    graph.optimise()
    assert np.allclose(graph.poses[1:], expected, atol=2e-3)


def test_a_false_edge_that_the_others_contradict_is_ignored():
    graph, edges = noisy_circle()
    graph.optimise()
    solved = graph.poses.copy()
    graph.add_edge(Edge(2, 8, relative(solved[2], solved[8]) + np.array([3, 0, 0]), edges[0].information), is_loop=True)
    graph.optimise()
    assert errors_m(graph.poses, solved).max() < 0.02
