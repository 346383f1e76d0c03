"""Curricula: a user's own, and the one that is built in."""

import pytest

from exploration.envs.datasets.episodes import TrainingEpisodes
from exploration.envs.datasets.scenes import find_scenes
from exploration.training.curricula import CURRICULA, TrainingSetup
from exploration.training.run import train
from tests.support.toys import toy_config
from tests.support.worlds import logged


def test_a_curriculum_is_given_the_environments_and_the_share_done(tmp_path, monkeypatch):
    def raise_the_wage(setup, share_done):
        setup.environments[0].vector.set_attr("wage", 100 * share_done)

    monkeypatch.setitem(CURRICULA, "mine", raise_the_wage)
    train(toy_config("Counter", "TRAIN.CURRICULUM", "mine", "TRAIN.TOTAL_STEPS", 768), tmp_path)
    assert [entry["flat/reward"] for entry in logged(tmp_path)] == pytest.approx([0, 25, 50, 75], abs=3)


def test_the_built_in_curriculum_goes_from_the_smallest_buildings_to_all():
    scenes = find_scenes(["generated:train:20"])
    setup = TrainingSetup(environments=[], episodes=TrainingEpisodes(scenes, 0), scenes=scenes, robot_radius_m=0.1)
    areas_m2 = {scene: scene.load(0.1).explorable_m2 for scene in scenes}

    def areas_drawn_at(share_done):
        CURRICULA["building_size"](setup, share_done)
        return sorted({areas_m2[setup.episodes.next_for(0).scene] for _ in range(60)})

    at_start = areas_drawn_at(0)
    after_a_quarter = areas_drawn_at(0.25)
    after_half = areas_drawn_at(0.5)
    assert [len(at_start), len(after_a_quarter), len(after_half)] == [2, 11, 20]
    # The curriculum sorts by a rough area, so the order may be off by a few places.
    assert at_start[-1] <= after_half[3]
    assert after_a_quarter[-1] <= after_half[13]
