"""A listed episode takes place on the level where it starts, whether or not that is a storey."""

import numpy as np
import pytest

from exploration.builders.episodes import plan_episodes
from exploration.config import load_config
from exploration.envs.datasets.layouts import LayoutCache
from exploration.envs.datasets.scenes import find_scenes
from exploration.sim.meshes.building import Building, MeshOptions
from tests.support.episode_files import entry, write
from tests.support.meshes import box, house, split_level


def levels_and_areas(folder, starts):
    """Return the height and the area of the layout of an episode at each start (x, y, z), in Habitat's frame."""
    file = write(
        folder / "val.json.gz", *(entry(number, start, None, "hall.glb") for number, start in enumerate(starts))
    )
    loader = LayoutCache(0.1)
    layouts = [loader.load(0, episode) for episode in plan_episodes(load_config("frontier", ["ENV.SCENES", file]))]
    return np.array([(layout.scene.floor_m, layout.explorable_m2) for layout in layouts])


@pytest.mark.parametrize("platform_m", [0.25, 0.4, 1.0, -0.4])
@pytest.mark.parametrize("lift_m", [0.0, 0.2])
def test_a_start_on_a_platform_gets_the_platform_even_at_its_edge(tmp_path, platform_m, lift_m):
    split_level(tmp_path / "hall.glb", platform_m)
    starts = [(6.8, lift_m, -2), (7.2, platform_m + lift_m, -2), (6.8, lift_m, -2)]
    expected = np.array([(0, 7 * 4), (platform_m, 3 * 4), (0, 7 * 4)])
    assert levels_and_areas(tmp_path, starts) == pytest.approx(expected, rel=0.03, abs=0.01)


def test_a_start_on_a_low_step_or_on_a_stair_with_no_room_gets_the_storey(tmp_path):
    split_level(tmp_path / "hall.glb", 0.15, box(2, 2, 0, 2.3, 2.3, 0.36))
    found = levels_and_areas(tmp_path, [(8, 0.35, -2), (2.15, 0.4, -2.15)])
    assert found == pytest.approx(np.array([(0, 40), (0, 40)]), rel=0.03, abs=0.01)


def test_the_ground_is_the_surface_under_the_robot_on_any_storey(tmp_path):
    ground = Building(house(tmp_path / "house.glb"), MeshOptions()).ground()
    on_floor, under_table, on_rug, upstairs = (5, 3, 0.2), (1.5, 1.5, 0.2), (3.5, 1.5, 0.2), (7, 3, 3.15)
    heights_m = [ground.height_under(point) for point in (on_floor, under_table, on_rug, upstairs)]
    assert heights_m == pytest.approx([0, 0, 0.1, 3], abs=1e-4)
    assert [ground.height_under(point) for point in [(7, 3, 0.2), (50, 3, 0.2)]] == [None, None]


def test_a_start_on_a_wide_staircase_gets_the_nearest_floor_and_not_three_treads(tmp_path):
    treads = [box(7 - 0.28 * down, 0, 0, 7.28 - 0.28 * down, 2, 1.08 - 0.18 * down) for down in range(1, 6)]
    split_level(tmp_path / "hall.glb", 1.08, *treads)
    (scene,) = find_scenes([str(write(tmp_path / "val.json.gz", entry(0, (1, 0, -1), None, "hall.glb")))])
    layout = scene.load(0.1, np.array([6.3, 1, 0.5]))
    assert layout.scene.floor_m == 0
    assert layout.explorable_m2 == pytest.approx(7 * 4 - 4 * 0.28 * 2, rel=0.03)
