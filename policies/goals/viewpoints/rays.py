"""Rays over the costmap, for estimating what the range sensor would see from a place."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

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
