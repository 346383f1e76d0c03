"""What becomes of a building when a robot maps it: wavering outlines, and solid shadows where no beam went."""

from __future__ import annotations

import cv2
import numpy as np
from numpy.random import Generator

from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M
from exploration.sim.sensors.lidar import scan
from mapper.kernels import Ragged
from mapper.sensors.lidar import Lidar


def wavering(rng: Generator, *images: np.ndarray) -> list[np.ndarray]:
    """All moved alike, by a cell or two, in waves of 0.2 to 0.8 m."""
    (height, width), wave = images[0].shape, rng.integers(4, 17)
    shifts = rng.normal(0, rng.uniform(0.06, 0.14) * wave**0.85, (2, height // wave + 2, width // wave + 2))
    lines = np.indices((height, width), np.float32, sparse=True)
    y, x = (own + cv2.resize(shift, (width, height)) for own, shift in zip(lines, shifts.astype(np.float32)))
    return [cv2.remap(one, x, y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE) for one in images]


def surveyed(rng: Generator, layout: Layout) -> np.ndarray:
    """A mask of the floor that a low lidar sees from some random places."""
    count = int(layout.explorable_m2 / rng.uniform(8, 25)) + 4
    lidar = Lidar(max_depth_m=rng.uniform(5, 12), mount_height_m=0.01)
    poses = np.column_stack([layout.centres_of(rng.choice(layout.standable, count)), np.zeros(count)])
    ranges_m, bearings = scan(lidar, Ragged(count, layout.scene.height_cm), poses, np.arange(count)), lidar.bearings()
    ends = ranges_m * np.column_stack([np.cos(bearings), np.sin(bearings)])
    seen = np.zeros(layout.fits.shape, np.uint8)
    for outline in ((poses[:, None, :2] + ends) / CELL_M).astype(np.int32):
        cv2.fillPoly(seen, [outline], (1,))
    return seen.view(bool)
