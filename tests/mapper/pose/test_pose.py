"""Scan matching and the learned estimator correct the odometry, and leave unobservable directions to it."""

import json

import numpy as np
import pytest

from exploration import load_agent
from exploration.builders.agents import build_agent
from exploration.config import load_config
from exploration.sim.noise import Noise, NoiseModel, NoiseStreams
from exploration.training.run import train
from mapper.errors import InputError
from mapper.frames import compose, relative
from mapper.pose.scans import NORMAL_X, VARIANCE, CameraScanner
from mapper.pose.slam.alignment import Alignment
from mapper.pose.slam.filter import correct, first_belief, predict
from mapper.pose.slam.linear_algebra import symmetric_eigen
from mapper.pose.tracking import PoseTracker, TrackState
from mapper.pose.walls import walls_only
from mapper.robot import Robot
from mapper.sensors.camera import Camera
from tests.support.depth_images import wall_and_floor
from tests.support.worlds import ONE, TINY, build, depth_at, metrics_of


def columns_of(depth):
    return np.ascontiguousarray(depth.transpose(0, 2, 1), np.float32)


def tracked(scene, start, moves, errors, depth_noise=0.0):
    """Track true `moves`, to which the odometry adds `errors`. Return the last error and the tracker's state."""
    tracker = PoseTracker(CameraScanner(Camera()), match_scans=True)
    state = TrackState(1)
    noise_model = NoiseModel(1, Noise(depth=depth_noise), Robot())
    noise_model.begin({0: NoiseStreams.by_kind(lambda kind: np.random.default_rng(0))})
    true_pose = np.array(start, float)
    odometry = np.array([start], float)
    estimate = np.zeros((1, 3))
    for step, (move, error) in enumerate(zip([(0, 0, 0), *moves], [(0, 0, 0), *errors])):
        true_pose = compose(true_pose, np.array(move, float))
        odometry = compose(odometry, np.add([move], error))
        columns = noise_model.add_depth_noise(columns_of(depth_at(scene, true_pose)), ONE)
        estimate = tracker.update(state, estimate, np.array([step > 0]), columns, odometry, ONE).poses
    return relative(true_pose, estimate[0]), state


@pytest.mark.parametrize(
    "camera", [Camera(), Camera(640, 480, 79, 0.88, pitch_down_deg=15), Camera(64, 48, mount_height_m=0.1)], ids=str
)
def test_a_scan_of_a_distant_wall_lies_on_it_and_faces_the_robot(camera):
    scan = CameraScanner(camera)(columns_of(wall_and_floor(camera, 6.0, 0.2)), ONE)[0]
    scan = scan[scan[:, VARIANCE] > 0]
    assert len(scan) > 50
    assert np.allclose(scan[:, 0], 6 + 0.2 * scan[:, 1], atol=0.01)
    assert np.allclose(scan[:, NORMAL_X : NORMAL_X + 2], np.array([-1, 0.2]) / np.hypot(1, 0.2), atol=0.01)


def test_eigenvectors_agree_with_numpys():
    for matrix in [np.eye(3), np.zeros((3, 3)), *(a @ a.T for a in np.random.default_rng(0).normal(size=(50, 3, 3)))]:
        values, vectors = symmetric_eigen(matrix)
        assert np.allclose(np.sort(values), np.linalg.eigvalsh(matrix), atol=1e-6)
        assert np.allclose(vectors.T * values @ vectors, matrix, atol=1e-4)


def test_in_a_room_the_pose_is_corrected_and_the_odometrys_bias_is_learned():
    moves = ([(0.25, 0, 0)] * 8 + [(0, 0, np.pi / 18)] * 9) * 4
    error, state = tracked(build(7, 7), (2.5, 2.5, 0.3), moves, np.sign(moves) * [0.04, 0, -0.02])
    assert (np.abs(error) < [0.02, 0.02, 0.003]).all()
    assert np.allclose(state.slams[0].front_end.belief.biases[:2], [0.04, -0.02], atol=0.004)


@pytest.mark.parametrize("has_been_here", [False, True])
def test_a_tracker_that_takes_over_knows_the_pose_and_the_odometrys_bias(has_been_here):
    moves = ([(0.25, 0, 0)] * 8 + [(0, 0, np.pi / 18)] * 9) * 4
    start = np.array([2.5, 2.5, 0.3])  # the moves lead back here
    _, first = tracked(build(7, 7), start, moves, np.sign(moves) * [0.04, 0, 0])
    second = tracked(build(7, 7), (4, 4, 2), [], [])[1] if has_been_here else TrackState(1)
    second.handovers[0] = first.handover(0)

    # Without a reading, only the bias that was learned keeps these 5 m from becoming 5.8 m.
    tracker = PoseTracker(CameraScanner(Camera()), match_scans=True)
    no_readings = np.zeros((1, 128, 128), np.float32)
    odometry, estimate = first.odometry.copy(), start[None]
    for step in range(20):
        odometry = compose(odometry, np.array([0.29, 0, 0]))
        started = np.array([has_been_here or step > 0])
        estimate = tracker.update(second, estimate, started, no_readings, odometry, ONE).poses
    assert relative(start, estimate[0]) == pytest.approx([5, 0, 0], abs=0.1)


def test_on_stairs_the_scan_is_of_the_wall_above_them_and_not_of_their_risers():
    camera = Camera()
    _, up_slopes = camera.row_slopes()
    risers_m = 0.25 * np.arange(1, 13)  # each is 0.18 m high, and a wall stands at 4 m
    is_hit = camera.mount_height_m + up_slopes[:, None] * risers_m < 0.18 * np.arange(1, 13)
    column_m = np.where(is_hit.any(axis=1), risers_m[is_hit.argmax(axis=1)], 4.0)
    columns_m = np.tile(column_m.astype(np.float32), (2, 128, 1))
    on_stairs, on_floor = CameraScanner(camera)(walls_only(columns_m, camera, ONE), np.arange(2))
    assert on_stairs[:, 0] == pytest.approx(4, abs=0.01)
    assert on_floor[:, 0] == pytest.approx(1.75, abs=0.26)  # the seventh riser ends at the camera's height


@pytest.mark.parametrize("depth_noise", [0, 1])
def test_a_bare_corridor_fixes_the_position_across_it_and_leaves_that_along_it_to_the_odometry(depth_noise):
    moves = [(0.25, 0, 0)] * 80
    odometry_errors = [(0.002, 0.01, 0.003), (0.002, -0.01, 0.003)] * 40
    error, _ = tracked(build(60, 3), (2, 1.5, 0), moves, odometry_errors, depth_noise)
    assert error[0] == pytest.approx(80 * 0.002, abs=0.1)
    assert (np.abs(error[1:]) < [0.1, 0.01]).all()


@pytest.mark.parametrize("depth_noise", [0, 1])
def test_a_flat_wall_fixes_the_distance_and_leaves_the_position_along_it_to_the_odometry(depth_noise):
    error, _ = tracked(build(4, 30), (2.5, 10, 0), [(0, 0.1, 0)] * 40, [(0.005, 0, 0.002)] * 40, depth_noise)
    assert (np.abs(error) < [0.03, 0.1, 0.01]).all()


def test_a_wall_at_the_end_of_the_cameras_range_is_not_placed_too_near():
    noise_model = NoiseModel(1, Noise(depth=1), Robot())
    noise_model.begin({0: NoiseStreams.by_kind(lambda kind: np.random.default_rng(0))})
    for distance_m in np.arange(9, 10, 0.1):
        columns = noise_model.add_depth_noise(columns_of(wall_and_floor(Camera(), distance_m, 0)), ONE)
        scan = CameraScanner(Camera())(columns, ONE)[0]
        assert (np.abs(scan[scan[:, VARIANCE] > 0, 0] - distance_m) < 0.12).all()


def test_noise_on_short_moves_is_not_taken_for_a_bias():
    rng = np.random.default_rng(0)
    belief = first_belief()
    true_pose = np.zeros(3)
    # Between its steps ahead, the robot slips sideways by 3 cm, as it does when it turns. Its scans are exact.
    for move in np.tile([(0.25, 0, 0), (0, 0.03, 0), (0, -0.03, 0)], (600, 1)):
        true_pose = compose(true_pose, move)
        prediction = predict(belief, move + rng.normal(0, [0.01, 0.01, 0]))
        belief = correct(prediction, Alignment(true_pose, 1e6 * np.eye(3), np.zeros(3), np.zeros((3, 3)), fit_share=1))
    assert abs(belief.biases[0]) < 0.001


def test_the_jitter_of_a_standing_robot_is_not_taken_for_a_move_with_a_bias():
    moves = [(0.25, 0, 0)] * 24 + [(0, 0, np.pi / 18)] * 18 + [(0, 0, 0)] * 40
    error, state = tracked(build(60, 3), (52, 1.5, 0), moves, np.sign(moves) * [-0.025, 0, -0.01] + [1e-4, 0, 1e-5])
    assert state.slams[0].front_end.belief.biases[0] < -0.015
    assert np.hypot(*error[:2]) < 0.1


def test_a_loaded_agent_corrects_its_odometry():
    agent = load_agent("frontier")
    room = build(6, 6)
    for step in range(10):
        agent.act({"depth": depth_at(room, (1 + step / 4, 3, 0))[0], "odometry": (0.28 * step, 0, 0)})
    assert np.allclose(agent.pose, [2.25, 0, 0], atol=0.03)


def test_with_nothing_in_sight_the_odometry_is_believed():
    error, _ = tracked(build(40, 40), (15, 20, 0), [(0.25, 0, 0)] * 10, [(0.02, 0, 0)] * 10)
    assert np.allclose(error, [0.2, 0, 0], atol=1e-6)


@pytest.mark.parametrize("noise", ["locobot", "rough"])
def test_scan_matching_removes_most_of_the_drift_in_a_generated_home(noise):
    keys = ["ENV.SCENES", "generated:val/0", "EVAL.EPISODES", 5, "EVAL.EPISODE_STEPS", 300, "ENV.NOISE", noise]
    corrected, plain = (metrics_of("frontier", *keys, "MAPPER.POSE", pose) for pose in ("scan", "odometry"))

    def mean(episodes, metric):
        return np.mean([episode[metric] for episode in episodes])

    assert mean(corrected, "pose_error_m") < min(0.15, mean(plain, "pose_error_m") / 5)
    assert mean(corrected, "iou") > mean(plain, "iou")


def test_correction_is_skipped_where_odometry_is_exact_but_not_on_a_real_robot():
    config = load_config("frontier")
    assert [build_agent(config, real_robot=real).mapper.tracker.match_scans for real in (False, True)] == [False, True]


@pytest.mark.parametrize("pose", ["learned", "learned_and_scan"])
def test_the_mapper_alone_trains_a_pose_estimator_that_beats_the_odometry(tmp_path, pose):
    mapper_keys = ["MAPPER.ANTICIPATOR=none", f"MAPPER.POSE={pose}", "MAPPER.PERIOD=1", "MAPPER.BATCHES=20"]
    run_keys = ["ENV.NOISE=rough", "TRAIN.TOTAL_STEPS=2400", "TRAIN.LOG_PERIOD=2", "THREADS=1"]
    train(load_config("mapper_only", [*mapper_keys, *run_keys]), tmp_path)
    first, _, last = map(json.loads, (tmp_path / "metrics.jsonl").read_text().splitlines())
    assert last["mapper/pose_loss"] < first["mapper/pose_loss"]
    for unit in ("m", "deg"):
        assert last[f"pose/step_error_{unit}"] < 0.7 * last[f"pose/odometry_step_error_{unit}"]


def test_a_pose_estimator_is_not_trained_without_noise(tmp_path):
    with pytest.raises(InputError, match="no errors to learn from"):
        train(load_config("occant_depth", [*TINY, "MAPPER.POSE", "learned"]), tmp_path)
