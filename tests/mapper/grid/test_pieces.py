"""The pieces that a frame marks hold every cell that it has changed."""

import pytest

from mapper.grid.grids import padded_to_extent
from mapper.grid.pieces import PIECE_CELLS, marked_pieces
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar
from tests.support.boxes import Robot, box, ground, walls

HALL = [ground(), *walls((-28, 28), (-15, 15)), box((2, 3), (1, 2))]


@pytest.mark.parametrize(
    ("sensor", "uses_rays"),
    [({"camera": Camera()}, True), ({"camera": Camera()}, False), ({"lidar": Lidar(max_depth_m=30)}, True)],
    ids=["camera", "egocentric maps", "lidar that wraps the mask"],
)
def test_marked_pieces_hold_every_changed_cell(sensor, uses_rays):
    robot = Robot(**sensor)
    if not uses_rays:
        robot.mapper.tracers = {}
    grids = robot.state.grids
    for pose in [(0, 0, 0), (-0.4, -0.3, 2), (-0.9, -0.5, 2.2), (-0.9, -0.5, -1)]:
        before, old_extent = grids.layers[0].copy(), grids.extents[0].copy()
        update = robot.look(HALL, pose, pushed_m=0.25)
        has_changed = (padded_to_extent(before, old_extent, grids.extents[0]) != grids.layers[0]).any(axis=0)
        assert has_changed.any()
        for x, y in marked_pieces(update.changed_pieces[0], update.windows[0], grids.extents[0]).tolist():
            assert x + PIECE_CELLS <= has_changed.shape[1]
            has_changed[y, x : x + PIECE_CELLS] = False
        assert not has_changed.any()


def test_a_small_turn_marks_a_small_part_of_its_window():
    robot = Robot(Camera())
    robot.look(HALL, (0, 0, 0))
    update = robot.look(HALL, (0, 0, 0.05))
    x0, y0, x1, y1 = update.windows[0]
    pieces = marked_pieces(update.changed_pieces[0], update.windows[0], robot.state.grids.extents[0])
    assert len(pieces) * PIECE_CELLS < (x1 - x0) * (y1 - y0) / 2
