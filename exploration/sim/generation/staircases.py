"""Staircases of four kinds. Each stands against a wall along y = 0, and starts near x = 0. Lengths are in metres."""

from __future__ import annotations

from typing import Callable, NamedTuple

import numpy as np

from exploration.sim.generation.boxes import Box

# The floor is kept clear for this far before the first step and after the last.
_CLEAR_M = 0.3
_SPIRAL_SWEEP_RAD = 1.5 * np.pi
_SPIRAL_EXTRA_RADIUS_M = 0.2
_POLE_RADIUS_M = 0.08


class Staircase(NamedTuple):
    """A way from one storey to the next.

    Attributes:
        treads: The outline [4, (x, y)] of each tread or landing, counter-clockwise, from the lowest up.
        well: The opening in the floor above.
        foot: The floor from which the first step is taken.
        head: The floor to which the last step leads.
        pole: The outline of a post from floor to floor, if it has one.
    """

    treads: list[np.ndarray]
    well: list[Box]
    foot: Box
    head: Box
    pole: Box | None = None


def straight(num_treads: int, tread_m: float, width_m: float) -> Staircase:
    """Return one flight along the wall."""
    length_m = num_treads * tread_m
    return Staircase(
        treads=[box.corners() for box in _flight(num_treads, tread_m, width_m)],
        well=[Box(0, 0, length_m, width_m)],
        foot=Box(-_CLEAR_M, 0, 0, width_m),
        head=Box(length_m, 0, length_m + _CLEAR_M, width_m),
    )


def half_turn(num_treads: int, tread_m: float, width_m: float) -> Staircase:
    """Return two flights side by side, with a landing between them. The number of treads is odd."""
    flight = _flight(num_treads // 2, tread_m, width_m)
    length_m = flight[-1].x1
    landing = Box(length_m, 0, length_m + width_m, 2 * width_m)
    flight_back = [box._replace(y0=width_m, y1=2 * width_m) for box in reversed(flight)]
    return Staircase(
        treads=[box.corners() for box in (*flight, landing, *flight_back)],
        well=[landing._replace(x0=0)],
        foot=Box(-_CLEAR_M, 0, 0, width_m),
        head=Box(-_CLEAR_M, width_m, 0, 2 * width_m),
    )


def quarter_turn(num_treads: int, tread_m: float, width_m: float) -> Staircase:
    """Return a flight along the wall, a landing, and a shorter flight away from the wall."""
    num_upper = num_treads // 3
    flight = _flight(num_treads - num_upper - 1, tread_m, width_m)
    landing = Box(flight[-1].x1, 0, flight[-1].x1 + width_m, width_m)
    upper_flight = [
        landing._replace(y0=width_m + box.x0, y1=width_m + box.x1) for box in _flight(num_upper, tread_m, width_m)
    ]
    depth_m = upper_flight[-1].y1
    return Staircase(
        treads=[box.corners() for box in (*flight, landing, *upper_flight)],
        well=[landing._replace(x0=0), landing._replace(y1=depth_m)],
        foot=Box(-_CLEAR_M, 0, 0, width_m),
        head=landing._replace(y0=depth_m, y1=depth_m + _CLEAR_M),
    )


def spiral(num_treads: int, tread_m: float, width_m: float) -> Staircase:
    """Return three quarters of a turn round a pole. It begins and ends in the fourth, whatever `tread_m` is."""
    radius_m = width_m + _SPIRAL_EXTRA_RADIUS_M
    angles = np.pi + np.linspace(0, _SPIRAL_SWEEP_RAD, num_treads + 1)
    spokes = np.column_stack([np.cos(angles), np.sin(angles)])
    inner = radius_m + _POLE_RADIUS_M * spokes
    outer = radius_m + radius_m * spokes
    return Staircase(
        treads=[np.array([inner[n], outer[n], outer[n + 1], inner[n + 1]]) for n in range(num_treads)],
        well=[Box(0, 0, 2 * radius_m, radius_m), Box(radius_m, 0, 2 * radius_m, 2 * radius_m)],
        foot=Box(0, radius_m, radius_m, radius_m + _CLEAR_M),
        head=Box(radius_m - _CLEAR_M, radius_m, radius_m, 2 * radius_m),
        pole=Box(radius_m, radius_m, radius_m, radius_m).grown(_POLE_RADIUS_M),
    )


#: The kinds, in the order in which the buildings of a split take turns. Each is given the number of its treads, their
#: depth, and its width.
STAIRCASES: tuple[Callable[[int, float, float], Staircase], ...] = (straight, half_turn, quarter_turn, spiral)


def _flight(num_treads: int, tread_m: float, width_m: float) -> list[Box]:
    """Return the treads of a flight that rises along the wall from x = 0."""
    return [Box(number * tread_m, 0, (number + 1) * tread_m, width_m) for number in range(num_treads)]
