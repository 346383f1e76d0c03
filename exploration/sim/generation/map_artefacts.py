"""The flaws of a map that a robot recorded: ragged walls, specks, wavy outlines, and shadows where no beam went."""

from __future__ import annotations

from collections.abc import Sequence

import cv2
import numpy as np
from numpy.random import Generator

from exploration.sim.layout import Layout
from exploration.sim.scene import CELL_M, WALL_CM, Thing
from exploration.sim.sensors.lidar import scan
from mapper.kernels import Ragged
from mapper.sensors.lidar import Lidar

_MAX_SPECKS_PER_M2 = 0.25
_SPECK_CELLS = 2
# The probabilities that a free cell beside a wall gets a speck, and that it becomes wall by itself.
_WALL_SPECK_PROBABILITY = 0.03
_RAGGED_PROBABILITY_RANGE = (0.1, 0.5)

_WAVELENGTH_RANGE_CELLS = (4, 17)
# The deviation of the shifts, in cells, is a random factor times a power of the wavelength.
_AMPLITUDE_FACTOR_RANGE = (0.06, 0.14)
_AMPLITUDE_EXPONENT = 0.85

_M2_PER_SCAN_RANGE = (8, 25)
_EXTRA_SCANS = 4
_LIDAR_RANGE_M = (5, 12)
_LIDAR_HEIGHT_M = 0.01  # so low that all furniture casts a shadow


def roughen_walls(rng: Generator, height_cm: np.ndarray, things: np.ndarray) -> None:
    """Make the walls of a grid ragged, and add stray specks of wall to its floor, in place."""
    free = height_cm == 0
    touches_wall = cv2.dilate(height_cm, np.ones((3, 3), np.uint8)) == WALL_CM
    beside_wall = np.flatnonzero(free & touches_wall)

    specks = np.zeros(free.shape, np.uint8)
    num_specks = rng.poisson(free.sum() * CELL_M**2 * rng.uniform(0, _MAX_SPECKS_PER_M2))
    specks.flat[rng.choice(np.flatnonzero(free), num_specks)] = 1
    specks.flat[beside_wall[rng.random(len(beside_wall)) < _WALL_SPECK_PROBABILITY]] = 1
    new_wall = cv2.dilate(specks, np.ones((_SPECK_CELLS, _SPECK_CELLS), np.uint8)).view(bool) & free

    draws = rng.random(len(beside_wall))
    ragged_probability = rng.uniform(*_RAGGED_PROBABILITY_RANGE)
    new_wall.flat[beside_wall[draws < ragged_probability]] = True

    height_cm[new_wall] = WALL_CM
    things[new_wall] = Thing.WALL


def distort_elastically(rng: Generator, grids: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return grids [y, x] of one shape, all shifted alike by a cell or two, in random waves of 0.2 to 0.8 m."""
    height, width = grids[0].shape
    wavelength = rng.integers(*_WAVELENGTH_RANGE_CELLS)
    sigma_cells = rng.uniform(*_AMPLITUDE_FACTOR_RANGE) * wavelength**_AMPLITUDE_EXPONENT
    coarse_shape = (height // wavelength + 2, width // wavelength + 2)
    coarse_shifts_y = rng.normal(0, sigma_cells, coarse_shape).astype(np.float32)
    coarse_shifts_x = rng.normal(0, sigma_cells, coarse_shape).astype(np.float32)

    y, x = np.indices((height, width), np.float32, sparse=True)
    source_y = y + cv2.resize(coarse_shifts_y, (width, height))
    source_x = x + cv2.resize(coarse_shifts_x, (width, height))
    return [cv2.remap(grid, source_x, source_y, cv2.INTER_NEAREST, borderMode=cv2.BORDER_REPLICATE) for grid in grids]


def seen_by_random_scans(rng: Generator, layout: Layout) -> np.ndarray:
    """Return the cells, bool [y, x], that a low lidar sees from some random places of a layout."""
    num_scans = int(layout.explorable_m2 / rng.uniform(*_M2_PER_SCAN_RANGE)) + _EXTRA_SCANS
    lidar = Lidar(max_depth_m=rng.uniform(*_LIDAR_RANGE_M), mount_height_m=_LIDAR_HEIGHT_M)
    positions = layout.centres_of(rng.choice(layout.standable, num_scans))
    poses = np.column_stack([positions, np.zeros(num_scans)])
    ranges_m = scan(lidar, Ragged(num_scans, layout.scene.height_cm), poses, np.arange(num_scans))

    bearings = lidar.bearings()
    beam_ends = positions[:, None] + ranges_m * np.column_stack([np.cos(bearings), np.sin(bearings)])
    seen = np.zeros(layout.fits.shape, np.uint8)
    for polygon in (beam_ends / CELL_M).astype(np.int32):
        cv2.fillPoly(seen, [polygon], (1,))
    return seen.view(bool)
