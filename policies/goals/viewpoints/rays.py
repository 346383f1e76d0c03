"""Rays over the costmap, for estimating what the range sensor would see from a place."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from mapper.grid.occupancy import FREE
from mapper.kernels import inner_kernel, kernel
from policies.planning.layers import COVERED, MISSES, PREDICTED, SEEN

_MAX_CELLS_PER_LENGTH = 1.5  # a ray that cuts no corner enters up to sqrt(2) cells per cell of its length


class Rays(NamedTuple):
    """A full circle of evenly spaced rays, counter-clockwise from the x axis. They never cut the corner of a cell.

    Attributes:
        dy: The offset in y of each cell that a ray enters, [ray, step].
        dx: The same in x.
        radii_m: The distance from the centre at which the ray leaves that cell, [ray, step].
        area_m2: The area of the ray's sector for which that cell stands, [ray, step].
        lengths: How many steps of each ray are within range.
        transmittance: The probability of seeing past an unknown cell, indexed by its value in the costmap's
            `PREDICTED` layer.
    """

    dy: np.ndarray
    dx: np.ndarray
    radii_m: np.ndarray
    area_m2: np.ndarray
    lengths: np.ndarray
    transmittance: np.ndarray


class SightMap(NamedTuple):
    """The layers of a costmap that rays read, and the mask of the cells that do not count, all flattened.

    One flat index serves all of them, which is far quicker than two indices into each. `offsets` [ray, step] holds
    what each step of some `Rays` adds to the flat index of their centre.
    """

    seen: np.ndarray
    covered: np.ndarray
    predicted: np.ndarray
    misses: np.ndarray
    unobservable: np.ndarray
    offsets: np.ndarray
    height: int
    width: int


@kernel
def sight_map(layers: np.ndarray, unobservable: np.ndarray, rays: Rays) -> SightMap:
    """Return what `rays` read of a costmap [layer, y, x], and of the mask [y, x] of its cells that do not count."""
    height, width = unobservable.shape
    num_rays, num_steps = rays.dy.shape
    offsets = np.empty((num_rays, num_steps), np.int32)
    for ray in range(num_rays):
        for step in range(np.uint64(num_steps)):
            offsets[ray, step] = np.int32(rays.dy[ray, step]) * np.int32(width) + np.int32(rays.dx[ray, step])
    return SightMap(
        seen=layers[SEEN].ravel(),
        covered=layers[COVERED].ravel(),
        predicted=layers[PREDICTED].ravel(),
        misses=layers[MISSES].ravel(),
        unobservable=unobservable.ravel(),
        offsets=offsets,
        height=height,
        width=width,
    )


@inner_kernel
def steps_on_map(sight: SightMap, rays: Rays, ray: int, length: int, y: int, x: int) -> np.uint64:
    """Return how many of the first `length` steps of a ray from the cell (y, x) are on the map.

    Nearly always that is all of them. Knowing it spares a loop along the ray its checks.
    """
    height, width = sight.height, sight.width
    while length and not (0 <= y + rays.dy[ray, length - 1] < height and 0 <= x + rays.dx[ray, length - 1] < width):
        length -= 1
    return np.uint64(length)


@inner_kernel
def steps_over_covered_floor(sight: SightMap, ray: int, on_map: np.uint64, centre: int) -> np.uint64:
    """Return for how many steps a ray from the flat index `centre` stays on covered floor, up to `on_map`.

    That is most of a typical ray, and shows nothing. A loop of its own reads only two layers for it.
    """
    seen, covered, offsets = sight.seen, sight.covered, sight.offsets[ray]
    step = np.uint64(0)
    while step < on_map:
        cell = np.uint64(centre + offsets[step])
        if (seen[cell] != FREE) | (covered[cell] == 0):
            break
        step += np.uint64(1)
    return step


def cast_rays(num_rays: int, range_m: float, cell_m: float, transmittance: np.ndarray) -> Rays:
    """Trace `num_rays` rays of length `range_m` from the centre of a cell, over cells of side `cell_m`."""
    range_cells = range_m / cell_m
    spacing_rad = 2 * np.pi / num_rays
    num_steps = int(_MAX_CELLS_PER_LENGTH * range_cells) + 2
    dy = np.zeros((num_rays, num_steps), np.int64)
    dx = np.zeros((num_rays, num_steps), np.int64)
    borders_m = np.zeros((num_rays, num_steps + 1))
    for ray in range(num_rays):
        direction = np.array([np.cos(ray * spacing_rad), np.sin(ray * spacing_rad)])
        # These are the distances at which the ray crosses each border between cells, [border, (x, y)].
        crossings = (np.arange(num_steps)[:, None] + 0.5) / np.maximum(np.abs(direction), 1e-9)
        order = np.argsort(crossings, axis=None, kind="stable")[: num_steps + 1]
        borders_m[ray] = np.minimum(crossings.flat[order], range_cells) * cell_m
        steps_in_y = order[:-1] % 2
        dx[ray] = np.cumsum(1 - steps_in_y) * np.sign(direction[0])
        dy[ray] = np.cumsum(steps_in_y) * np.sign(direction[1])
    area_m2 = np.diff(borders_m**2) * spacing_rad / 2
    steps_out_of_range = np.argmax(area_m2[:, ::-1] > 0, axis=1)
    return Rays(
        dy=dy,
        dx=dx,
        radii_m=borders_m[:, 1:].copy(),
        area_m2=area_m2,
        lengths=num_steps - steps_out_of_range,
        transmittance=transmittance,
    )
