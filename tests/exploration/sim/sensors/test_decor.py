"""Decoration changes the colour images and nothing else, and takes away the cues of the plain look."""

from dataclasses import replace

import numpy as np

from exploration.sim.sensors.renderer import FloorPlanRenderer
from mapper.sensors.camera import Camera
from tests.support.worlds import ONE, begun, build

FACING_WALL = (3, 3, 0)


def room():
    return build(6, 6, blocks=[(4, 1, 4.5, 2, 0.8)])


def images(scene, seeds, renderer=None):
    renderer = renderer or FloorPlanRenderer(1, Camera(), ["rgb"])
    found = []
    for seed in seeds:
        renderer.load(0, scene, np.random.default_rng(seed))
        found.append(renderer.render(np.array([FACING_WALL], float), ONE).images["rgb"][0])
    return np.array(found, float)


def test_only_the_colours_change():
    plain, decorated = (
        begun(room(), FACING_WALL, "ENV.DECORATED_SHARE", share, images=["rgb", "semantic"]).observe(ONE)
        for share in (0, 1)
    )
    assert {name for name in plain if not np.array_equal(plain[name], decorated[name])} == {"rgb"}


def test_a_plain_building_after_a_decorated_one_looks_as_it_does_alone():
    renderer = FloorPlanRenderer(1, Camera(), ["rgb"])
    images(replace(room(), decorated=True), [0], renderer)
    assert np.array_equal(images(room(), [1], renderer), images(room(), [1]))


def test_a_flat_wall_has_edges_of_colour_only_when_it_is_decorated():
    def edges_of_hue(scene):
        wall = images(scene, range(20))[:, 45:70, 10:60] + 1
        hues = wall / wall.sum(axis=-1, keepdims=True)
        return (np.abs(np.diff(hues, axis=1)).max(axis=(1, 2, 3)) > 0.1).sum()

    assert edges_of_hue(room()) == 0
    assert edges_of_hue(replace(room(), decorated=True)) >= 5
