"""Giving the obstacles of any scene the finishes that range sensors fail on: dark ones, and glass.

Neither changes where a robot can go. Walls get their finish in square patches, and furniture piece by piece.
"""

from __future__ import annotations

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from exploration.sim.scene import CELL_M, WALL_CM, Scene

_PATCH_CELLS = round(1.5 / CELL_M)
# Glass reaches this far into a wall from each side. A wall of up to twice this thickness is then clear right through.
_GLASS_DEPTH_CELLS = round(0.15 / CELL_M)


def with_dark_surfaces(scene: Scene, share: float, rng: Generator) -> Scene:
    """Return a scene in which each patch of wall and each piece of furniture is dark with the probability `share`."""
    is_wall = scene.height_cm == WALL_CM
    is_furniture = (scene.height_cm > 0) & ~is_wall
    dark_walls = is_wall & _random_patches(is_wall.shape, share, rng)
    num_pieces, pieces = cv2.connectedComponents(is_furniture.view(np.uint8))
    dark_furniture = is_furniture & np.take(rng.random(num_pieces) < share, pieces)
    return replace(scene, dark=dark_walls | dark_furniture)


def with_glass(scene: Scene, share: float, rng: Generator) -> Scene:
    """Return a scene in which each patch of wall is glass with the probability `share`.

    A thin wall becomes a pane between two rooms. A thick one gets a glass front, behind which it is solid as before.
    """
    is_wall = scene.height_cm == WALL_CM
    square = np.ones((2 * _GLASS_DEPTH_CELLS + 1, 2 * _GLASS_DEPTH_CELLS + 1), np.uint8)
    is_near_face = cv2.dilate((~is_wall).view(np.uint8), square).view(bool)
    glass = is_wall & is_near_face & _random_patches(is_wall.shape, share, rng)
    glass[[0, -1]] = False
    glass[:, [0, -1]] = False
    return replace(scene, glass=glass)


def _random_patches(shape: tuple[int, ...], share: float, rng: Generator) -> np.ndarray:
    """Return a mask [y, x] that is made of squares, each of which is true with the probability `share`."""
    height, width = shape
    is_chosen = rng.random((height // _PATCH_CELLS + 1, width // _PATCH_CELLS + 1)) < share
    return is_chosen.repeat(_PATCH_CELLS, axis=0).repeat(_PATCH_CELLS, axis=1)[:height, :width]
