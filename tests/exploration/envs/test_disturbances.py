"""People, dark surfaces and glass: what the sensors show of them, how they stop the robot, and what coverage counts."""

from dataclasses import replace

import numpy as np
import pytest

from exploration.builders.environments import build_environments
from exploration.config import load_config
from exploration.envs.datasets.episodes import Episode, EpisodeQueue
from exploration.sim.generation.finishes import with_dark_surfaces, with_glass
from exploration.sim.scene import WALL_CM, Thing
from mapper.errors import InputError
from mapper.frames import cell_of, range_and_bearing
from mapper.robot import FORWARD, LEFT, STOP
from mapper.sensors.lidar import Lidar
from tests.support.worlds import ONE, Fixed, begun, build, cells_in

BOTH_SENSORS = ["ENV.RANGE_SENSOR", "camera_and_lidar"]
LABELS = ["SEMANTIC.CLASSES", "[person]"]
#: A wall across a room of 9 × 5 m, with a door at its upper end.
PARTITION = (4, 0.5, 4.2, 4.5)
FACING_PARTITION = (2, 2.5, 0)
MIDDLE_BEAM = 180


def two_rooms():
    return build(10, 6, blocks=[(*PARTITION, 9)])


def observe(backend):
    return {name: array[0] for name, array in backend.observe(ONE).items()}


def walks(backend, steps, action=STOP):
    """Return the places [step, person, (x, y)] of the people, while the robot repeats an action."""
    places = []
    for _ in range(steps):
        backend.move(np.array([action]), ONE)
        places.append(backend.people[0].copy())
    return np.array(places)


def final_metrics(scene, *overrides):
    """Return the metrics of a robot that turns a full circle before the partition."""
    config = load_config("frontier", ["ENV.NUM_ENVS", 1, *overrides])
    envs = build_environments(config, EpisodeQueue([Episode(Fixed(scene, FACING_PARTITION), 0, 0)]), 36)
    envs.reset()
    for _ in range(36):
        envs.send(np.array([LEFT]))
        step = envs.receive()
    return step.results[0].metrics


@pytest.mark.parametrize("pitch_down_deg", [0, 20])
def test_a_dark_obstacle_gives_no_reading_and_all_else_reads_as_before(pitch_down_deg):
    plain = build(10, 6, blocks=[(4, 2, 5, 3, 0.8)])
    plain.things[plain.height_cm == 80] = Thing.SOFA
    keys = [*BOTH_SENSORS, "CAMERA.PITCH_DOWN_DEG", pitch_down_deg, "SEMANTIC.CLASSES", "[sofa]"]
    before, after = (
        observe(begun(scene, FACING_PARTITION, *keys, images=["rgb", "semantic"]))
        for scene in (plain, replace(plain, dark=plain.height_cm == 80))
    )
    is_sofa = before["semantic"] == 1
    assert is_sofa.sum() > 500
    assert np.array_equal(after["depth"], np.where(is_sofa, 0, before["depth"]))
    assert after["rgb"][is_sofa].mean() < before["rgb"][is_sofa].mean() / 5
    hits_sofa = np.abs(Lidar().bearings()) < np.arctan2(0.5, 2)
    assert np.array_equal(after["scan"], np.where(hits_sofa, 0, before["scan"]))


def test_noise_gives_a_dark_surface_no_reading_either():
    seen = observe(begun(two_rooms(), FACING_PARTITION, *BOTH_SENSORS, "ENV.DARK_SHARE", 1, "ENV.NOISE", "rough"))
    assert not seen["scan"].any()
    assert not seen["depth"][40:90, 30:100].any()


def test_glass_is_sensed_as_if_it_were_not_there_and_stops_the_robot():
    scene = two_rooms()
    backend = begun(replace(scene, glass=cells_in(scene, PARTITION)), FACING_PARTITION, *BOTH_SENSORS, images=["rgb"])
    without_partition = observe(begun(build(10, 6), FACING_PARTITION, *BOTH_SENSORS, images=["rgb"]))
    assert all(np.array_equal(reading, without_partition[name]) for name, reading in observe(backend).items())
    walks(backend, 12, FORWARD)
    assert backend.truth.collided[0]
    assert backend.truth.poses[0, 0] == pytest.approx(3.9, abs=1e-3)


def test_coverage_counts_the_floor_that_is_seen_through_glass():
    scene = two_rooms()
    opaque = final_metrics(scene)
    clear = final_metrics(replace(scene, glass=cells_in(scene, PARTITION)))
    without_partition = final_metrics(build(10, 6))
    assert clear["explored_m2"] > opaque["explored_m2"] + 2
    assert clear["explored_m2"] == pytest.approx(without_partition["explored_m2"] - 0.2 * 4, abs=0.05)


def test_people_and_dark_surfaces_change_no_metric_of_a_robot_that_they_do_not_touch():
    assert final_metrics(two_rooms(), "ENV.PEOPLE", 10, "ENV.DARK_SHARE", 0.5) == pytest.approx(
        final_metrics(two_rooms()), nan_ok=True
    )


def test_the_shares_say_how_much_is_dark_and_how_much_is_glass():
    walls = [(x, 0.5, x + 0.2, 59, 9) for x in range(3, 58, 3)]
    boxes = [(x + 1, y, x + 2, y + 1, 0.5) for x in range(3, 58, 3) for y in range(2, 58, 3)]
    scene = build(60, 60, blocks=walls + boxes)
    is_inner_wall = (scene.height_cm == WALL_CM) & cells_in(scene, (1, 1, 59, 59))
    dark = with_dark_surfaces(scene, 0.3, np.random.default_rng(0)).dark
    glass = with_glass(scene, 0.3, np.random.default_rng(0)).glass
    shares = [dark[is_inner_wall].mean(), dark[scene.height_cm == 50].mean(), glass[is_inner_wall].mean()]
    assert shares == pytest.approx([0.3] * 3, abs=0.06)
    assert not dark[scene.height_cm == 0].any()
    assert not glass[scene.height_cm < WALL_CM].any()


def test_when_all_walls_are_glass_a_thin_one_is_clear_and_the_outer_ones_still_end_the_rays():
    seen = observe(begun(two_rooms(), FACING_PARTITION, *BOTH_SENSORS, "ENV.GLASS_SHARE", 1))
    assert seen["scan"][MIDDLE_BEAM] == pytest.approx(9.5 + 0.15 - 2, abs=1e-3)


def test_the_camera_and_the_lidar_see_a_person_where_they_stand_and_nowhere_else():
    keys = [*BOTH_SENSORS, *LABELS]
    empty = observe(begun(build(10, 6), (1, 3, 0), *keys))
    backend = begun(build(10, 6), (1, 3, 0), *keys, "ENV.PEOPLE", 1, images=["semantic"])
    times_in_view = 0
    for _ in range(60):
        backend.move(np.array([STOP]), ONE)
        seen = observe(backend)
        (distance_m,), (bearing,) = range_and_bearing(backend.truth.poses, backend.people[0])
        is_blocked = seen["scan"] != empty["scan"]
        off_centre_m = distance_m * np.abs(np.sin(Lidar().bearings() - bearing))
        assert seen["scan"][is_blocked].min() == pytest.approx(distance_m - 0.2, abs=0.06)
        assert off_centre_m[is_blocked].max() < 0.23
        assert np.array_equal(seen["semantic"] == 1, seen["depth"] != empty["depth"])
        times_in_view += seen["semantic"].any()
    assert times_in_view > 20


def test_people_walk_at_their_pace_through_doors_and_keep_clear_of_walls_and_of_the_robot():
    scene = two_rooms()
    places = walks(begun(scene, FACING_PARTITION, "ENV.PEOPLE", 4, "ENV.PEOPLE_STEP_M", 0.4), 150)
    steps_m = np.linalg.norm(np.diff(places, axis=0), axis=2)
    assert np.median(steps_m[steps_m > 0]) == pytest.approx(0.4, abs=0.03)
    assert steps_m.max() < 0.48
    assert ((places[..., 0] < 4).any(axis=0) & (places[..., 0] > 4.2).any(axis=0)).all()
    rims = places[..., None, :] + 0.199 * Lidar(16).directions()
    cell_xs, cell_ys = cell_of(rims, 0.05).T
    assert not scene.height_cm[cell_ys, cell_xs].any()
    assert np.linalg.norm(places - FACING_PARTITION[:2], axis=2).min() >= 0.45


def test_a_person_blocks_a_robot_in_a_narrow_corridor_and_makes_way():
    # Nobody can pass anybody in the corridor, which leads from the robot's dead end to a room.
    scene = build(12, 6, floors=[(0.5, 2.75, 7, 3.25), (7, 0.5, 11.5, 5.5)])
    num_bumps = 0
    for number in range(4):
        backend = begun(scene, (0.75, 3, 0), "ENV.PEOPLE", 3, "ROBOT.SLIDING", False, number=number)
        for _ in range(150):
            backend.move(np.array([FORWARD]), ONE)
            num_bumps += backend.truth.collided[0]
            assert np.linalg.norm(backend.people[0] - backend.truth.poses[0, :2], axis=1).min() >= 0.3
            if backend.truth.poses[0, 0] > 7:
                break
        assert backend.truth.poses[0, 0] > 7
    assert num_bumps > 0


def test_people_follow_from_the_episode_alone():
    def places(*overrides, number=0):
        return walks(begun(two_rooms(), FACING_PARTITION, "ENV.PEOPLE", 2, *overrides, number=number), 20)

    assert np.array_equal(places(), places("ENV.NOISE", "rough", "ENV.GLASS_SHARE", 0.5, *BOTH_SENSORS))
    assert np.array_equal(places(), places("ENV.PEOPLE", 3)[:, :2])
    assert not np.array_equal(places(), places(number=1))


def test_the_robots_of_a_team_meet_the_same_people():
    backend = begun(two_rooms(), FACING_PARTITION, "ENV.PEOPLE", 3, "ENV.NUM_AGENTS", 2)
    for _ in range(40):
        backend.move(np.full(2, STOP), np.arange(2))
        assert np.array_equal(*backend.people)
        assert np.linalg.norm(backend.people - backend.truth.poses[:, None, :2], axis=2).min() >= 0.45


def test_a_scene_with_no_room_for_a_person_is_refused():
    with pytest.raises(InputError, match="fixed: there is no room for a person"):
        begun(build(8, 2, floors=[(0.5, 0.5, 7.5, 0.85)]), (1, 0.675, 0), "ENV.PEOPLE", 1)
