"""Colouring the pixels of a visibility buffer. Each pixel is shaded once, however many triangles were drawn over it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from exploration.sim.mesh_rendering.bvh import NO_TRIANGLE
from exploration.sim.mesh_rendering.framebuffer import TILE, Framebuffer, lane_pixels
from exploration.sim.mesh_rendering.mipmaps import WHITE, Mipmaps, channels, make_mipmaps, sample
from exploration.sim.mesh_rendering.vectors import Vector, cross, dot, subtract
from exploration.sim.mesh_rendering.view import View, project
from exploration.sim.meshes.light import AMBIENT_LIGHT, FADE_M, FADING_SHARE, SUNLIGHT, TOWARDS_SUN
from exploration.sim.meshes.mesh import Mesh
from mapper.kernels import inner_kernel, kernel
from mapper.lanes import (
    LANES,
    Lanes,
    absolute,
    bits,
    gather,
    load,
    maximum,
    minimum,
    sqrt,
    store,
    to_ints,
    where,
)

# Texture 0 is a white texel, for the triangles that have no texture.
_NO_TEXTURE = 0
_LANE_BITS = LANES.bit_length() - 1
# The fourth byte of a corner's colour is 1 if its material is lit.
_IS_LIT = 1 << 24


class Paint(NamedTuple):
    """The look of each triangle of a `Bvh`, by its slot.

    Attributes:
        colours: Material times vertex colour, as the bytes (red, green, blue, is lit), int32 [slot, corner].
        textures: The triangle's texture among the mesh's `Mipmaps`, int32 [slot].
        uvs: Texture coordinates, float32 [slot, corner, (u, v)]. It is empty if no triangle has a texture.
    """

    colours: np.ndarray
    textures: np.ndarray
    uvs: np.ndarray


def make_paint(mesh: Mesh, triangles: np.ndarray) -> tuple[Paint, Mipmaps]:
    """Return the look of a mesh, given the triangle in each slot. An empty slot gets that of an arbitrary triangle."""
    faces = mesh.faces[triangles]
    material_ids = mesh.material_ids[triangles]

    tints = np.array([material.colour for material in mesh.materials], np.float32).clip(0, 1)[material_ids]
    colours = np.empty((len(faces), 3, 4), np.uint8)
    for corner in range(3):
        vertex_colours = WHITE if mesh.vertex_colours is None else mesh.vertex_colours[faces[:, corner]]
        colours[:, corner, :3] = np.rint(tints * vertex_colours)
    colours[..., 3] = np.array([not material.unlit for material in mesh.materials])[material_ids, None]

    images = [np.full((1, 1, 3), WHITE, np.uint8)]
    textures = np.full(len(mesh.materials), _NO_TEXTURE, np.int32)
    textures_by_image: dict[int, int] = {}
    for index, material in enumerate(mesh.materials):
        if material.texture is not None and mesh.uvs is not None:
            textures[index] = textures_by_image.setdefault(id(material.texture), len(images))
            if textures[index] == len(images):
                images.append(material.texture)
    uvs = mesh.uvs[faces] if mesh.uvs is not None and textures_by_image else np.zeros((0, 3, 2))
    paint = Paint(colours.view(np.int32)[..., 0], textures[material_ids], uvs.astype(np.float32, copy=False))
    return paint, make_mipmaps(images)


@kernel
def shade(corners: np.ndarray, paint: Paint, mipmaps: Mipmaps, view: View, frame: Framebuffer) -> None:
    """Fill in `frame.colours` wherever `frame.slots` has a triangle of the mesh with these `Bvh.corners`."""
    lane_columns, lane_rows = lane_pixels()
    for tile_column in range(frame.slots.shape[0]):
        for tile_row in range(frame.slots.shape[1]):
            tile = tile_column, tile_row
            is_drawn = load(frame.slots, tile) > NO_TRIANGLE
            if not bits(is_drawn):
                continue
            slots = maximum(load(frame.slots, tile), 0)
            a, b, c = _corner(corners, slots, 0), _corner(corners, slots, 1), _corner(corners, slots, 2)
            columns, rows = lane_columns + TILE * tile_column, lane_rows + TILE * tile_row
            weights = _barycentric_weights(project(view, a), project(view, b), project(view, c), columns, rows)

            first_colour = gather(paint.colours, 3 * slots, 0)
            light = _light(cross(subtract(b, a), subtract(c, a)), load(frame.inverse_depths, tile))
            light = where(first_colour >= _IS_LIT, light, 1)
            at_a = channels(first_colour)
            at_b = channels(gather(paint.colours, 3 * slots, 1))
            at_c = channels(gather(paint.colours, 3 * slots, 2))
            red = dot(weights.at_pixel, (at_a[0], at_b[0], at_c[0])) * light
            green = dot(weights.at_pixel, (at_a[1], at_b[1], at_c[1])) * light
            blue = dot(weights.at_pixel, (at_a[2], at_b[2], at_c[2])) * light

            textures = gather(paint.textures, slots, 0)
            if bits(textures > _NO_TEXTURE):
                u, v = _coordinate(paint.uvs, slots, 0, weights), _coordinate(paint.uvs, slots, 1, weights)
                texel = sample(mipmaps, textures, u, v)
                red, green, blue = red * texel[0] / WHITE, green * texel[1] / WHITE, blue * texel[2] / WHITE
            colours = _byte(red) | _byte(green) << 8 | _byte(blue) << 16
            store(frame.colours, tile, where(is_drawn, colours, load(frame.colours, tile)))


class _Weights(NamedTuple):
    """The shares of a triangle's three corners in the point that a pixel shows, and how they vary across the image.

    A value that is `f` at the pixel and `f_corners` at the corners grows by `dot(per_column, f_corners - f)` for each
    column, and likewise for each row.
    """

    at_pixel: Vector
    per_column: Vector
    per_row: Vector


@inner_kernel
def _corner(corners: np.ndarray, slots: Lanes, corner: int) -> Vector:
    """Return one corner of the triangles in some slots."""
    first = (slots >> _LANE_BITS) * (3 * 3 * LANES) + (slots & (LANES - 1))
    x = corner * 3 * LANES
    return gather(corners, first, x), gather(corners, first, x + LANES), gather(corners, first, x + 2 * LANES)


@inner_kernel
def _barycentric_weights(a: Vector, b: Vector, c: Vector, columns: Lanes, rows: Lanes) -> _Weights:
    """Return the weights of corners in homogeneous coordinates, which makes them right in perspective.

    A corner's weight is in proportion to the function of the edge opposite it, as the rasteriser defines that.
    """
    bc, ca, ab = cross(b, subtract(c, b)), cross(c, subtract(a, c)), cross(a, subtract(b, a))
    pixel = columns, rows, 1.0
    at_a, at_b, at_c = dot(bc, pixel), dot(ca, pixel), dot(ab, pixel)
    scale = 1 / (at_a + at_b + at_c)
    return _Weights(
        (at_a * scale, at_b * scale, at_c * scale),
        (bc[0] * scale, ca[0] * scale, ab[0] * scale),
        (bc[1] * scale, ca[1] * scale, ab[1] * scale),
    )


@inner_kernel
def _coordinate(uvs: np.ndarray, slots: Lanes, axis: int, weights: _Weights) -> Vector:
    """Return u or v of some pixels, with how much it grows to the next column and to the next row."""
    first = 3 * 2 * slots
    at_corners = gather(uvs, first, axis), gather(uvs, first, 2 + axis), gather(uvs, first, 4 + axis)
    value = dot(weights.at_pixel, at_corners)
    differences = subtract(at_corners, (value, value, value))
    return value, dot(weights.per_column, differences), dot(weights.per_row, differences)


@inner_kernel
def _light(normal: Vector, inverse_depths: Lanes) -> Lanes:
    """Return the brightness of a lit surface, whose normal has any length."""
    cosine = absolute(dot(normal, TOWARDS_SUN)) / sqrt(dot(normal, normal))
    fade = 1 - FADING_SHARE / (1 + FADE_M * inverse_depths)
    return (AMBIENT_LIGHT + SUNLIGHT * cosine) * fade


@inner_kernel
def _byte(channel: Lanes) -> Lanes:
    """Return a colour channel as the nearest int from 0 to `WHITE`."""
    return to_ints(minimum(maximum(channel, 0), WHITE) + 0.5)
