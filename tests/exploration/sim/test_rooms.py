import numpy as np
import pytest
from scipy import ndimage

from exploration.sim.generation.generator import generate
from exploration.sim.generation.room_furniture import CONTENTS, furnish_rooms
from exploration.sim.layout import find_layout
from exploration.sim.scene import Scene, Thing
from tests.support.worlds import build


def bare(scene):
    walls = scene.things == Thing.WALL
    return Scene(scene.height_cm * walls, walls.astype(np.uint8))


def test_doors_part_the_rooms_and_size_decides_their_types():
    floors = [(0.5, 0.5, 6, 6), (6.2, 0.5, 10, 4), (6.2, 4.2, 8.4, 6), (10.2, 0.5, 14, 4.5)]
    doors = [(6, 2, 6.2, 2.9), (6, 4.6, 6.2, 5.4), (10, 1, 10.2, 1.9)]
    _, rooms = furnish_rooms(build(15, 7, floors + doors), np.random.default_rng(0))
    kinds = [rooms.types[rooms.numbers[int(10 * (y0 + y1)), int(10 * (x0 + x1))]] for x0, y0, x1, y1 in floors]
    assert kinds == ["living room", "kitchen", "bathroom", "bedroom"]


@pytest.mark.parametrize("number", range(8))
def test_each_piece_suits_its_room_and_none_shuts_a_room_off(number):
    plan = bare(generate("train_homes" if number % 2 else "train", number // 2))
    scene, rooms = furnish_rooms(plan, np.random.default_rng(number))
    pieces, reach = scene.things > Thing.WALL, find_layout(scene, 0.18).fits
    assert not plan.height_cm[pieces].any()
    for room, kind in rooms.types.items():
        assert set(scene.things[pieces & (rooms.numbers == room)]) <= CONTENTS[kind].keys()
        assert reach[rooms.numbers == room].any() == find_layout(plan, 0.18).fits[rooms.numbers == room].any()
    assert ndimage.label(pieces)[1] >= len(rooms.types)
