"""The egocentric map that is drawn from a frame's rays shows the world as the robot faces it."""

import numpy as np
import pytest

from exploration.evaluation.ray_views import draw_rays
from mapper.frames import ego_cell_centres
from mapper.grid.occupancy import FREE, OCCUPIED, UNKNOWN
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar, LidarProjector
from tests.support.boxes import Robot, box, ground, walls


@pytest.mark.parametrize("has_lidar", [False, True], ids=["camera", "lidar"])
def test_a_pillar_to_the_left_is_drawn_there_with_its_shadow(has_lidar):
    robot = Robot(lidar=Lidar()) if has_lidar else Robot(Camera())
    robot.look([ground(), *walls((-6, 6), (-6, 6)), box((1.5, 2), (0.3, 1))])
    projector = LidarProjector(robot.lidar) if has_lidar else robot.mapper.projector
    (classes,) = draw_rays(robot.state.rays.values(), np.arange(1), projector)
    centres_m = ego_cell_centres(projector.cells, projector.cell_m) - [projector.behind_m, 0]

    def classes_in(ahead_m, left_m):
        low, high = np.transpose([ahead_m, left_m])
        return set(classes[((low < centres_m) & (centres_m < high)).all(axis=-1)].tolist())

    assert classes_in((1.5, 1.55), (0.35, 0.95)) == {OCCUPIED}
    assert classes_in((1.1, 1.45), (0.3, 1)) == {FREE}
    assert classes_in((1.1, 3.2), (-1, 0)) == {FREE}
    assert classes_in((2.1, 3), (0.7, 1.2)) == {UNKNOWN}
    assert classes_in((0, 0.5), (0.6, 1.5)) == {FREE if has_lidar else UNKNOWN}
