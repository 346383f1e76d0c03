"""Object labels land on the obstacles that they belong to, and their sightings are counted."""

import numpy as np
import pytest

from mapper.grid.grids import FIRST_CLASS, Grids
from mapper.grid.occupancy import OccupancyMap
from mapper.grid.semantics import SemanticMapper
from mapper.sensors.camera import Camera
from mapper.sensors.projection import CameraProjector
from tests.support.worlds import ONE, build, depth_at

MAPPER = SemanticMapper(CameraProjector(Camera()), [str(number) for number in range(64)], sightings=2)


def test_labels_fall_on_the_cells_that_the_projection_marks_occupied():
    depth = depth_at(build(5, 4), (2, 2.01, 0.4))
    heights_m = 1.25 + depth * Camera().row_slopes()[1][:, None]
    labels = np.where(np.abs(heights_m - 0.85) < 0.6, np.where(np.arange(128) < 64, 64, 3), 0)
    bits = MAPPER.project(labels, MAPPER.projector.columns_of(depth), ONE)[0]
    assert ((bits > 0) == MAPPER.projector(depth)[0, 0]).all()
    assert set(bits[:, :32].ravel().tolist()) == {0, 1 << 63}
    assert set(bits[:, 33:].ravel().tolist()) == {0, 1 << 2}


@pytest.mark.parametrize("seed", range(4))
def test_class_layers_count_sightings_as_a_slow_reference_does(seed):
    rng = np.random.default_rng(seed)
    grids = Grids(1, 0.05, classes=3)
    expected = np.zeros((3, 240, 240), int)
    y, x = (np.mgrid[-120:120, -120:120] + 0.5) * 0.05
    for _ in range(12):
        pose = rng.normal(0, 0.3, 3)
        occupied = rng.random((65, 65)) < 0.3
        bits = rng.choice(np.array([0, 0, 1, 1, 1, 2, 5], np.uint64), (65, 65))
        projection = np.stack([occupied, occupied])[None].astype(np.float32)
        MAPPER.register(grids, bits[None], projection, pose[None], ONE)

        # Look up the egocentric cell under each cell of the grid.
        cos, sin = np.cos(pose[2]), np.sin(pose[2])
        rows = np.floor(65 - (cos * (x - pose[0]) + sin * (y - pose[1])) / 0.05).astype(int)
        columns = np.floor(32.5 - (cos * (y - pose[1]) - sin * (x - pose[0])) / 0.05).astype(int)
        is_inside = (rows >= 0) & (rows < 65) & (columns >= 0) & (columns < 65)
        seen_bits = np.where(is_inside, bits[rows % 65, columns % 65].astype(int), 0)
        shows_something = is_inside & (occupied[rows % 65, columns % 65] | (seen_bits > 0))
        for index in range(3):
            shows_class = (seen_bits >> index) & 1 == 1
            change = np.select([shows_class, shows_something], [1, -1], default=0)
            expected[index] = (expected[index] + change).clip(0, 5)

    window = np.array([-120, -120, 120, 120])
    origin = np.append(grids.extents[0, :2] * 0.05, 0)
    for layer, counts in zip(grids.layers[0][FIRST_CLASS:], expected):
        assert (OccupancyMap(layer, 0.05, origin).resampled(window, 0.05).cells == counts).all()
    likeliest = np.where(expected.max(axis=0) >= 2, expected.argmax(axis=0) + 1, 0)
    assert (grids.objects(0).resampled(window, 0.05).cells == likeliest).all()
