import csv
import json

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from exploration.builders.episodes import build_scenes
from exploration.cli import main
from exploration.config import load_config
from exploration.sim.generation.generator import generate
from exploration.sim.meshes import building
from exploration.sim.meshes.building import Building, MeshOptions
from exploration.sim.meshes.export import export_scene
from exploration.sim.meshes.files import read_triangles
from exploration.sim.meshes.heights import floor_heights
from exploration.sim.scene import WALL_CM
from mapper.errors import InputError
from mapper.frames import cell_of, into_frame
from tests.support.meshes import box, house, storey
from tests.support.worlds import DATA, build, depth_at, needs_data, run


def height_at(scene, x, y):
    column, row = cell_of(into_frame(scene.origin, np.array([x, y])), 0.05)
    return scene.height_cm[row, column]


@pytest.mark.parametrize(
    ("suffix", "up", "unit_m"), [("glb", "z", 1), ("GLB", "y", 0.001), ("ply", "z", 0.01), ("obj", "y", 0.01)]
)
def test_the_axis_the_unit_and_the_floors_are_found(tmp_path, suffix, up, unit_m):
    found = Building(house(tmp_path / f"my hôme.{suffix}", up, unit_m), MeshOptions())
    assert (found.up, found.unit_m) == (up, unit_m)
    assert np.allclose([(floor.level_m, floor.ceiling_m) for floor in found.floors], [(0, 2.7), (3, 2.7)], atol=0.06)
    scene = found.scene(standing_at_m=3)
    assert [height_at(scene, x, y) for x, y in [(1.5, 1.5), (3.5, 1.5), (3.5, 3.5), (8.1, 2)]] == [75, 0, 0, WALL_CM]
    assert np.count_nonzero(scene.height_cm == 0) * 0.05**2 == pytest.approx(8 * 5 - 1)


@pytest.mark.parametrize("length", [4, 8, 14])
def test_the_ceiling_of_a_large_storey_is_not_the_floor_of_a_small_one_above_it(tmp_path, length):
    trimesh.util.concatenate([box(0, 0, 0, 20, 10, 2.6), box(0, 0, 3, length, 10, 5.6)]).invert().export(
        tmp_path / "a.glb"
    )
    assert [floor.level_m for floor in Building(tmp_path / "a.glb", MeshOptions()).floors] == pytest.approx([0, 3])


def test_a_scan_with_rough_surfaces_holes_and_a_slight_tilt_is_read_as_its_model_is(tmp_path):
    rng, model = np.random.default_rng(0), trimesh.util.concatenate([*storey(0, 6), *storey(3, 8)])
    scan = trimesh.Trimesh(*trimesh.remesh.subdivide_to_size(model.vertices, model.faces, 0.3))
    scan.vertices += rng.normal(0, 0.01, scan.vertices.shape)
    scan.update_faces(rng.random(len(scan.faces)) > 0.03)
    scan.apply_transform(trimesh.transformations.euler_matrix(0.005, -0.005, 0.5)).export(tmp_path / "scan.ply")
    found = Building(tmp_path / "scan.ply", MeshOptions())
    assert (found.up, found.unit_m) == ("z", 1)
    assert [floor.level_m for floor in found.floors] == pytest.approx([0, 3], abs=0.1)
    assert np.count_nonzero(found.scene(standing_at_m=3).height_cm == 0) * 0.05**2 == pytest.approx(39, rel=0.05)


@pytest.mark.parametrize(
    ("overrides", "free_m2"),
    [
        ((), 29),
        (("MESH.FLOOR", 2), 39),
        (("MESH.STEP_M", 0.05), 28),
        (("ROBOT.HEIGHT_M", 1.8), 28),
        (("ROBOT.HEIGHT_M", 0.6), 30),
    ],
)
def test_keys_choose_the_floor_and_what_the_robot_gets_over_and_under(tmp_path, overrides, free_m2):
    config = load_config(
        "frontier",
        ["ENV.SCENES", house(tmp_path / "a.glb", "-x", 0.0254), "MESH.UP", "-x", "MESH.UNIT_M", 0.0254, *overrides],
    )
    assert build_scenes(config)[0].read()[1].free.sum() * 0.05**2 == pytest.approx(free_m2)


def test_a_floor_that_is_not_there_is_refused_with_those_that_are(tmp_path):
    with pytest.raises(InputError, match=r"MESH.FLOOR is 3, but .* at 0.00, 3.00 m"):
        Building(house(tmp_path / "a.glb"), MeshOptions(floor=3)).scene()


@given(st.floats(0, np.pi), st.floats(0, 0.05))
def test_a_wall_of_no_thickness_lets_no_ray_through_at_any_angle(angle, shift):
    ends = 2.5 + shift + np.outer([-9, 9], [np.cos(angle), np.sin(angle)])
    wall = np.array([[*ends[end], z] for end, z in [(0, 0), (1, 0), (1, 3), (0, 0), (1, 3), (0, 3)]]).reshape(2, 3, 3)
    floor = box(0, 0, -1, 5, 5, 0).triangles
    scene = build(5, 5)
    scene.height_cm[:] = np.maximum(scene.height_cm, floor_heights(np.concatenate([wall, floor]), (100, 100), 0.2, 1.5))
    pose = (2.5 + shift + np.sin(angle), 2.5 + shift - np.cos(angle), angle + np.pi / 2)
    assert 0.9 < np.median(depth_at(scene, pose)[0, 63]) <= depth_at(scene, pose)[0, 63].max() <= 1.002


def test_walls_with_no_floor_enclose_one(tmp_path):
    walls = trimesh.util.concatenate([*storey(0, 6)[:4], box(0, 0, 0, 2, 1, 2.7)])
    walls.export(tmp_path / "a.ply")
    assert np.count_nonzero(Building(tmp_path / "a.ply", MeshOptions("z")).scene().height_cm == 0) == (6 * 5 - 2) * 400


@pytest.mark.parametrize("number", [0, 3, 4])
def test_a_scene_comes_back_from_its_glb_cell_for_cell(tmp_path, number):
    scene = generate("val", number)
    export_scene(scene, tmp_path / "a.glb")
    back = Building(tmp_path / "a.glb", MeshOptions(step_m=0.05)).scene()
    assert back.ceiling_m == pytest.approx(scene.ceiling_m, abs=1e-4)
    x, y = np.rint(back.origin[:2] / 0.05).astype(int)
    expected = np.where(scene.height_cm >= 200, WALL_CM, scene.height_cm)[y:, x:][
        : len(back.height_cm), : back.height_cm.shape[1]
    ]
    assert np.array_equal(back.height_cm == 0, expected == 0)
    assert np.mean(back.height_cm == expected) > 0.995


def test_every_exported_face_looks_into_the_open(tmp_path):
    scene = build(4, 3, blocks=[(1, 1, 2, 2, 0.8)])
    export_scene(scene, tmp_path / "a.glb")
    triangles = read_triangles(tmp_path / "a.glb")
    for x, y, z in triangles.mean(axis=1) + 0.01 * trimesh.triangles.normals(triangles)[0]:
        assert height_at(scene, x, y) / 100 < z < scene.ceiling_m


def test_a_mesh_is_read_once_until_it_changes(tmp_path, monkeypatch):
    path, reads = house(tmp_path / "a.glb"), []
    monkeypatch.setattr(building, "read_triangles", lambda path: reads.append(path) or read_triangles(path))
    first, second = (Building(path, MeshOptions()).scene() for _ in range(2))
    assert (len(reads), np.array_equal(first.height_cm, second.height_cm)) == (1, True)
    trimesh.util.concatenate(storey(0, 7)).export(path)
    assert Building(path, MeshOptions()).scene().height_cm.shape != first.height_cm.shape


@pytest.mark.parametrize("suffix", ["glb", "ply", "obj"])
def test_a_damaged_or_empty_mesh_is_named(tmp_path, suffix):
    path = house(tmp_path / f"a.{suffix}")
    for data in (b"", b"hello", path.read_bytes()[:150]):
        path.write_bytes(data)
        with pytest.raises(InputError, match=f"a.{suffix}: "):
            Building(path, MeshOptions())


def test_a_mesh_in_the_wrong_unit_is_refused_before_its_grid_is_made(tmp_path):
    with pytest.raises(InputError, match=r"Is MESH\.UNIT_M right"):
        Building(house(tmp_path / "a.glb"), MeshOptions(unit_m=1000)).scene()


def facts(path, capsys):
    assert main(["scene", str(path), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@needs_data
def test_published_meshes_load_at_their_size_and_frontier_explores_them(capsys):
    with (DATA / "meshes/index.tsv").open() as index:
        entries = list(csv.DictReader(index, delimiter="\t"))
    assert len(entries) == 7
    for entry in entries:
        path, sizes = DATA / "meshes" / entry["name"], [float(size) for size in entry["size_m"].split("x")]
        del sizes[1 if "Y up" in entry["quirks"] else 2]
        found = facts(path, capsys)
        assert [found["width_m"], found["height_m"]] == pytest.approx(sizes, abs=0.06), path
        result = run(Building(path, MeshOptions()).scene(), steps=300)
        assert result["explored_m2"] > 60, path


@needs_data
@pytest.mark.parametrize(
    ("mesh", "ros_map"), [("aws_small_house.glb", "aws_small_house"), ("strands_aloof_env.obj", "strands_aloof")]
)
def test_free_space_is_within_15_per_cent_of_the_same_buildings_ros_map(capsys, mesh, ros_map):
    ours, theirs = facts(DATA / "meshes" / mesh, capsys), facts(DATA / "buildings" / ros_map, capsys)
    assert ours["free_m2"] == pytest.approx(theirs["free_m2"], rel=0.15)
