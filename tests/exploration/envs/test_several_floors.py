"""Episodes in meshes: heights, floors, and the tasks across them."""

import csv

import numpy as np
import pytest

from exploration.builders.environments import build_environments
from exploration.builders.episodes import plan_episodes
from exploration.cli import main
from exploration.config import load_config
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.sim.motion.surface_geodesic import SurfaceField
from mapper.errors import InputError
from mapper.frames import wrap
from mapper.robot import FORWARD, LEFT, STOP
from tests.support.episode_files import entry, write
from tests.support.meshes import flight, hall_with_mezzanine, written

FACING_X = [0, -np.sqrt(0.5), 0, np.sqrt(0.5)]
HOUSE = "generated:val_storeys/0"


@pytest.fixture(scope="module")
def hall(tmp_path_factory):
    return written(tmp_path_factory.mktemp("hall") / "hall.glb", hall_with_mezzanine(*flight(10, 0.25)))


def environments(*keys, steps=400):
    config = load_config(
        "frontier", ["ENV.NUM_ENVS", 1, "ROBOT.STAIRS", True, "MESH.UP", "z", "CAMERA.WIDTH", 16, *keys]
    )
    return build_environments(config, EpisodeQueue(plan_episodes(config)), steps)


def act(envs, *actions):
    envs.send(np.array(actions))
    return envs.receive()


def way_up(hall, **more):
    """Write an episode that starts in line with the stairs, and return the file."""
    return write(hall.parent / "up.json.gz", entry(0, (1, 0, -0.5), scene="hall.glb", start_rotation=FACING_X, **more))


def test_a_hall_in_map_coordinates_gives_the_same_episode_at_its_own_place(tmp_path):
    utm_m = np.array([512_345.65, 5_412_345.65, 300])
    last_steps = []
    for name, shift_m in (("near", np.zeros(3)), ("far", utm_m)):
        parts = [part.apply_translation(shift_m) for part in hall_with_mezzanine(*flight(10, 0.25))]
        folder = tmp_path / name / "scans"  # the scene's name, which seeds its episodes, includes its folder
        folder.mkdir(parents=True)
        envs = environments("ENV.SCENES", written(folder / "hall.obj", parts))
        envs.reset()
        last_steps.append([act(envs, action) for action in [FORWARD, LEFT] * 10][-1])
    near, far = last_steps
    assert far.observation["depth"] == pytest.approx(near.observation["depth"], abs=1e-3)
    near_m, far_m = (step.truth.layouts[0].scene.in_own_frame(step.truth.position(0)) for step in last_steps)
    assert far_m - utm_m == pytest.approx(near_m, abs=1e-3)


def test_driving_up_the_stairs_changes_the_height_the_floor_and_the_view(hall):
    envs = environments("ENV.SCENES", way_up(hall, goal=(9, 2, -0.5)), "ENV.TASK", "pointnav")
    first = envs.reset()
    assert first.observation["goal"][0] == pytest.approx([8, 0], abs=1e-6)
    assert first.observation["goal_elevation_m"] == pytest.approx([2])
    steps = [act(envs, FORWARD) for _ in range(32)]
    assert [step.observation["elevation_m"][0] for step in steps[::31]] == pytest.approx([0, 2])
    assert [step.truth.layouts[0].scene.floor_m for step in (first, steps[-1])] == [0, 2]
    assert steps[-1].observation["depth"][0, 64, 8] == pytest.approx(1, abs=1e-3)

    metrics = act(envs, STOP).results[0].metrics
    assert metrics["path_m"] == pytest.approx(8 - 2.5 + np.hypot(2.5, 2))
    assert (metrics["success"], metrics["collisions"]) == (1, 0)
    assert metrics["spl"] > 0.99
    assert metrics["coverage"] == pytest.approx(metrics["explored_m2"] / 40, rel=0.02)


def test_a_goal_upstairs_is_refused_without_stairs_and_the_key_is_named(hall):
    with pytest.raises(InputError, match=r"ROBOT\.STAIRS true"):
        environments("ENV.SCENES", way_up(hall, goal=(9, 2, -0.5)), "ENV.TASK", "pointnav", "ROBOT.STAIRS", False)


def test_a_view_point_upstairs_is_not_reached_from_below_it(hall):
    goals = [{"position": [9, 2.5, -1], "view_points": [{"agent_state": {"position": [8.02, 2.2, -0.52]}}]}]
    keys = ["ENV.SCENES", way_up(hall, object_category="bed", goals=goals), "ENV.TASK", "objectnav"]
    envs = environments(*keys, "CAMERA.HEIGHT", 16)
    envs.reset()
    for _ in range(28):
        act(envs, FORWARD)
    result = act(envs, STOP).results[0]
    assert result.by_step["distance_to_goal_m"][0] == pytest.approx(7 - 2.5 + np.hypot(2.5, 2), rel=0.02)
    assert result.metrics["success"] == 1


@pytest.mark.parametrize("task", ["pointnav", "objectnav"])
def test_a_robot_that_follows_the_true_distances_reaches_drawn_goals_across_floors(task):
    envs = environments("ENV.SCENES", HOUSE, "ENV.TASK", task, "EVAL.EPISODES", 3, "ROBOT.TURN_DEG", 90)
    step = envs.reset()
    climbs_m = []
    while len(step.rows):
        truth = step.truth
        region = truth.layouts[0].region
        field = SurfaceField(region, np.append(truth.goals[0], truth.goal_heights_m[0]))
        while not step.results or step.truth is truth:
            position = step.truth.position(0)
            near = region.surface.neighbourhood(region.surface.patch_under(position), 3)
            near = near[near >= 0]
            dx, dy, _ = region.surface.points_of(near[field.metres[near].argmin()]) - position
            turn = np.clip(wrap(np.arctan2(dy, dx) - step.truth.poses[0, 2]) / (np.pi / 2), -1, 1)
            forward = min(np.hypot(dx, dy) / 0.25, 1) * (abs(turn) < 0.01)
            step = act(envs, [forward, turn, field.at(position) < 0.005])
        result = step.results[0]
        assert result.metrics["success"] == 1
        assert task == "objectnav" or 0.85 < result.metrics["spl"] <= 1
        climbs_m.append(abs(result.heights_m[-1, 0] - result.heights_m[0, 0]))
    assert (min if task == "pointnav" else max)(climbs_m) > 2.5


def test_a_team_with_people_gets_the_same_results_whether_or_not_a_floor_plan_shares_its_batch(tmp_path):
    def trajectory(name, *scenes):
        keys = ["ENV.NUM_AGENTS", "2", "ENV.PEOPLE", "2", "ENV.NOISE", "locobot", "ENV.NUM_ENVS", str(len(scenes))]
        options = ["--episodes", "1", "--steps", "12", "--workers", "1", "--out", str(tmp_path / name)]
        assert main(["eval", "frontier", "--scenes", *scenes, *options, *keys, "MESH.FLOOR", "2"]) == 0
        (path,) = (tmp_path / name).glob("episodes/*storeys*/trajectory.csv")
        with path.open() as file:
            return list(csv.DictReader(file))

    alone = trajectory("alone", HOUSE)
    assert alone == trajectory("mixed", "generated:val/0", HOUSE)
    assert all(2.7 <= float(line["z"]) <= 3.2 for line in alone)


def test_glass_needs_a_scene_of_one_floor(hall):
    with pytest.raises(InputError, match="several floors"):
        environments("ENV.SCENES", hall, "ENV.GLASS_SHARE", 0.5).reset()
    step = environments("ENV.SCENES", hall, "ENV.GLASS_SHARE", 0.5, "ROBOT.STAIRS", False).reset()
    assert step.truth.layouts[0].scene.glass.any()


def test_a_bare_mesh_is_furnished_as_a_floor_plan(tmp_path):
    path = written(tmp_path / "bare.glb", hall_with_mezzanine()[:-1])
    layout = environments("ENV.SCENES", path, "ENV.FURNISH", True).reset().truth.layouts[0]
    assert layout.region is None
    assert layout.scene.labelled
