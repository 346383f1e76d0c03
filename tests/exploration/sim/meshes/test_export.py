"""Floor plans and meshes that are written for Habitat."""

import numpy as np
import pytest
import trimesh

from exploration.sim.generation.generator import generate
from exploration.sim.meshes.building import Building, MeshOptions
from exploration.sim.meshes.export import export_annotations, export_mesh, export_scene
from exploration.sim.meshes.files import read_mesh
from exploration.sim.meshes.mesh import NO_CLASS, Material, Mesh
from exploration.sim.scene import WALL_CM
from tests.support.scene_facts import height_cm_at
from tests.support.worlds import build


@pytest.mark.parametrize("number", [0, 3, 4])
def test_a_scene_comes_back_from_its_glb_cell_for_cell(tmp_path, number):
    scene = generate("val", number)
    export_scene(scene, tmp_path / "a.glb")
    read_back = Building(tmp_path / "a.glb", MeshOptions(step_m=0.05)).layout(0.1).scene
    assert read_back.ceiling_m == pytest.approx(scene.ceiling_m, abs=1e-4)

    x, y = np.rint(read_back.origin[:2] / 0.05).astype(int)
    height, width = read_back.height_cm.shape
    original_cm = scene.height_cm[y : y + height, x : x + width]
    expected_cm = np.where(original_cm >= 200, WALL_CM, original_cm)  # what reaches 2 m is read as wall
    assert np.array_equal(read_back.height_cm == 0, expected_cm == 0)
    assert np.mean(read_back.height_cm == expected_cm) > 0.995


def test_every_exported_face_looks_into_the_open(tmp_path):
    scene = build(4, 3, blocks=[(1, 1, 2, 2, 0.8)])
    export_scene(scene, tmp_path / "a.glb")
    triangles = read_mesh(tmp_path / "a.glb", "z", 1).triangles()
    normals, _ = trimesh.triangles.normals(triangles)
    for x, y, z in triangles.mean(axis=1) + 0.01 * normals:
        assert height_cm_at(scene, x, y) / 100 < z < scene.ceiling_m


def two_triangles():
    """Return a red wall of no class that is wound one way, and a textured, unlit sofa that is wound the other."""
    texture = np.arange(4 * 2 * 3, dtype=np.uint8).reshape(4, 2, 3)
    return Mesh(
        vertices=np.float32([[0, 0, 0], [1, 0, 0], [0, 0, 1], [1, 0, 1]]),
        faces=np.int32([[0, 1, 2], [1, 2, 3]]),
        material_ids=np.int32([0, 1]),
        materials=(Material(colour=(1, 0, 0)), Material(colour=(1, 1, 1), texture=texture, unlit=True)),
        uvs=np.float32([[0, 0], [1, 0], [0, 0.25], [1, 0.25]]),
        class_ids=np.int32([NO_CLASS, 1]),
        class_names=("bed", 'a "big"\nsofa'),
    )


def test_an_exported_mesh_has_both_sides_its_texture_and_its_light(tmp_path):
    mesh = two_triangles()
    export_mesh(mesh, tmp_path / "a.glb")
    copy = read_mesh(tmp_path / "a.glb", "z", 1)
    normals, _ = trimesh.triangles.normals(copy.triangles())
    assert sorted(normals[:, 1]) == [-1, -1, 1, 1]
    is_textured = np.array([material.texture is not None for material in copy.materials])[copy.material_ids]
    corners = copy.faces[is_textured].ravel()
    assert np.array_equal(copy.materials[copy.material_ids[is_textured][0]].texture, mesh.materials[1].texture)
    assert copy.uvs[corners] == pytest.approx(copy.vertices[corners][:, [0, 2]] * [1, 0.25])
    assert copy.vertex_colours[corners].min() == 255
    red, green, _ = copy.vertex_colours[copy.faces[~is_textured]].reshape(-1, 3).T
    assert ((red > 128) & (red < 255) & (green == 0)).all()


def test_each_class_is_an_object_whose_colour_its_triangles_have(tmp_path):
    export_annotations(two_triangles(), tmp_path / "a.glb")
    lines = (tmp_path / "a_semantic.txt").read_text().splitlines()
    assert lines == ["HM3D Semantic Annotations", '1,000001,"bed",0', '2,000002,"a big sofa",0']
    labelled = trimesh.load(tmp_path / "a_semantic.ply", process=False)
    assert labelled.visual.vertex_colors[labelled.faces, 2].tolist() == [[0] * 3] * 2 + [[2] * 3] * 2
