"""Working out which axis of a mesh file is up, and what its unit is."""

import numpy as np
import pytest
import trimesh

from exploration.sim.meshes.axes import TO_Z_UP
from exploration.sim.meshes.files import read_mesh
from mapper.errors import InputError
from tests.support.meshes import box
from tests.support.worlds import DATA, needs_data

FOOT_M = 0.3048


def hall(length, width, height, roofed=True, furnished=False, level=0):
    parts = [
        box(0, 0, -0.2, length, width, 0),
        box(-0.2, 0, 0, 0, width, height),
        box(length, 0, 0, length + 0.2, width, height),
        box(0, -0.2, 0, length, 0, height),
        box(0, width, 0, length, width + 0.2, height),
    ]
    if roofed:
        parts.append(box(0, 0, height, length, width, height + 0.2))
    if furnished:
        parts += [box(1, 1, 0, 2.5, 1.8, 0.75), box(length - 1.5, width - 2, 0, length - 0.6, width - 1, 1.1)]
    return trimesh.util.concatenate(parts).apply_translation([0, 0, level])


def write(path, mesh, up="z", unit_m=1):
    trimesh.Trimesh(mesh.vertices @ np.array(TO_Z_UP[up]) / unit_m, mesh.faces, process=False).export(path)
    return path


BUILDINGS = {
    "a hall without a roof": hall(10, 8, 12, roofed=False),
    "a furnished hall": hall(6, 6, 15, furnished=True),
    "a corridor": hall(20, 2, 3),
    "a tower": trimesh.util.concatenate([hall(6, 5, 2.6, level=3 * storey) for storey in range(8)]),
    "a floor alone": box(0, 0, -0.1, 5, 5, 0),
}


@pytest.mark.parametrize("up", ["y", "z"])
@pytest.mark.parametrize("name", BUILDINGS)
def test_a_building_stays_upright_however_tall_it_is(tmp_path, name, up):
    mesh = read_mesh(write(tmp_path / "a.glb", BUILDINGS[name], up))
    assert (mesh.up, mesh.unit_m) == (up, 1)
    assert np.allclose(mesh.triangles(), BUILDINGS[name].triangles, atol=1e-5)


STRAYS = {
    "a speck": [[0, 1, 0], [0.1, 1, 0], [0, 1, 0.1]] * np.array([0.01, 1, 0.01]),
    "a sheet": [[0, 1, 0], [0.5, 1, 0], [0, 1, 0.5]],
    "a spike": [[0, 0, 0], [0.001, 0, 0.001], [0.1, 1, 0.1]],
    "a wedge": [[0, 0, 0], [0.3, 1, 0], [0, 1, 0.3]],
}


@pytest.mark.parametrize("distance_m", [40, 4000])
@pytest.mark.parametrize("name", STRAYS)
def test_a_stray_triangle_changes_neither_axis_nor_unit_and_a_far_one_is_left_out(tmp_path, caplog, name, distance_m):
    building = hall(10, 8, 2.7, furnished=True)
    stray = trimesh.Trimesh(distance_m * np.array(STRAYS[name]), [[0, 1, 2]])
    mesh = read_mesh(write(tmp_path / "a.stl", building + stray, "y"))
    assert (mesh.up, mesh.unit_m) == ("y", 1)
    is_left_out = distance_m > 100
    assert len(mesh.faces) == len(building.faces) + (not is_left_out)
    assert ("1 of its triangles" in caplog.text) == is_left_out


@pytest.mark.parametrize(
    "more",
    [
        trimesh.Trimesh([[-300, -300, 0], [300, -300, 0], [300, 300, 0], [-300, 300, 0]], [[0, 1, 2], [0, 2, 3]]),
        hall(8, 6, 2.7).apply_translation([300, 0, 0]),
        box(10, 0, 0, 300, 2, 2.7),
    ],
    ids=["wide ground", "a second building", "a long corridor"],
)
def test_what_belongs_to_a_scene_stays_however_far_it_reaches(tmp_path, more):
    whole = hall(10, 8, 2.7, furnished=True) + more
    assert len(read_mesh(write(tmp_path / "a.stl", whole), "z", 1).faces) == len(whole.faces)


@pytest.mark.parametrize("suffix", ["glb", "stl"])
@pytest.mark.parametrize("unit_m", [1, 0.01, 0.001, FOOT_M, 0.0254])
def test_a_room_gets_its_true_size_in_every_usual_unit(tmp_path, suffix, unit_m):
    assert read_mesh(write(tmp_path / f"a.{suffix}", hall(10, 8, 2.7), "y", unit_m)).unit_m == unit_m


def test_an_empty_box_that_could_lie_either_way_is_refused_until_the_axis_is_given(tmp_path):
    path = write(tmp_path / "a.glb", hall(20, 8, 15))
    with pytest.raises(InputError, match=r"Give MESH\.UP y or MESH\.UP z"):
        read_mesh(path)
    assert np.ptp(read_mesh(path, up="z").vertices[:, 2]) == pytest.approx(15.4)


def test_a_hall_that_could_be_a_room_in_feet_is_refused_unless_its_format_states_metres(tmp_path, caplog):
    model = hall(30, 26, 9, roofed=False)
    with pytest.raises(InputError, match=r"2\.8 m high with MESH\.UNIT_M 0\.3048"):
        read_mesh(write(tmp_path / "a.obj", model))
    assert read_mesh(tmp_path / "a.obj", unit_m=FOOT_M).up == "z"
    assert read_mesh(write(tmp_path / "a.glb", model)).unit_m == 1
    assert "MESH.UNIT_M 0.3048" in caplog.text


@needs_data
@pytest.mark.parametrize(
    ("name", "num_triangles", "size_m"),
    [
        ("draco_three_storey_house/house-transformed.glb", 307_765, (12.1, 12.9, 13.6)),
        ("dream_apartment/dream-apartment.glb", 177_934, (12.4, 11.3, 2.8)),
        ("duplex/duplex.glb", 25_332, (9.3, 26.6, 8.2)),
        ("fzk_haus/fzk_haus.glb", 19_756, (18, 16, 7.3)),
        ("habitat_test_scenes/van-gogh-room.mesh.ply", 11_272, (6.8, 3.5, 3.9)),
        ("parking_garage/parking_garage.dae", 662, (30, 78, 19.5)),
        ("quest_living_room/living_room.ply", 62_102, (6.1, 4.6, 3.9)),
        ("quest_meeting_room/meeting_room.ply", 16_704, (4.3, 5.5, 2.8)),
    ],
)
def test_published_interiors_load_upright_at_their_size(name, num_triangles, size_m):
    mesh = read_mesh(DATA / "interiors" / name, colours=False)
    assert len(mesh.faces) == num_triangles
    assert np.ptp(mesh.vertices, axis=0) == pytest.approx(size_m, abs=0.06)
