import math

import numpy as np
import pytest

from exploration.builders.stored import open_agent
from exploration.config import load_config
from exploration.sim.generator import generate
from exploration.sim.layout import find_layout
from exploration.sim.sketch import SKETCH_CELL_M, Sketch, plan_of
from exploration.training.run import train
from mapper.errors import InputError
from mapper.occupancy import FREE
from policies.robot import Robot
from policies.terrain import BLOCKED, SEEN
from tests.worlds import ONE, build, logged, run


def sketch_of(scene, turned=0.0):
    sketch, plan = Sketch(1, Robot(), 3.25, math.pi / 2), plan_of(find_layout(scene, 0.1), turned)
    sketch.begin(0, plan, np.random.default_rng(0))
    return sketch, plan


def from_the_middle(scene, turns, forwards):
    sketch, plan = sketch_of(scene)
    sketch.layers[0][:], sketch.counts[:] = 0, 0
    sketch.poses[0] = *np.array(plan.penalties.shape[::-1]) * SKETCH_CELL_M / 2, 0
    start = sketch.poses[0].copy()
    sketch.move(ONE, np.array([0]), np.array([0]))
    sketch.move(ONE, np.array([turns]), np.array([forwards]))
    return sketch.counts[1, 0] * SKETCH_CELL_M**2, sketch.poses[0] - start


@pytest.mark.parametrize(("turns", "forwards"), [(0, 0), (0, 12), (36, 0), (-9, 6)])
def test_in_the_open_the_sketch_sees_what_its_window_sweeps(turns, forwards):
    places = np.add.outer(np.arange(-8, 8, 0.02), 1j * np.arange(-8, 8, 0.02))
    facings = np.exp(1j * np.radians(np.linspace(0, 10 * turns, abs(turns) + 1)))
    seen = np.zeros(places.shape, bool)
    for view in [*(places / one for one in facings), *(places / facings[-1] - (n + 1) / 4 for n in range(forwards))]:
        seen |= (view.real <= 3.25) & (np.abs(view.imag) <= view.real.clip(max=3.25 / 2))
    assert from_the_middle(build(20, 20), turns, forwards)[0] == pytest.approx(seen.sum() * 0.02**2, rel=0.05)


def test_a_wall_stops_the_robot_and_its_view():
    seen_m2, moved = from_the_middle(build(5, 5), 9, 30)
    assert moved == pytest.approx([0, 1.85, math.pi / 2], abs=0.16)
    assert seen_m2 == pytest.approx(8, abs=0.6)  # three quarters of a turn's worth would be 12, the whole room 16


@pytest.mark.parametrize("turned", [0, 0.5, -2.2])
def test_a_turned_plan_keeps_its_floor_and_nothing_is_seen_through_its_walls(turned):
    scene, rng = generate("train_varied", 3), np.random.default_rng(0)
    sketch, plan = sketch_of(scene, turned)
    assert plan.floor_m2 == pytest.approx(find_layout(scene, 0.1).explorable_m2, rel=0.12)
    for _ in range(300):
        sketch.move(ONE, rng.integers(-9, 10, 1), rng.integers(0, 6, 1))
    floor = sketch.layers[0][SEEN] == FREE
    assert floor.sum() == sketch.counts[1, 0] > 2000
    assert (plan.penalties[floor] < BLOCKED).all()


def test_what_is_learned_in_the_sketch_explores_better_in_the_simulator(tmp_path):
    quick = ["ENV.SCENES", "generated:train:3", "ENV.NUM_ENVS", 32, "GLOBAL.HIDDEN", 32, "TRAIN.ROUND_STEPS", 32]

    def explored_m2(steps):
        config = load_config("steering", [*quick, "DEVICE", "cpu", "TRAIN.LOG_PERIOD", 5, "TRAIN.TOTAL_STEPS", steps])
        train(config, tmp_path / str(steps))
        agent = open_agent(str(tmp_path / str(steps)), ["EVAL.SAMPLE_ACTIONS", True, "DEVICE", "cpu"])[1]
        return sum(run(generate("val", n), steps=100, change_agent=lambda _: agent)["explored_m2"] for n in range(4))

    assert explored_m2(100_000) > 1.2 * explored_m2(0)
    assert logged(tmp_path / "100000")[-1]["step"] >= 100_000
    assert open_agent(str(tmp_path / "0"), ["ENV.NOISE", "locobot"])[1].mapper.tracker.scanner


@pytest.mark.parametrize(
    ("key", "value"), [("GLOBAL.POLICY", "ranked"), ("MAPPER.ANTICIPATOR", "depth"), ("ENV.NOISE", "rough")]
)
def test_what_the_sketch_cannot_do_is_refused_by_name(tmp_path, key, value):
    with pytest.raises(InputError, match=f"TRAIN.SKETCH needs {key} .*, not {value}"):
        train(load_config("steering", [key, value]), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_steering_learns_nowhere_else(tmp_path):
    with pytest.raises(InputError, match=r"learns only with TRAIN\.SKETCH"):
        train(load_config("steering", ["TRAIN.SKETCH", False]), tmp_path / "run")
