from dataclasses import replace

import numpy as np
import pytest

from exploration.envs.datasets.episodes import Episode, EpisodeQueue, TrainingEpisodes
from exploration.envs.datasets.scenes import find_scenes
from exploration.envs.embedded import EmbeddedBackend
from exploration.envs.explore import Explore
from exploration.envs.sensors import Sensors
from exploration.envs.task import Task
from exploration.envs.tasks.coverage import Coverage, View
from exploration.sim.generation.generator import generate
from exploration.sim.layout import find_layout
from mapper.errors import InputError
from mapper.frames import compose, into_frame, relative
from mapper.robot import FORWARD, LEFT, STOP, Robot
from tests.support.worlds import ONE, Fixed, build, diagonal_wall, run


def seen_from(scene, pose):
    coverage = Coverage(1, View())
    coverage.begin(0, find_layout(scene, 0.1))
    coverage.look(np.array([pose], float), ONE)
    return coverage.seen(0)


def test_an_open_view_is_a_triangle_and_a_rectangle():
    assert seen_from(build(12, 12), (6.01, 6.02, 0.7)).sum() * 0.05**2 == pytest.approx(3 * 1.625**2, rel=0.01)


@pytest.mark.parametrize(("height_m", "hides"), [(1.2, False), (1.25, True)])
def test_only_what_is_as_tall_as_the_camera_hides_the_floor(height_m, hides):
    assert seen_from(build(8, 6, blocks=[(2, 1, 2.5, 5, height_m)]), (1, 3, 0))[60, 70] != hides


def test_nothing_is_seen_through_a_wall_one_cell_thick_at_45_degrees():
    y, x = np.nonzero(seen_from(diagonal_wall(), (3.5, 2.5, 3 * np.pi / 4)))
    assert (x >= y).all()
    assert (x == y).sum() > 15


def test_seen_cells_agree_with_lines_of_sight_to_their_centres():
    scene, rng, differing, total = generate("val", 0), np.random.default_rng(0), 0, 0
    for _ in range(8):
        pose, (y, x) = find_layout(scene, 0.1).random_pose(rng), np.nonzero(scene.height_cm == 0)
        centres = (np.column_stack([x, y]) + 0.5) * 0.05
        ahead, side = into_frame(pose, centres).T
        in_view = (ahead <= 3.25) & (np.abs(side) <= np.minimum(ahead, 1.625))
        along = (np.linspace(pose[:2], centres[in_view], 400) / 0.05).astype(int)
        visible, seen = (scene.height_cm[along[..., 1], along[..., 0]] < 125).all(axis=0), seen_from(scene, pose)[y, x]
        assert not seen[~in_view].any()
        differing, total = differing + (visible != seen[in_view]).sum(), total + visible.sum()
    assert differing < 0.03 * total  # cells on a shadow's edge are seen when a part of them is


def test_rows_end_one_by_one_and_restart_within_the_step():
    episodes = [Episode(Fixed(build(12, 12), (5.3, 6, 0)), number, 0) for number in range(3)]
    task = Task(EmbeddedBackend(2, Robot(), Sensors()), Explore(), EpisodeQueue(episodes), 3, View())
    first, steps = task.reset(), []
    for actions in [(FORWARD, LEFT), (STOP, LEFT), (FORWARD, LEFT)]:
        task.send(np.array(actions))
        steps.append(task.receive())
    _, stopped, timed_out = steps
    assert (stopped.terminated.tolist(), stopped.truncated.tolist()) == ([True, False], [False, False])
    assert np.allclose(stopped.final_observation["odometry"], [[0.25, 0, 0], [0, 0, np.radians(20)]])
    assert np.allclose(stopped.observation["odometry"], [[0, 0, 0], [0, 0, np.radians(20)]])
    assert (
        stopped.observation["depth"] == [first.observation["depth"][0], stopped.final_observation["depth"][1]]
    ).all()
    assert (stopped.final_truth.episodes[0].number, stopped.truth.episodes[0].number) == (0, 2)
    assert (timed_out.truncated.tolist(), timed_out.rows.tolist()) == ([False, True], [0])

    metrics, start_m2, gain_m2 = stopped.results[0].metrics, 3 * 1.625**2, 0.25 * 3.25
    assert metrics["return"] == pytest.approx(gain_m2, rel=0.03)
    assert metrics["coverage"] == pytest.approx((start_m2 + gain_m2) / 121, rel=0.03)
    curve = stopped.results[0].by_step["coverage"]
    assert curve[0] < curve[1] == curve[2]
    assert metrics["coverage_auc"] == pytest.approx((curve[0] + 3 * curve[1]) / 4)
    assert (metrics["path_m"], metrics["collisions"], np.isnan(metrics["steps_to_90"])) == (
        pytest.approx(0.25),
        0,
        True,
    )


def test_areas_stay_the_same_when_the_maps_cells_are_doubled():
    scene = build(9, 7, blocks=[(4, 0, 4.2, 4, 3)])
    fine = run(scene, (2, 2, 0.3), 600)
    coarse = run(scene, (2, 2, 0.3), 600, ["MAPPER.CELL_SIZE_M", 0.1])
    assert coarse["map"].cell_m == 0.1
    for name in ("explored_m2", "area_seen_m2", "map_accuracy_m2"):
        assert coarse[name] == pytest.approx(fine[name], rel=0.04)
    assert fine["explored_m2"] == pytest.approx(48 - 0.7, rel=0.005)


class Drifting:
    """Odometry that overstates every move."""

    def __init__(self, envs, share):
        self.envs, self.share, self.send, self.reset = envs, share, envs.send, envs.reset
        self.true, self.told = np.zeros((2, 1, 3))

    def receive(self):
        step = self.envs.receive()
        true = step.final_observation["odometry"]
        self.true, self.told = true, compose(self.told, relative(self.true, true) * (1 + self.share))
        observation = {**step.final_observation, "odometry": self.told}
        return replace(step, observation=observation, final_observation=observation)


def test_a_map_smeared_by_bad_odometry_does_not_raise_coverage():
    scene = build(9, 7, blocks=[(4, 0, 4.2, 4, 3)])
    results = [
        run(scene, (2, 2, 0.3), 400, change_envs=lambda envs, s=share: Drifting(envs, s)) for share in (0.1, 0.3)
    ]
    for result in results:
        truly_seen = np.any([seen_from(scene, pose) for pose in [(2, 2, 0.3), *result["poses"]]], axis=0)
        assert result["coverage"] == truly_seen[scene.height_cm == 0].mean()
        assert result["pose_error_m"] > 0.2
    assert (results[1]["map"].claims == 1).sum() * 0.05**2 > 1.1 * results[1]["explored_m2"]


def test_a_start_depends_on_the_scenes_name_the_number_and_the_seed_alone():
    here, there = (replace(find_scenes(["generated:val/0"])[0], path=path) for path in ("a", "b"))
    draws = [Episode(*key).rng("start").random() for key in [(here, 0, 0), (there, 0, 0), (here, 1, 0), (here, 0, 1)]]
    assert draws[0] == draws[1]
    assert len(set(draws)) == 3


def test_training_visits_every_scene_once_a_pass():
    scenes = find_scenes(["generated:train:5"])
    episodes = TrainingEpisodes(scenes, seed=0)
    drawn = [episodes.next_for(0) for _ in range(15)]
    assert len(set(drawn)) == 15
    assert all({episode.scene for episode in drawn[first : first + 5]} == set(scenes) for first in (0, 5, 10))


def test_two_files_of_one_name_are_refused_but_one_file_named_twice_is_not(tmp_path):
    for parent in ("a", "b"):
        (tmp_path / parent / "lab").mkdir(parents=True)
        (tmp_path / parent / "lab/map.yaml").write_text("image: map.pgm\nresolution: 1")
    assert [one.name for one in find_scenes([str(tmp_path / "a"), str(tmp_path / "b/../a/lab/map.yaml")])] == [
        "lab/map"
    ]
    with pytest.raises(InputError, match="both named lab/map"):
        find_scenes([str(tmp_path)])
