"""The agent in a hall of 10 × 4 m, whose last 3 m are a mezzanine 2 m above the rest."""

import numpy as np
import pytest

from exploration import load_agent
from exploration.agents.floors.climber import Area, Climber, ClimberSettings
from exploration.agents.floors.closed_stairs import ClosedStairs
from exploration.builders.agents import build_agent
from exploration.builders.environments import build_environments
from exploration.builders.episodes import plan_episodes
from exploration.cli import main
from exploration.config import load_config
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.evaluation.files import read_evaluation
from exploration.evaluation.floor_panels import split_by_panel
from exploration.evaluation.recording import read_episode_recording
from exploration.viz.canvas import Canvas
from mapper.errors import InputError
from mapper.grid.occupancy import FREE, OCCUPIED
from mapper.grid.voxels import BUMPED, voxel_of
from mapper.io.ros_map import read_ros_map
from mapper.robot import STOP, Robot
from mapper.sensors.camera import Camera
from policies.planning.layers import BLOCKED, PENALTY
from policies.planning.stairs.driving import is_bump
from policies.planning.stairs.graph import Body
from tests.support.depth_images import wall_and_floor
from tests.support.episode_files import entry, write
from tests.support.meshes import box, flight, hall_with_mezzanine, ramp, written
from tests.support.worlds import class_at

FACING_X = [0, -np.sqrt(0.5), 0, np.sqrt(0.5)]
KEYS = ["ROBOT.STAIRS", True, "MESH.UP", "z", "ROBOT.TURN_DEG", 30]
# These are in Habitat's axes.
DOWNSTAIRS = (1, 0, -3)
UPSTAIRS = (9, 2, -3)
WAYS_UP = {"stairs": flight(10, 0.25), "ramp": [ramp(2.5, 0, 7, 1, 2)], "bed": [box(5, 0, 0, 7, 2, 0.5)]}


@pytest.fixture(scope="module")
def halls(tmp_path_factory):
    folder = tmp_path_factory.mktemp("halls")
    for name, parts in WAYS_UP.items():
        written(folder / f"{name}.glb", hall_with_mezzanine(*parts))
    return folder


def episode_file(halls, way_up, start, goal):
    return write(halls / "one.json.gz", entry(0, start, goal, scene=f"{way_up}.glb", start_rotation=FACING_X))


def drive(episodes, task):
    """Let a loaded agent drive the simulator's robot to the end of its episode. Return the agent and the result."""
    config = load_config("frontier", [*KEYS, "ENV.NUM_ENVS", 1, "ENV.SCENES", episodes, "ENV.TASK", task])
    envs = build_environments(config, EpisodeQueue(plan_episodes(config)), 400)
    agent = load_agent("frontier", overrides=KEYS)
    step = envs.reset()
    while not step.results:
        action = agent.act({name: values[0] for name, values in step.observation.items()})
        envs.send(np.array([action]))
        step = envs.receive()
    assert action == STOP
    return agent, step.results[0]


@pytest.mark.parametrize(
    ("way_up", "start", "goal"), [("stairs", UPSTAIRS, DOWNSTAIRS), ("ramp", DOWNSTAIRS, UPSTAIRS)]
)
def test_a_loaded_agent_reaches_a_goal_on_the_other_floor_and_has_a_map_of_each(halls, way_up, start, goal):
    agent, result = drive(episode_file(halls, way_up, start, goal), "pointnav")
    assert result.metrics["success"] == 1
    lower, upper = agent.floors
    assert upper.elevation_m - lower.elevation_m == pytest.approx(2, abs=0.1)
    assert class_at(lower.map, DOWNSTAIRS[0] - start[0], 0) == FREE
    assert class_at(upper.map, UPSTAIRS[0] - start[0], 0) == FREE
    assert class_at(upper.map, DOWNSTAIRS[0] - start[0], 0) != FREE
    assert class_at(lower.map, UPSTAIRS[0] - start[0], 0) != FREE


def test_a_bed_is_not_taken_for_stairs(halls):
    agent, result = drive(episode_file(halls, "bed", DOWNSTAIRS, DOWNSTAIRS), "explore")
    assert len(agent.floors) == 1
    assert result.metrics["coverage"] > 0.95
    assert result.metrics["collisions"] <= 2


@pytest.mark.parametrize(("moved_m", "is_stopped"), [((0.45, 0), False), ((0.25, 0.2), False), ((0.03, 0.1), True)])
def test_with_slipping_wheels_only_a_step_that_falls_short_is_a_bump(moved_m, is_stopped):
    assert is_bump(np.array([0.25, 0]), np.array(moved_m), wheels_slip=True) == is_stopped


def test_a_climber_that_gets_nowhere_gives_up_the_place_before_it_counts_as_stalled():
    here_m = np.zeros(3)
    climber = Climber(ClimberSettings(Robot(), Body(0.1, 1.5, 0.2), Camera()), here_m)
    climber.look(np.zeros((128, 128)), here_m, 1.25)
    climber.leave_explored_floor(0, is_finished=True)  # no ground has been seen, so there is some to look at
    is_closed = []
    for _ in range(70):
        climber.follow(here_m, commanded_m=np.zeros(2), wanted_direction=0)
        beside = voxel_of(np.array([1.0, 0, 0])) - climber.voxels.corner
        is_closed.append(climber.voxels.flags[tuple(beside)] & BUMPED > 0)
    assert is_closed[-1]
    assert not any(is_closed[:40])


def test_a_robot_among_closed_stairs_gets_room_and_the_rest_stay_closed():
    agent = build_agent(load_config("frontier", KEYS))
    state = agent.new_state(1)
    readings = {"depth": wall_and_floor(Camera(), 3.0), "odometry": np.zeros((1, 3)), "elevation_m": np.zeros(1)}
    agent.perceive(state, readings, np.array([0]))
    stairs = ClosedStairs(robot_radius_m=0.1)
    stairs.close(state.costmap, 0, Area(np.zeros(3), stairs_m=[np.array([x, 0, 0.4]) for x in (0.3, 0.4, 0.9)]))
    places_m = np.array([[0.3, 0], [0.9, 0]])
    assert (state.costmap.cells_at(0, places_m)[PENALTY] == BLOCKED).tolist() == [True, True]
    assert [stairs.make_room(state.costmap, 0, np.zeros(3)) for _ in range(2)] == [True, False]
    assert (state.costmap.cells_at(0, places_m)[PENALTY] == BLOCKED).tolist() == [False, True]


def test_an_evaluation_covers_scores_saves_and_records_both_floors(halls, tmp_path):
    episodes = episode_file(halls, "stairs", DOWNSTAIRS, UPSTAIRS)
    options = ["--scenes", str(episodes), "--steps", "400", "--workers", "1", "--out", str(tmp_path)]
    assert main(["eval", "frontier", *options, *map(str, KEYS)]) == 0
    values = read_evaluation(tmp_path).values
    assert values["coverage"][0] > 0.95
    assert values["iou_free"][0] > 0.8

    (folder,) = tmp_path.glob("episodes/*")
    free_m2 = [read_ros_map(folder / f"map_floor_{number}.yaml").free.sum() * 0.05**2 for number in (1, 2)]
    assert free_m2 == pytest.approx([7 * 4 - 2.25, 3 * 4], rel=0.1)
    assert (folder / "map.pgm").read_bytes() == (folder / "map_floor_1.pgm").read_bytes()

    recording = read_episode_recording(folder)
    assert recording.floor_levels_m == pytest.approx([0, 2])
    assert len(split_by_panel(np.array(recording.poses)[:, 0, 0])) >= 2
    canvas = Canvas.around(recording)
    canvas.apply(np.concatenate(recording.changes))
    is_right = (canvas.classes == canvas.kinds) & np.isin(canvas.kinds, [FREE, OCCUPIED])
    assert is_right.sum() * 0.05**2 == pytest.approx(values["map_accuracy_m2"][0])


@pytest.mark.parametrize(
    ("heights", "message"),
    [([{}], "needs"), ([{"elevation_m": np.nan}], "finite"), ([{"elevation_m": 0}, {"elevation_m": 180}], "metres")],
)
def test_a_missing_or_impossible_height_is_refused(heights, message):
    agent = load_agent("frontier", overrides=KEYS)
    with pytest.raises(InputError, match=f'"elevation_m".*{message}|{message} "elevation_m"'):
        [agent.act({"depth": np.full((128, 128), 2.0), "odometry": (0, 0, 0), **height}) for height in heights]


def test_a_team_is_told_that_it_does_not_look_for_stairs(caplog):
    build_agent(load_config("frontier", [*KEYS, "ENV.NUM_AGENTS", 2]))
    assert "keeps to one floor" in caplog.text
