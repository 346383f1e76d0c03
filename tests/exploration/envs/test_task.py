"""Which episodes a task runs, and how each row of its batch ends one and starts the next."""

from dataclasses import replace

import numpy as np
import pytest

from exploration.envs.datasets.episodes import Episode, EpisodeQueue, TrainingEpisodes
from exploration.envs.datasets.scenes import find_scenes
from exploration.envs.embedded import EmbeddedBackend
from exploration.envs.explore import Explore
from exploration.envs.sensors import Sensors
from exploration.envs.task import Task
from exploration.envs.tasks.coverage import View
from mapper.errors import InputError
from mapper.robot import FORWARD, LEFT, STOP, Robot
from tests.support.worlds import Fixed, build


@pytest.fixture
def steps():
    """Return the reset and three steps of two robots in a hall. The first stops at step 2, and the second turns."""
    episodes = [Episode(Fixed(build(12, 12), (5.3, 6, 0)), number, 0) for number in range(3)]
    task = Task(EmbeddedBackend(2, Robot(), Sensors()), Explore(), EpisodeQueue(episodes), max_steps=3, view=View())
    steps = [task.reset()]
    for actions in [(FORWARD, LEFT), (STOP, LEFT), (FORWARD, LEFT)]:
        task.send(np.array(actions))
        steps.append(task.receive())
    return steps


def test_a_row_that_stops_restarts_within_the_step_and_the_other_goes_on(steps):
    first, _, stopped, _ = steps
    assert stopped.terminated.tolist() == [True, False]
    assert stopped.truncated.tolist() == [False, False]
    assert np.allclose(stopped.final_observation["odometry"], [[0.25, 0, 0], [0, 0, np.radians(20)]])
    assert np.allclose(stopped.observation["odometry"], [[0, 0, 0], [0, 0, np.radians(20)]])
    assert (stopped.observation["depth"][0] == first.observation["depth"][0]).all()
    assert (stopped.observation["depth"][1] == stopped.final_observation["depth"][1]).all()
    assert stopped.final_truth.episodes[0].number == 0
    assert stopped.truth.episodes[0].number == 2


def test_the_budget_truncates_an_episode_and_a_row_with_no_next_one_drops_out(steps):
    assert steps[3].truncated.tolist() == [False, True]
    assert steps[3].rows.tolist() == [0]


def test_the_metrics_of_one_step_forward_are_those_that_geometry_gives(steps):
    result = steps[2].results[0]
    first_view_m2 = 3 * 1.625**2
    gain_m2 = 0.25 * 3.25
    assert result.metrics["return"] == pytest.approx(gain_m2, rel=0.03)
    assert result.metrics["coverage"] == pytest.approx((first_view_m2 + gain_m2) / 11**2, rel=0.03)
    curve = result.by_step["coverage"]
    assert curve[0] < curve[1] == curve[2]
    assert result.metrics["coverage_auc"] == pytest.approx((curve[0] + 3 * curve[1]) / 4)
    assert result.metrics["path_m"] == pytest.approx(0.25)
    assert result.metrics["collisions"] == 0
    assert np.isnan(result.metrics["steps_to_90"])


def test_a_start_depends_on_the_scenes_name_the_number_and_the_seed_alone():
    def first_draw(path, number, seed):
        scene = replace(find_scenes(["generated:val/0"])[0], path=path)
        return Episode(scene, number, seed).rng("start").random()

    assert first_draw("a", 0, 0) == first_draw("b", 0, 0)
    assert len({first_draw("a", 0, 0), first_draw("a", 1, 0), first_draw("a", 0, 1)}) == 3


def test_training_visits_every_scene_once_a_pass():
    scenes = find_scenes(["generated:train:5"])
    episodes = TrainingEpisodes(scenes, seed=0)
    drawn = [episodes.next_for(0) for _ in range(15)]
    assert len(set(drawn)) == 15
    for first in (0, 5, 10):
        assert {episode.scene for episode in drawn[first : first + 5]} == set(scenes)


def test_two_files_of_one_name_are_refused_but_one_file_named_twice_is_not(tmp_path):
    for parent in ("a", "b"):
        (tmp_path / parent / "lab").mkdir(parents=True)
        (tmp_path / parent / "lab/map.yaml").write_text("image: map.pgm\nresolution: 1")
    named_twice = find_scenes([str(tmp_path / "a"), str(tmp_path / "b/../a/lab/map.yaml")])
    assert [scene.name for scene in named_twice] == ["lab/map"]
    with pytest.raises(InputError, match="both named lab/map"):
        find_scenes([str(tmp_path)])
