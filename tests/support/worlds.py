"""Small scenes with known geometry, and ways to run an agent in them."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest

from exploration.builders.agents import build_agent
from exploration.builders.environments import BACKENDS, build_environments
from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import open_agent
from exploration.config import load_config
from exploration.config.overrides import as_overrides
from exploration.envs.datasets.episodes import Episode, EpisodeQueue
from exploration.envs.records import Start
from exploration.evaluation.running import run_episodes
from exploration.metrics.maps import agent_map, episode_metrics
from exploration.metrics.scorer import Scorer
from exploration.rollout.loop import Rollout
from exploration.runtime.stopwatch import Stopwatch
from exploration.sim.layout import find_layout
from exploration.sim.meshes.export import export_scene
from exploration.sim.scene import CELL_M, WALL_CM, Scene
from exploration.sim.sensors.renderer import depth_renderer_for
from mapper.frames import cell_of, into_frame
from mapper.grid.occupancy import UNKNOWN
from mapper.kernels import Ragged
from mapper.sensors.camera import Camera

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT.parent / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public maps are not in ../shared/data")
#: The `rows` of a batch of one robot.
ONE = np.arange(1)
#: Overrides under which every learner is updated within a few dozen steps.
TINY = as_overrides(
    {
        "ENV.NUM_ENVS": 2,
        "ENV.SCENES": ["generated:train/0", "generated:train/4"],
        "THREADS": 1,
        "DEVICE": "cpu",
        "TRAIN.TOTAL_STEPS": 80,
        "TRAIN.ROUND_STEPS": 10,
        "TRAIN.EPISODE_STEPS": 17,
        "TRAIN.LOG_PERIOD": 1,
        "MAPPER.PERIOD": 1,
        "MAPPER.BATCHES": 1,
        "MAPPER.BATCH_SIZE": 2,
        "MAPPER.WIDTH": 4,
        "MAPPER.REPLAY_SIZE": 64,
        "MAPPER.REPLAY_EVERY": 4,
        "MAPPER.ANTICIPATE_EVERY": 4,
        "GLOBAL.PERIOD": 2,
        "GLOBAL.GOAL_STEPS": 5,
        "GLOBAL.MIN_GOAL_STEPS": 2,
        "GLOBAL.WIDTH": 4,
        "LOCAL.HIDDEN": 8,
        "FLAT.HIDDEN": 8,
        "FLAT.PPO.EPOCHS": 2,
        "FLAT.PPO.MINIBATCHES": 2,
        "GLOBAL.HIDDEN": 8,
        "GLOBAL.PPO.EPOCHS": 2,
        "GLOBAL.PPO.MINIBATCHES": 2,
    }
)


def logged(run):
    """Return the entries of a run's log."""
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def build(width_m, height_m, floors=None, blocks=()):
    """Return a scene of rectangular floors and blocks, with wall everywhere else. Lengths are in metres.

    Args:
        width_m: The scene's size along x.
        height_m: Its size along y.
        floors: Rectangles (x0, y0, x1, y1). The default is the whole scene but for a border of 0.5 m.
        blocks: Obstacles (x0, y0, x1, y1, height) that stand on the floors. One that is tall enough is a wall.
    """
    heights = np.full((round(height_m / CELL_M), round(width_m / CELL_M)), WALL_CM, np.uint8)

    def fill(rectangle_m, top_m):
        x0, y0, x1, y1 = (round(value / CELL_M) for value in rectangle_m)
        heights[y0:y1, x0:x1] = min(round(100 * top_m), WALL_CM)

    for floor in floors or [(0.5, 0.5, width_m - 0.5, height_m - 0.5)]:
        fill(floor, top_m=0)
    for *rectangle, top_m in blocks:
        fill(rectangle, top_m)
    return Scene(heights, (heights > 0).astype(np.uint8))


def cells_in(scene, rectangle_m):
    """Return a mask [y, x] of a scene's cells that lie in a rectangle (x0, y0, x1, y1)."""
    x0, y0, x1, y1 = (round(value / CELL_M) for value in rectangle_m)
    mask = np.zeros(scene.height_cm.shape, bool)
    mask[y0:y1, x0:x1] = True
    return mask


def diagonal_wall():
    """Return a 5 m square room, cut in two along y = x by cells that touch only at their corners."""
    scene = build(6, 6)
    np.fill_diagonal(scene.height_cm, WALL_CM)
    return scene


def depth_at(scene, pose, camera=None):
    """Return the simulator's depth image, [1, height, width] in metres, from a pose (x, y, yaw) in the grid frame."""
    renderer = depth_renderer_for(camera or Camera())
    columns = renderer.columns(Ragged(1, scene.height_cm), np.array([scene.ceiling_m]), np.array([pose], float), ONE)
    return columns.transpose(0, 2, 1)


def class_at(occupancy_map, x, y):
    """Return the class of the map's cell at a point in metres. Outside the map, it is UNKNOWN."""
    column, row = cell_of(into_frame(occupancy_map.origin, np.array([x, y])), occupancy_map.cell_m)
    inside = 0 <= row < occupancy_map.cells.shape[0] and 0 <= column < occupancy_map.cells.shape[1]
    return occupancy_map.cells[row, column] if inside else UNKNOWN


class Fixed:
    """A scene source for a scene made in a test, with a start of the test's choosing."""

    name = path = "fixed"
    listed = ()

    def __init__(self, scene, start=None):
        self.scene = scene
        self.start = start

    def load(self, radius_m, start=None):
        layout = find_layout(self.scene, radius_m)
        if self.start is not None:
            object.__setattr__(layout, "random_pose", lambda rng: np.array(self.start, float))
        return layout


def begun(scene, start, *overrides, images=(), number=0):
    """Return the embedded backend with one robot, or one team, whose robots stand a metre apart along y."""
    config = load_config("frontier", ["ENV.NUM_ENVS", 1, *overrides])
    backend = BACKENDS["embedded"](config, frozenset(images))
    episodes = dict.fromkeys(range(config.ENV.NUM_AGENTS), Episode(Fixed(scene), number, 0))
    backend.begin(episodes, lambda row, *_: Start(np.add(start, [0, row, 0])))
    return backend


@dataclass
class Watcher:
    """A rollout observer that passes each transition to the function `observe`."""

    observe: object
    name: str = "watcher"


def run(scene, start=None, *settings, **named):
    """Run one episode in a scene, and return its result. `run_each` describes that, and the other arguments."""
    return run_each([Fixed(scene, start)], *settings, **named)[0]


def run_each(sources, steps=300, overrides=(), config="frontier", change_agent=None, change_envs=None):
    """Run one episode in each scene source, all in one batch, which is far quicker than one after another.

    Args:
        sources: Scene sources, such as `Fixed`.
        steps: The step limit of each episode.
        overrides: Overrides of the config.
        config: The name of the agent's config. Its networks get fresh weights.
        change_agent: A function that returns the agent to use, given the one that was built.
        change_envs: The same for the environments.

    Returns:
        For each episode, a dict of its metrics, the first robot's true "poses" and "actions", and the final "map".
    """
    config = load_config(config, ["ENV.NUM_ENVS", len(sources), "DEVICE", "cpu", *overrides])
    agent = build_agent(config)
    episodes = [Episode(source, 0, config.SEED) for source in sources]
    envs = build_environments(config, EpisodeQueue(episodes), steps, agent.sensors)
    results = [{"poses": [], "actions": []} for _ in sources]
    team_size = config.ENV.NUM_AGENTS

    def observe(transition):
        for row in transition.truth.leaders(transition.rows):
            results[row // team_size]["poses"].append(transition.step.final_truth.poses[row])
            results[row // team_size]["actions"].append(transition.decision.actions[row])
        for row in transition.step.results:
            final_map = agent_map(transition, row) if transition.state.maps else None
            results[row // team_size].update(episode_metrics(transition, row), map=final_map)

    if change_agent:
        agent = change_agent(agent)
    if change_envs:
        envs = change_envs(envs)
    rollout = Rollout(agent, envs, [Watcher(observe)], Stopwatch())
    while rollout.running:
        rollout.advance()
    return [{**result, "poses": np.array(result["poses"])} for result in results]


def metrics_of(name, *overrides):
    """Return the metrics of each episode in an evaluation of a named agent, with its weights."""
    config, agent = open_agent(name, ["THREADS", 1, *overrides])
    scorer = Scorer()
    run_episodes(config, agent, plan_episodes(config), [scorer])
    return list(scorer.metrics.values())


def couch_episodes(folder):
    """Write a mesh of two rooms with a couch in the second, and an ObjectNav file. Return overrides that use them.

    The start is at (2, 1), and the view points are a row at x = 7, 0.9 m before the couch.
    """
    export_scene(build(10, 4, blocks=[(4, 1.6, 4.2, 4, 9), (7.9, 0.5, 8.7, 3.5, 0.8)]), folder / "home.glb")
    views = [{"agent_state": {"position": [x, 0, -y]}} for x in (7, 7.1, 7.2, 7.3) for y in np.arange(0.8, 3.2, 0.1)]
    episode = {"scene_id": "home.glb", "start_position": [2, 0, -1], "start_rotation": [0, 0, 0, 1], "goals": []}
    content = {
        "episodes": [{**episode, "object_category": "sofa"}],
        "goals_by_category": {"home.glb_sofa": [{"position": [8.3, 0.4, -2], "view_points": views}]},
    }
    (folder / "val.json").write_text(json.dumps(content))
    return ["ENV.SCENES", str(folder / "val.json")]
