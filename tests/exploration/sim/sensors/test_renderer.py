"""Colour and label images of a floor plan."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from exploration.envs.datasets.episodes import Episode
from exploration.envs.embedded import EmbeddedBackend
from exploration.envs.records import Start
from exploration.envs.sensors import Sensors
from exploration.sim.scene import Thing
from exploration.sim.sensors.renderer import FloorPlanRenderer
from mapper.robot import Robot
from mapper.sensors.camera import Camera
from tests.support.worlds import ONE, Fixed, build

CLASSES = ("floor", "wall", "table", "ceiling")
FLOOR, WALL, TABLE, CEILING = 1, 2, 3, 4
FACING_TABLE = (1, 4, 0)


def room_with_table():
    """Return a long room with a table of 1 × 1 × 0.7 m, whose centre is at (3.5, 4)."""
    scene = build(16, 8, blocks=[(3, 3.5, 4, 4.5, 0.7)])
    scene.things[scene.height_cm == 70] = Thing.TABLE
    return scene


def observe(pose, scene_name="a", sensors=("rgb", "semantic"), pitch_down_deg=0):
    """Return what the embedded backend observes from a pose in that room."""
    source = Fixed(room_with_table())
    source.name = scene_name
    camera = Camera(pitch_down_deg=pitch_down_deg)
    backend = EmbeddedBackend(1, Robot(), Sensors(camera, names=frozenset(sensors), classes=CLASSES))
    backend.begin({0: Episode(source, 0, 0)}, lambda *_: Start(pose))
    return {name: array[0] for name, array in backend.observe(ONE).items()}


def test_each_pixel_has_the_class_of_the_point_that_its_depth_measures():
    seen = observe(FACING_TABLE)
    depth = seen["depth"]
    slopes = (63.5 - np.arange(128)) / 64
    x, y, z = 1 + depth, 4 + depth * slopes, 1.25 + depth * slopes[:, None]
    on_table = (np.abs(x - 3.5) < 0.5001) & (np.abs(y - 4) < 0.5001) & (z < 0.7001)
    expected = np.select([z < 1e-4, z > 2.5999, on_table], [FLOOR, CEILING, TABLE], WALL)
    assert on_table.sum() > 500
    assert (seen["semantic"] == expected)[depth > 0].all()


def points_seen(depth, position, pitch_down_deg):
    """Return the points [row, column, (x, y, z)] that the standard camera measures from a robot that faces along x."""
    up, left = np.meshgrid(*[(63.5 - np.arange(128)) / 64] * 2, indexing="ij")
    pitch = Rotation.from_euler("y", pitch_down_deg, degrees=True).as_matrix()
    return [*position, 1.25] + depth[..., None] * (np.dstack([np.ones_like(up), left, up]) @ pitch.T)


@pytest.mark.parametrize("pitch_down_deg", [-10, 30, 90])
def test_a_tilted_camera_labels_the_points_that_it_measures(pitch_down_deg):
    position = (2.71, 4.013) if pitch_down_deg == 90 else (1.21, 4.013)
    seen = observe((*position, 0), pitch_down_deg=pitch_down_deg)
    x, y, z = points_seen(seen["depth"], position, pitch_down_deg).transpose(2, 0, 1)
    on_table = (np.abs(x - 3.5) < 0.5001) & (np.abs(y - 4) < 0.5001) & (z < 0.7001)
    expected = np.select([z < 1e-4, z > 2.5999, on_table], [FLOOR, CEILING, TABLE], WALL)
    assert on_table.sum() > 300
    assert (seen["semantic"] == expected)[seen["depth"] > 0].all()


def test_a_texture_stays_on_the_floor_as_a_camera_that_looks_down_moves_over_it():
    # From 1.25 m, eight pixels are 0.15625 m of floor.
    here = observe((7, 2.5, 0), pitch_down_deg=90)["rgb"].astype(float)
    further = observe((7.15625, 2.5, 0), pitch_down_deg=90)["rgb"].astype(float)
    assert np.abs(here[:-8] - further[8:]).mean() < 0.05 * np.abs(here - further).mean()


def test_further_images_leave_the_depth_as_it_is():
    assert (observe(FACING_TABLE)["depth"] == observe(FACING_TABLE, sensors=())["depth"]).all()


def test_a_wall_beyond_the_depth_sensors_range_has_a_colour_but_no_depth_or_label():
    seen = observe(FACING_TABLE)
    assert seen["depth"][64, 64] == 0
    assert seen["semantic"][64, 64] == 0
    assert seen["rgb"][64, 64].any()


def test_the_renderer_alone_gives_the_images_that_the_backend_observes():
    renderer = FloorPlanRenderer(1, Camera(), image_names=["semantic"], classes=CLASSES)
    renderer.load(0, room_with_table(), np.random.default_rng(0))
    rendering = renderer.render(np.array([FACING_TABLE], float), ONE)
    seen = observe(FACING_TABLE, sensors=["semantic"])
    assert rendering.images.keys() == {"semantic"}
    assert np.array_equal(rendering.images["semantic"][0], seen["semantic"])
    assert np.array_equal(rendering.columns[0].T, seen["depth"])


def test_a_texture_stays_on_its_wall_as_the_robot_moves():
    # A metre from the wall, an eighth of a metre to the left is eight pixels.
    here = observe((14.5, 2, 0))["rgb"].astype(float)
    left = observe((14.5, 2.125, 0))["rgb"].astype(float)
    assert np.abs(here[:, :-8] - left[:, 8:]).mean() < 0.05 * np.abs(here - left).mean()


def test_no_colour_gives_a_class_away_across_buildings():
    observations = [observe(FACING_TABLE, scene_name=str(number)) for number in range(40)]

    def mean_colours(label):
        return np.array([seen["rgb"][seen["semantic"] == label].mean(axis=0) for seen in observations])

    floors = mean_colours(FLOOR)
    walls = mean_colours(WALL)
    assert (np.abs(floors.mean(axis=0) - walls.mean(axis=0)) < floors.std(axis=0)).all()
    assert (observe(FACING_TABLE, scene_name="0")["rgb"] == observations[0]["rgb"]).all()
