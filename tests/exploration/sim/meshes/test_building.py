"""Meshes as buildings: their axis, their unit, their floors and the plans of those."""

import csv
from unittest import mock

import numpy as np
import pytest
import trimesh
from hypothesis import given
from hypothesis import strategies as st

from exploration.builders.episodes import build_scenes
from exploration.config import load_config
from exploration.sim.meshes.building import Building, MeshOptions
from exploration.sim.meshes.files import read_mesh
from exploration.sim.meshes.spans import rasterise
from exploration.sim.scene import WALL_CM
from mapper.errors import InputError
from tests.support.meshes import box, house, storey
from tests.support.scene_facts import height_cm_at, scene_facts
from tests.support.worlds import DATA, build, depth_at, needs_data, run

UPSTAIRS = np.array([5, 4, 3])


def free_area_m2(scene):
    return np.count_nonzero(scene.height_cm == 0) * 0.05**2


def floor_levels_m(building):
    return [floor.level_m for floor in building.floors(0.1)]


@pytest.mark.parametrize(
    ("suffix", "up", "unit_m"), [("glb", "z", 1), ("GLB", "y", 0.001), ("ply", "z", 0.01), ("obj", "y", 0.01)]
)
def test_the_axis_the_unit_and_the_floors_are_found(tmp_path, suffix, up, unit_m):
    building = Building(house(tmp_path / f"my hôme.{suffix}", up, unit_m), MeshOptions())
    assert building.up == up
    assert building.unit_m == unit_m
    assert floor_levels_m(building) == pytest.approx([0, 3], abs=1e-4)

    scene = building.layout(0.1, UPSTAIRS).scene
    assert scene.ceiling_m == pytest.approx(2.7, abs=1e-4)
    assert height_cm_at(scene, 1.5, 1.5) == 75  # the table
    assert height_cm_at(scene, 3.5, 1.5) == 0  # the rug
    assert height_cm_at(scene, 3.5, 3.5) == 0  # under the lamp
    assert height_cm_at(scene, 8.1, 2) == WALL_CM
    assert free_area_m2(scene) == pytest.approx(8 * 5 - 1)


@pytest.mark.parametrize("upper_length_m", [4, 8, 14])
def test_the_ceiling_of_a_large_storey_is_not_the_floor_of_a_small_one_above_it(tmp_path, upper_length_m):
    storeys = trimesh.util.concatenate([box(0, 0, 0, 20, 10, 2.6), box(0, 0, 3, upper_length_m, 10, 5.6)])
    storeys.invert().export(tmp_path / "a.glb")
    assert floor_levels_m(Building(tmp_path / "a.glb", MeshOptions())) == pytest.approx([0, 3])


def test_a_scan_with_rough_surfaces_holes_and_a_slight_tilt_is_read_as_its_model_is(tmp_path):
    rng = np.random.default_rng(0)
    model = trimesh.util.concatenate([*storey(0, 6), *storey(3, 8)])
    vertices, faces = trimesh.remesh.subdivide_to_size(model.vertices, model.faces, 0.3)
    scan = trimesh.Trimesh(vertices, faces)
    scan.vertices += rng.normal(0, 0.01, scan.vertices.shape)
    scan.update_faces(rng.random(len(scan.faces)) > 0.03)
    scan.apply_transform(trimesh.transformations.euler_matrix(0.005, -0.005, 0.5)).export(tmp_path / "scan.ply")

    building = Building(tmp_path / "scan.ply", MeshOptions())
    assert building.up == "z"
    assert building.unit_m == 1
    assert floor_levels_m(building) == pytest.approx([0, 3], abs=0.1)
    assert free_area_m2(building.layout(0.1, UPSTAIRS).scene) == pytest.approx(39, rel=0.05)


@pytest.mark.parametrize(
    ("overrides", "free_m2"),
    [
        ((), 29),
        (("MESH.FLOOR", 2), 39),
        (("MESH.STEP_M", 0.05), 28),
        (("ROBOT.HEIGHT_M", 1.8), 28),
        (("ROBOT.HEIGHT_M", 0.6), 30),
        (("ROBOT.HEIGHT_M", 0.1), 29),  # under the table, but not over the rug
    ],
)
def test_keys_choose_the_floor_and_what_the_robot_gets_over_and_under(tmp_path, overrides, free_m2):
    path = house(tmp_path / "a.glb", up="-x", unit_m=0.0254)
    config = load_config("frontier", ["ENV.SCENES", path, "MESH.UP", "-x", "MESH.UNIT_M", 0.0254, *overrides])
    _, free_space = build_scenes(config)[0].read()
    assert free_space.free.sum() * 0.05**2 == pytest.approx(free_m2)


def test_a_floor_that_is_not_there_is_refused_with_those_that_are(tmp_path):
    with pytest.raises(InputError, match=r"MESH.FLOOR is 3, but .* at 0.00, 3.00 m"):
        Building(house(tmp_path / "a.glb"), MeshOptions(floor=3)).layout(0.1)


@given(st.floats(0, np.pi), st.floats(0, 0.05))
def test_a_wall_of_no_thickness_lets_no_ray_through_at_any_angle(angle, shift_m):
    middle_m = 2.5 + shift_m
    (x0, y0), (x1, y1) = middle_m + np.outer([-9, 9], [np.cos(angle), np.sin(angle)])
    wall = np.array([[(x0, y0, 0), (x1, y1, 0), (x1, y1, 3)], [(x0, y0, 0), (x1, y1, 3), (x0, y0, 3)]])
    spans = rasterise(wall, np.full(2, -1), corner_m=np.zeros(2), shape=(100, 100))
    scene = build(5, 5)
    scene.height_cm[spans.solid_between(0.2, 1.5)] = WALL_CM

    a_metre_before_wall = (middle_m + np.sin(angle), middle_m - np.cos(angle), angle + np.pi / 2)
    level_depths_m = depth_at(scene, a_metre_before_wall)[0, 63]
    assert 0.9 < np.median(level_depths_m) <= level_depths_m.max() <= 1.002


def test_walls_with_no_floor_enclose_one(tmp_path):
    outer_walls = storey(0, 6)[:4]
    block = box(0, 0, 0, 2, 1, 2.7)
    trimesh.util.concatenate([*outer_walls, block]).export(tmp_path / "a.ply")
    scene = Building(tmp_path / "a.ply", MeshOptions(up="z")).layout(0.1).scene
    cells_per_m2 = 400
    assert np.count_nonzero(scene.height_cm == 0) == (6 * 5 - 2) * cells_per_m2


def test_a_mesh_is_read_once_until_it_changes(tmp_path):
    path = house(tmp_path / "a.glb")
    with mock.patch("exploration.sim.meshes.building.read_mesh", wraps=read_mesh) as reader:
        first = Building(path, MeshOptions()).layout(0.1).scene
        second = Building(path, MeshOptions()).layout(0.1).scene
    assert reader.call_count == 1
    assert np.array_equal(first.height_cm, second.height_cm)

    trimesh.util.concatenate(storey(0, 7)).export(path)
    assert Building(path, MeshOptions()).layout(0.1).scene.height_cm.shape != first.height_cm.shape


@pytest.mark.parametrize("suffix", ["glb", "ply", "obj"])
def test_a_damaged_or_empty_mesh_is_named(tmp_path, suffix):
    path = house(tmp_path / f"a.{suffix}")
    for content in (b"", b"hello", path.read_bytes()[:150]):
        path.write_bytes(content)
        with pytest.raises(InputError, match=f"a.{suffix}: "):
            Building(path, MeshOptions())


def test_a_mesh_in_the_wrong_unit_is_refused_before_its_grid_is_made(tmp_path):
    with pytest.raises(InputError, match=r"Is MESH\.UNIT_M right"):
        Building(house(tmp_path / "a.glb"), MeshOptions(unit_m=1000)).layout(0.1)


@needs_data
def test_published_meshes_load_at_their_size_and_frontier_explores_them(capsys):
    with (DATA / "meshes/index.tsv").open() as index:
        entries = list(csv.DictReader(index, delimiter="\t"))
    assert len(entries) == 7
    for entry in entries:
        path = DATA / "meshes" / entry["name"]
        size_x, size_y, size_z = map(float, entry["size_m"].split("x"))
        plan_size_m = [size_x, size_z] if "Y up" in entry["quirks"] else [size_x, size_y]
        facts = scene_facts(capsys, path)
        assert [facts["width_m"], facts["height_m"]] == pytest.approx(plan_size_m, abs=0.06), path
        result = run(Building(path, MeshOptions()).layout(0.1).scene, steps=300)
        assert result["explored_m2"] > 60, path


@needs_data
@pytest.mark.parametrize(
    ("mesh", "ros_map"), [("aws_small_house.glb", "aws_small_house"), ("strands_aloof_env.obj", "strands_aloof")]
)
def test_free_space_is_within_15_per_cent_of_the_same_buildings_ros_map(capsys, mesh, ros_map):
    mesh_facts = scene_facts(capsys, DATA / "meshes" / mesh)
    map_facts = scene_facts(capsys, DATA / "buildings" / ros_map)
    assert mesh_facts["free_m2"] == pytest.approx(map_facts["free_m2"], rel=0.15)
