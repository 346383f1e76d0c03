"""Meshes of simple buildings, made of boxes. Lengths are in metres, and z is up."""

import numpy as np
import trimesh

from exploration.sim.meshes.axes import TO_Z_UP


def box(x0, y0, z0, x1, y1, z1):
    """Return the mesh of an axis-aligned box between two corners."""
    return trimesh.creation.box(bounds=[[x0, y0, z0], [x1, y1, z1]])


def _walls(length, width, bottom, top):
    """Return four walls, 0.2 m thick, round the floor from (0, 0) to (length, width)."""
    return [
        box(-0.2, -0.2, bottom, length + 0.2, 0, top),
        box(-0.2, width, bottom, length + 0.2, width + 0.2, top),
        box(-0.2, 0, bottom, 0, width, top),
        box(length, 0, bottom, length + 0.2, width, top),
    ]


def storey(level, length):
    """Return the boxes of a room of `length` × 5 m whose floor is at the height `level`."""
    table = box(1, 1, 0.7, 2, 2, 0.75)
    rug = box(3, 1, 0, 4, 2, 0.1)
    lamp = box(3, 3, 1.7, 4, 4, 1.9)
    floor = box(0, 0, -0.3, length, 5, 0)
    ceiling = box(0, 0, 2.7, length, 5, 2.75)
    parts = [*_walls(length, 5, bottom=0, top=2.7), table, rug, lamp, floor, ceiling]
    return [part.apply_translation([0, 0, level]) for part in parts]


def house(path, up="z", unit_m=1.0):
    """Write a house with a 6 m storey at 0 m and an 8 m storey at 3 m, and return the path.

    The file has the axis `up` pointing up, and one of its units is `unit_m` metres.
    """
    mesh = trimesh.util.concatenate([*storey(0, 6), *storey(3, 8)])
    mesh.vertices = mesh.vertices @ np.array(TO_Z_UP[up]) / unit_m
    mesh.export(path)
    return path


def split_level(path, platform_m, *more):
    """Write a hall of 10 × 4 m, whose last 3 m are `platform_m` above the rest. `more` are further meshes to add."""
    floor = box(0, 0, -1, 7, 4, 0)
    platform = box(7, 0, -1, 10, 4, platform_m)
    ceiling = box(0, 0, 3.5, 10, 4, 3.6)
    trimesh.util.concatenate([*_walls(10, 4, bottom=-1, top=3.5), floor, platform, ceiling, *more]).export(path)


def hall_with_mezzanine(*way_up):
    """Return the meshes of a hall of 10 × 4 m, whose last 3 m are 2 m above the rest, and of a way up to there."""
    shell = [*_walls(10, 4, bottom=0, top=5), box(0, 0, -0.2, 10, 4, 0), box(0, 0, 5, 10, 4, 5.1)]
    return [*shell, box(7, 0, 0, 10, 4, 2), *way_up]


def flight(num_risers, tread_m):
    """Return the steps of a staircase, 1 m wide along y = 0, that leads up to the mezzanine of that hall."""
    riser_m = 2 / num_risers
    return [
        box(7 - tread_m * down, 0, 0, 7 - tread_m * (down - 1), 1, 2 - riser_m * down) for down in range(1, num_risers)
    ]


def ramp(x0, y0, x1, y1, rise_m):
    """Return a solid wedge that rises along x from the floor."""
    wedge = box(x0, y0, -0.01, x1, y1, rise_m)
    wedge.vertices[(wedge.vertices[:, 0] < (x0 + x1) / 2) & (wedge.vertices[:, 2] > 0), 2] = 0
    return wedge


def written(path, parts):
    """Write some meshes into one file, and return its path."""
    trimesh.util.concatenate(parts).export(path)
    return path
