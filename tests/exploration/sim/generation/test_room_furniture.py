"""Finding the rooms of a bare floor plan, and furnishing each according to its type."""

import numpy as np
import pytest
from scipy import ndimage

from exploration.sim.generation.generator import generate
from exploration.sim.generation.room_furniture import CONTENTS, furnish_rooms
from exploration.sim.layout import find_layout
from exploration.sim.scene import CELL_M, Scene, Thing
from tests.support.worlds import build


def without_furniture(scene):
    is_wall = scene.things == Thing.WALL
    return Scene(np.where(is_wall, scene.height_cm, np.uint8(0)), is_wall.astype(np.uint8))


def type_at_centre(rooms, box):
    x0, y0, x1, y1 = box
    row, column = int((y0 + y1) / 2 / CELL_M), int((x0 + x1) / 2 / CELL_M)
    return rooms.types[rooms.numbers[row, column]]


def test_doors_part_the_rooms_and_size_decides_their_types():
    floors = [(0.5, 0.5, 6, 6), (6.2, 0.5, 10, 4), (6.2, 4.2, 8.4, 6), (10.2, 0.5, 14, 4.5)]
    doors = [(6, 2, 6.2, 2.9), (6, 4.6, 6.2, 5.4), (10, 1, 10.2, 1.9)]
    _, rooms = furnish_rooms(build(15, 7, floors + doors), np.random.default_rng(0))
    assert [type_at_centre(rooms, floor) for floor in floors] == ["living room", "kitchen", "bathroom", "bedroom"]


@pytest.mark.parametrize("seed", range(8))
def test_each_piece_suits_its_room_and_none_shuts_a_room_off(seed):
    bare = without_furniture(generate("train_homes" if seed % 2 else "train", seed // 2))
    scene, rooms = furnish_rooms(bare, np.random.default_rng(seed))
    is_furniture = scene.things > Thing.WALL
    assert not bare.height_cm[is_furniture].any()

    reachable_before = find_layout(bare, 0.18).fits
    reachable_after = find_layout(scene, 0.18).fits
    for number, room_type in rooms.types.items():
        in_room = rooms.numbers == number
        assert set(scene.things[is_furniture & in_room]) <= CONTENTS[room_type].keys()
        assert reachable_after[in_room].any() == reachable_before[in_room].any()

    _, num_pieces = ndimage.label(is_furniture)
    assert num_pieces >= len(rooms.types)
