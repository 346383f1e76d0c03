"""Generated buildings: their size, connectedness, labels and seeds."""

from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage

from exploration.sim.generation.generator import SPLITS, generate
from exploration.sim.generation.institutes import institute
from exploration.sim.layout import find_layout
from exploration.sim.scene import WALL_CM, Thing


def assert_labels_match_heights(scene):
    assert ((scene.things == Thing.FLOOR) == (scene.height_cm == 0)).all()
    assert ((scene.things == Thing.WALL) == (scene.height_cm == WALL_CM)).all()


def test_generated_buildings_are_connected_varied_and_of_the_stated_size():
    areas_m2 = []
    things = set()
    for number in range(60):
        scene = generate("train", number)
        free = scene.height_cm == 0
        areas_m2.append(free.sum() * 0.05**2)
        things.update(np.unique(scene.things))
        _, num_regions = ndimage.label(free, np.ones((3, 3)))
        assert num_regions == 1
        assert find_layout(scene, 0.1).explorable_m2 == pytest.approx(areas_m2[-1])
        assert_labels_match_heights(scene)
    assert 30 <= min(areas_m2) < 60
    assert 1200 < max(areas_m2) <= 2000
    assert things == {thing for thing in Thing if thing < Thing.CEILING}


def test_varied_buildings_are_connected_and_labelled_too():
    for number in range(24):
        scene = generate("train_varied", number)
        assert find_layout(scene, 0.1).explorable_cells == (scene.height_cm == 0).sum()
        assert_labels_match_heights(scene)


def test_institutes_are_connected_and_labelled_too():
    for number in range(1, 17, 2):
        scene = generate("train_floors", number)
        assert find_layout(scene, 0.1).explorable_cells == (scene.height_cm == 0).sum()
        assert_labels_match_heights(scene)


def test_the_spaces_of_an_institute_do_not_overlap_and_have_about_the_area_asked_for():
    areas_m2 = []
    for seed in range(20):
        boxes = [space.box.grown(-1e-6) for space in institute(np.random.default_rng(seed), 800)]
        assert not any(first.overlaps(second) for first, second in combinations(boxes, 2))
        areas_m2.append(sum(box.area for box in boxes))
    assert np.median(areas_m2) == pytest.approx(800, rel=0.1)


def test_a_seed_gives_one_building_and_no_two_splits_share_one():
    assert (generate("val", 3).height_cm == generate("val", 3).height_cm).all()
    buildings = {generate(split, number).height_cm.tobytes() for split in SPLITS for number in range(4)}
    assert len(buildings) == 32
