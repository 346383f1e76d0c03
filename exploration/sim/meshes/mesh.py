"""A triangle mesh with its colours, textures and classes, in the same form whatever file it comes from."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

#: The class of a triangle that the file gives none.
NO_CLASS = -1
#: The colour of a surface that the file gives none.
DEFAULT_COLOUR = (0.7, 0.7, 0.7)
# Within this distance of the origin, float32 keeps a corner to better than 0.1 mm.
_NEAR_M = 1000.0


@dataclass(frozen=True, eq=False)
class Material:
    """How a surface looks. Its colour is the product of `colour`, the texture and the mesh's vertex colours.

    Attributes:
        colour: The base colour (red, green, blue), each from 0 to 1, in sRGB like the texture.
        texture: An image, uint8 [row, column, (red, green, blue)], or None. Materials may share one array.
        unlit: Whether the light is already in the colour, as it is in a scan, so that no shading is to be added.
    """

    colour: tuple[float, float, float] = DEFAULT_COLOUR
    texture: np.ndarray | None = None
    unlit: bool = False


@dataclass(frozen=True, eq=False)
class Mesh:
    """Triangles that share their corners. `read_mesh` returns them in the scene's own frame: metres, with z up.

    Attributes:
        vertices: The corners, float32 [vertex, (x, y, z)], relative to `origin_m`.
        faces: The three vertices of each triangle, int32 [triangle, corner]. Files often wind them the wrong way
            round, so both sides of a triangle count.
        material_ids: Each triangle's index into `materials`, int32 [triangle].
        materials: The materials, of which there is at least one.
        uvs: Texture coordinates, float32 [vertex, (u, v)], or None. (0, 0) is the top left corner of a texture and
            (1, 1) its bottom right corner. Beyond those, the texture repeats.
        vertex_colours: sRGB colours, uint8 [vertex, (red, green, blue)], or None. A vertex without one is white.
        class_ids: Each triangle's index into `class_names`, or `NO_CLASS`, int32 [triangle]. None if none has a class.
        class_names: The classes, as the files name them.
        up: The axis of the file that was turned to z.
        unit_m: The length in metres that the file's unit was taken to have.
        origin_m: A point (x, y, 0) near the mesh, float64. It is 0 unless the mesh is in map coordinates such as UTM.
    """

    vertices: np.ndarray
    faces: np.ndarray
    material_ids: np.ndarray
    materials: tuple[Material, ...] = (Material(),)
    uvs: np.ndarray | None = None
    vertex_colours: np.ndarray | None = None
    class_ids: np.ndarray | None = None
    class_names: tuple[str, ...] = ()
    up: str = "z"
    unit_m: float = 1.0
    origin_m: np.ndarray = field(default_factory=lambda: np.zeros(3))

    @classmethod
    def from_triangles(cls, triangles: np.ndarray) -> Mesh:
        """Return a grey mesh of some triangles, [triangle, corner, (x, y, z)]."""
        vertices = np.asarray(triangles, np.float32).reshape(-1, 3)
        faces = np.arange(len(vertices), dtype=np.int32).reshape(-1, 3)
        return cls(vertices, faces, material_ids=np.zeros(len(faces), np.int32))

    def triangles(self) -> np.ndarray:
        """Return the corners of every triangle, [triangle, corner, (x, y, z)], in the scene's own frame.

        They are float32, or float64 if `origin_m` is not 0.
        """
        corners = self.vertices[self.faces]
        return corners + self.origin_m if self.origin_m.any() else corners


def nearby_origin_m(points_m: np.ndarray) -> np.ndarray:
    """Return a point (x, y, 0) near enough to some points [point, (x, y, z)] for float32. It is 0 if that will do."""
    x, y = ((points_m[:, axis].min() + points_m[:, axis].max()) / 2 for axis in range(2))
    return np.array([round(x), round(y), 0], float) if max(abs(x), abs(y)) > _NEAR_M else np.zeros(3)
