"""Floor plans that are written as meshes."""

import numpy as np
import pytest
import trimesh

from exploration.sim.generation.generator import generate
from exploration.sim.meshes.building import Building, MeshOptions
from exploration.sim.meshes.export import export_scene
from exploration.sim.meshes.files import read_mesh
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
