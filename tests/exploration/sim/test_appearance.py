import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.envs.embedded import EmbeddedBackend
from exploration.envs.records import Start
from exploration.envs.sensors import Sensors
from exploration.sim.scene import Thing
from mapper.robot import Robot
from tests.support.worlds import ONE, Fixed, build

CLASSES = ("floor", "wall", "table", "ceiling")


def observe(pose, name="a", sensors=("rgb", "semantic")):
    source = Fixed(build(16, 8, blocks=[(3, 3.5, 4, 4.5, 0.7)]))
    source.scene.things[source.scene.height_cm == 70], source.name = Thing.TABLE, name
    backend = EmbeddedBackend(1, Robot(), Sensors(names=frozenset(sensors), classes=CLASSES))
    backend.begin({0: Episode(source, 0, 0)}, lambda *_: Start(pose))
    return {name: array[0] for name, array in backend.observe(ONE).items()}


def test_each_pixel_has_the_class_of_the_point_that_its_depth_measures():
    seen, plain = observe((1, 4, 0)), observe((1, 4, 0), sensors=())
    assert (seen["depth"] == plain["depth"]).all()
    slopes = (63.5 - np.arange(128)) / 64
    x, y, z = 1 + seen["depth"], 4 + seen["depth"] * slopes, 1.25 + seen["depth"] * slopes[:, None]
    table = (np.abs(x - 3.5) < 0.5001) & (np.abs(y - 4) < 0.5001) & (z < 0.7001)
    expected = np.select([z < 1e-4, z > 2.5999, table], [1, 4, 3], 2)
    assert table.sum() > 500
    assert (seen["semantic"] == expected)[seen["depth"] > 0].all()
    assert (seen["depth"][64, 64], seen["semantic"][64, 64], seen["rgb"][64, 64].any()) == (0, 0, True)


def test_a_texture_stays_on_its_wall_as_the_robot_moves():
    # A metre from the wall, an eighth of a metre to the left is eight pixels.
    here, left = (observe((14.5, y, 0))["rgb"].astype(float) for y in (2, 2.125))
    assert np.abs(here[:, :-8] - left[:, 8:]).mean() < 0.05 * np.abs(here - left).mean()


def test_no_colour_gives_a_class_away_across_buildings():
    images = [observe((1, 4, 0), name=str(number)) for number in range(40)]
    floors, walls = (np.array([one["rgb"][one["semantic"] == kind].mean(axis=0) for one in images]) for kind in (1, 2))
    assert (np.abs(floors.mean(axis=0) - walls.mean(axis=0)) < floors.std(axis=0)).all()
    assert (observe((1, 4, 0), name="0")["rgb"] == images[0]["rgb"]).all()
