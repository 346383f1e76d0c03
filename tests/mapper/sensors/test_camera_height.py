"""A camera whose height above the floor comes with each frame, as in Habitat."""

import numpy as np

from mapper.grid.occupancy import OCCUPIED
from mapper.grid.semantics import SemanticMapper
from mapper.mapping import Mapper
from mapper.sensors.camera import Camera
from mapper.sensors.projection import CameraProjector
from tests.support.worlds import build, class_at, depth_at


def maps_after_approach(heights_m, mount_height_m, told):
    """Drive a robot for each camera height up to a box that is 0.25 m high, until it passes under the picture."""
    scene = build(8, 4, blocks=[(4, 1.5, 4.2, 2.5, 0.25)])
    projector = CameraProjector(Camera(mount_height_m=mount_height_m))
    mapper = Mapper(projector, classes=SemanticMapper(projector, ["box"]))
    state = mapper.new_state(len(heights_m))
    rows = np.arange(len(heights_m))
    for x in np.arange(2, 3.5, 0.1):
        depth = np.vstack([depth_at(scene, (x, 2, 0), Camera(mount_height_m=height_m)) for height_m in heights_m])
        frame = {
            "depth": depth,
            "odometry": np.tile([x, 2, 0], (len(rows), 1)),
            "semantic": np.ones(depth.shape, np.uint8),
        }
        if told:
            frame["camera_height_m"] = np.array(heights_m)
        mapper.update(state, frame, np.zeros(len(rows)), rows)
    return state.grids


def test_each_robot_maps_as_if_its_camera_were_mounted_at_the_height_that_it_is_told():
    heights_m = [1.45, 1.25, 1.1, 1.45]
    batch = maps_after_approach(heights_m, 1.25, told=True)
    for row, height_m in enumerate(heights_m):
        alone = maps_after_approach([height_m], height_m, told=False)
        assert class_at(batch.snapshot(row), 4.03, 2) == OCCUPIED
        assert np.array_equal(batch.layers[row], alone.layers[0])
