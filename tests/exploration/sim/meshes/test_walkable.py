"""Where in a mesh a robot can drive, and which of those places are floors."""

from pathlib import Path

import numpy as np
import pytest
import trimesh

from exploration.sim.generation.storeys import generate_storeys
from exploration.sim.meshes.building import Building, MeshOptions
from exploration.sim.meshes.mesh import Mesh
from exploration.sim.motion.layered import MeshSurface
from exploration.sim.motion.surface_geodesic import SurfaceField
from exploration.sim.scene import Thing
from mapper.errors import InputError
from mapper.robot import FORWARD, LEFT, Robot
from tests.support.meshes import box, flight, hall_with_mezzanine, ramp, storey
from tests.support.scene_facts import scene_facts
from tests.support.worlds import DATA, needs_data


def building_of(parts, outdoors=False, **options):
    mesh = Mesh.from_triangles(np.concatenate([part.triangles for part in parts]))
    return Building(Path("test"), MeshOptions(**options), outdoors, mesh)


def floors_of(building):
    return np.array([(floor.level_m, floor.explorable_m2) for floor in building.floors(0.1)])


def highest_m(layout):
    return layout.region.surface.heights_m[layout.region.fits].max()


def in_grid(layout, *point):
    return layout.scene.in_grid_frame(np.array(point, float))


@pytest.mark.parametrize(
    ("way_up", "is_passable"),
    [
        (flight(10, 0.25), True),
        (flight(14, 0.4), True),
        (flight(7, 0.3), False),  # risers of 0.29 m
        (flight(10, 0.05), False),  # a ladder
        ([ramp(4.5, 0, 7, 1, 2)], True),  # 39 degrees
        ([ramp(5.7, 0, 7, 1, 2)], False),  # 57 degrees
    ],
)
def test_stairs_and_steep_ramps_are_only_for_a_robot_that_takes_stairs(way_up, is_passable):
    parts = hall_with_mezzanine(*way_up)
    assert (highest_m(building_of(parts, stairs=True, floor=1).layout(0.1)) == 2) == is_passable
    assert highest_m(building_of(parts, floor=1).layout(0.1)) < 0.05


@pytest.mark.parametrize("yaw_deg", [20, 45])
def test_rough_stairs_at_an_angle_to_the_grid_are_still_stairs(yaw_deg):
    model = trimesh.util.concatenate(hall_with_mezzanine(*flight(12, 0.28)))
    scan = trimesh.Trimesh(*trimesh.remesh.subdivide_to_size(model.vertices, model.faces, 0.7))
    scan.vertices += np.random.default_rng(0).normal(0, 0.005, scan.vertices.shape)
    scan.apply_transform(trimesh.transformations.euler_matrix(0, 0, np.radians(yaw_deg)))
    assert highest_m(building_of([scan], stairs=True).layout(0.1)) > 1.9
    assert highest_m(building_of([scan]).layout(0.1)) < 0.05


@pytest.mark.parametrize(("has_ramp", "expected"), [(False, [(0, 24), (0.4, 16)]), (True, [(0, 40)])])
def test_split_levels_are_two_floors_unless_a_gentle_ramp_joins_them(has_ramp, expected):
    shell = hall_with_mezzanine()[:-1]
    building = building_of([*shell, box(6, 0, 0, 10, 4, 0.4), *[ramp(3, 0, 6, 1.5, 0.4)] * has_ramp])
    assert floors_of(building)[:, 1] == pytest.approx(np.array(expected)[:, 1], abs=0.5)
    assert floors_of(building)[1:, 0] == pytest.approx(np.array(expected)[1:, 0])


def test_a_sloping_floor_is_one_floor():
    tilt = trimesh.transformations.euler_matrix(0, np.radians(4), 0)
    ((_, area_m2),) = floors_of(building_of([part.apply_transform(tilt) for part in hall_with_mezzanine()[:-1]]))
    assert area_m2 == pytest.approx(40, rel=0.03)


def test_the_roof_a_large_table_and_the_garden_are_not_places_to_explore():
    _, *all_but_one_wall = storey(0, 8)
    wall_with_door = [box(-0.2, -0.2, 0, 3, 0, 2.7), box(4, -0.2, 0, 8.2, 0, 2.7)]
    parts = [*all_but_one_wall, *wall_with_door, box(5, 1, 0.7, 7, 4, 0.75), box(-3, -6, -0.3, 11, 0, 0)]
    indoors = building_of(parts).layout(0.1)
    assert floors_of(building_of(parts)) == pytest.approx(np.array([(0, 40 - 1 - 6)]), abs=0.3)
    assert indoors.centres_of(indoors.standable)[:, 1].min() + indoors.scene.origin[1] > -0.3
    assert indoors.region.nearest_patch(in_grid(indoors, 3.5, -4, 0)) >= 0  # but nothing keeps the robot in
    assert building_of(parts, outdoors=True).layout(0.1).explorable_m2 == pytest.approx(33 + 14 * 6 - 1.5, abs=0.5)


def test_the_distance_between_floors_is_the_length_of_the_way_up_the_stairs():
    layout = building_of(hall_with_mezzanine(*flight(10, 0.25)), stairs=True).layout(0.1)
    field = SurfaceField(layout.region, in_grid(layout, 9, 0.5, 2))
    assert field.at(in_grid(layout, 1, 0.5, 0)) == pytest.approx(8 - 2.5 + np.hypot(2.5, 2), rel=0.01)
    assert field.at(in_grid(layout, 7.5, 3.5, 2)) == pytest.approx(np.hypot(1.5, 3), rel=0.01)
    assert field.at(in_grid(layout, 6.5, 3, 0)) > 7  # at the foot of the mezzanine, 3.5 m away as seen from above
    assert field.at(in_grid(layout, 9, 0.5, 0)) == np.inf


@pytest.mark.parametrize("sliding", [True, False])
@pytest.mark.parametrize("stairs", [True, False])
def test_a_robot_that_drives_at_random_never_goes_over_the_edge(stairs, sliding):
    layout = building_of(hall_with_mezzanine(*flight(10, 0.25)), stairs=stairs, floor=2).layout(0.1)
    surface = layout.region.surface
    rng = np.random.default_rng(0)
    rows = np.arange(8)
    driver = MeshSurface(len(rows), Robot(turn_rad=1.0), sliding)
    points = np.array([in_grid(layout, 7.3, 0.3 + 0.45 * row, 2) for row in rows])
    for row in rows:
        driver.load(row, surface)
    poses, heights_m = np.column_stack([points[:, :2], np.full(len(rows), np.pi)]), points[:, 2]
    lowest_m = 2
    for step in range(80):
        actions = rng.choice([FORWARD, LEFT], len(rows), p=[0.7, 0.3] if step > 12 else [1, 0])
        slips = rng.normal(0, 0.02, (len(rows), 3))
        poses, new_heights_m, _ = driver.move(poses, heights_m, actions, rows, slips, np.zeros((len(rows), 0, 2)))
        assert np.abs(new_heights_m - heights_m).max() < 0.401
        heights_m = new_heights_m
        x, y = (poses[:, :2] + layout.scene.origin[:2]).T
        on_stairs_m = np.clip(2 - 0.2 * np.ceil((7 - x) / 0.25), 0, 2) * (y < 1)
        assert heights_m == pytest.approx(np.where(x > 7, 2, on_stairs_m), abs=1e-5)
        lowest_m = min(lowest_m, heights_m.min())
    assert lowest_m == (0 if stairs else 2)


@pytest.mark.parametrize("number", [0, 1, 2, 7])
def test_a_generated_house_has_furnished_storeys_that_its_stairs_join(number):
    mesh = generate_storeys("val_storeys", number)
    floors = Building(Path("test"), MeshOptions(stairs=True), mesh=mesh).layout(0.18).floors
    assert len(floors) == (3 if number == 7 else 2)
    assert all(floor.explorable_m2 > 30 and floor.scene.things.max() > Thing.WALL for floor in floors)


@needs_data
@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("cases/files/hall_tilted_2_degrees.glb", [240]),
        ("cases/files/split_level.glb", [48, 32]),
        ("cases/files/two_storeys.glb", [80, 140]),
    ],
)
def test_halls_of_known_size_have_their_floors(capsys, file, expected):
    facts = scene_facts(capsys, DATA.parent / file)
    assert (facts["up"], facts["unit_m"]) == ("z", 1)
    assert [floor["explorable_m2"] for floor in facts["floors"]] == pytest.approx(expected, rel=0.02)


@needs_data
@pytest.mark.parametrize(("name", "upper_m"), [("duplex", 3.1), ("fzk_haus", 2.7)])
def test_the_stairs_of_real_houses_are_passable(name, upper_m):
    layout = Building(DATA / f"interiors/{name}/{name}.glb", MeshOptions(stairs=True)).layout(0.1)
    assert [floor.scene.floor_m for floor in layout.floors] == pytest.approx([0, upper_m], abs=0.03)


def test_a_mesh_with_too_much_surface_is_refused(monkeypatch):
    monkeypatch.setattr("exploration.sim.meshes.spans._MAX_SPANS", 10_000)
    with pytest.raises(InputError, match=r"test: its floors, ceilings and roofs cover more than"):
        building_of(storey(0, 6)).layout(0.1)
