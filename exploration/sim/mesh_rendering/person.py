"""The mesh of a person, who is an upright cylinder as in a floor plan."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from exploration.sim.mesh_rendering.drawable import DrawableMesh, make_drawable
from exploration.sim.meshes.mesh import Material, Mesh
from exploration.sim.scene import PERSON_HEIGHT_M, PERSON_RADIUS_M, Thing

# With this many sides, the prism is within 2 mm of the cylinder.
_SIDES = 24
_COLOUR = (0.25, 0.4, 0.75)


def person_mesh() -> DrawableMesh:
    """Return a person whose feet are at the origin."""
    angles = np.linspace(0, 2 * np.pi, _SIDES, endpoint=False)
    foot = PERSON_RADIUS_M * np.column_stack([np.cos(angles), np.sin(angles), np.zeros(_SIDES)])
    next_foot = np.roll(foot, -1, axis=0)
    crown = np.tile([0, 0, PERSON_HEIGHT_M], (_SIDES, 1))
    head, next_head = foot + crown, next_foot + crown
    corners = [(foot, next_foot, next_head), (foot, next_head, head), (head, next_head, crown)]
    triangles = np.concatenate([np.stack(triangle, axis=1) for triangle in corners])
    mesh = replace(
        Mesh.from_triangles(triangles),
        materials=(Material(_COLOUR),),
        class_ids=np.zeros(len(triangles), np.int32),
        class_names=(Thing.PERSON.name.lower(),),
    )
    return make_drawable(mesh)
