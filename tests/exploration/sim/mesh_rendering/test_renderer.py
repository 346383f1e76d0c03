"""Images and scans of meshes, against closed forms and a ray caster that tests every triangle."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import ConvexHull
from scipy.spatial.transform import Rotation

from exploration.runtime.machine import limit_threads
from exploration.sim.mesh_rendering import mipmaps
from exploration.sim.mesh_rendering.drawable import cached_drawable, make_drawable
from exploration.sim.mesh_rendering.ray_casting import cast_rays
from exploration.sim.mesh_rendering.renderer import MeshRenderer
from exploration.sim.meshes.mesh import NO_CLASS, Material, Mesh
from mapper.frames import compose
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar

NEAR_M = 0.01
CAMERA = Camera(32, 32, mount_height_m=1.0)
# Metres to the left, or up, for each metre of depth.
SLOPES = (15.5 - np.arange(32)) / 16
ROW = np.array([0])
WHITE = (1.0, 1.0, 1.0)


def render(mesh, sensor=CAMERA, pose=(0, 0, 0), floor_m=0.0, people=None, **options):
    """Return one robot's images by name, with depth as [image row, image column]."""
    renderer = MeshRenderer(1, sensor, **options)
    renderer.load(0, make_drawable(mesh))
    if people is not None:
        renderer.place_people(0, np.array(people, float))
    columns, images = renderer.render(np.array([pose], float), ROW, np.array([floor_m]))
    return {"depth": columns[0].T, **{name: image[0] for name, image in images.items()}}


def quad(corners, material=None, repeats=1, **fields):
    """Return a mesh with its texture's top left, top right, bottom right and bottom left at these corners."""
    return Mesh(
        vertices=np.float32(corners),
        faces=np.int32([[0, 1, 2], [0, 2, 3]]),
        material_ids=np.zeros(2, np.int32),
        materials=(material or Material(),),
        uvs=repeats * np.float32([[0, 0], [1, 0], [1, 1], [0, 1]]),
        **fields,
    )


def wall(depth_m, material=None, **fields):
    """Return a wall that exactly fills the view of `CAMERA` from the origin."""
    corners = depth_m * np.array([[1, 1, 1], [1, -1, 1], [1, -1, -1], [1, 1, -1]])
    return quad(corners + np.array([0, 0, 1]), material, **fields)


def scattered_triangles(seed, count=500):
    """Return triangles from a centimetre to several metres in size, all around the origin and facing any way."""
    rng = np.random.default_rng(seed)
    sizes_m = np.geomspace(0.01, 1.5, count)[:, None, None]
    return np.float32(rng.uniform(-4, 4, (count, 1, 3)) + sizes_m * rng.normal(size=(count, 3, 3)))


def first_hits(triangles, origin, directions, near=0.0):
    """Return the distance and the triangle of each ray's first hit, by solving for it with every triangle."""
    a, b, c = np.float64(triangles).swapaxes(0, 1)
    to_weights = np.linalg.inv(np.stack([a, b, c], axis=-1) - np.array(origin)[:, None])
    weights = to_weights @ directions.T  # direction = weights · (corners - origin)
    distances = 1 / weights.sum(axis=1)
    distances[(weights < 0).any(axis=1) | (distances < near)] = np.inf
    return distances.min(axis=0), distances.argmin(axis=0)


def pixel_rays(camera, yaw):
    """Return the ray of each pixel, row by row, from the camera's own slopes."""
    ahead, up = camera.row_slopes()
    rays = np.stack(np.broadcast_arrays(ahead[:, None], camera.column_slopes(), up[:, None]), axis=-1)
    return Rotation.from_euler("z", yaw).apply(rays.reshape(-1, 3))


@pytest.mark.parametrize(
    "camera",
    [
        CAMERA,
        Camera(37, 22, hfov_deg=120, pitch_down_deg=35, max_depth_m=3),
        Camera(30, 41, hfov_deg=50, pitch_down_deg=-90, axis_offset=(3.5, -2.0), focal_ratio=1.2),
    ],
)
@pytest.mark.parametrize("seed", range(3))
def test_depth_and_labels_are_those_of_each_rays_first_hit(camera, seed):
    triangles = scattered_triangles(seed)
    class_ids = np.arange(len(triangles), dtype=np.int32) % 4 + NO_CLASS
    mesh = replace(Mesh.from_triangles(triangles), class_ids=class_ids, class_names=("Couch", "lamp", "dining table"))
    seen = render(mesh, camera, (0.5, -1, seed), floor_m=-2.0, image_names=["semantic"], classes=["table", "sofa"])

    depth_m, hit = first_hits(triangles, (0.5, -1, camera.mount_height_m - 2), pixel_rays(camera, seed), NEAR_M)
    is_in_range = depth_m < camera.max_depth_m
    assert is_in_range.mean() > 0.1
    assert np.isclose(seen["depth"].ravel(), np.where(is_in_range, depth_m, 0), atol=1e-3).mean() > 0.995
    assert (seen["semantic"].ravel() == np.array([0, 2, 0, 1])[hit % 4] * is_in_range).mean() > 0.995


def test_the_near_plane_cuts_a_wall_and_shows_what_is_behind_it():
    beside = quad([[-5, 0.004, 5], [5, 0.004, 5], [5, 0.004, -5], [-5, 0.004, -5]])
    mesh = Mesh.from_triangles(np.concatenate([beside.triangles(), wall(2).triangles()]))
    beside_m = 0.004 / SLOPES
    assert 0 < (beside_m > NEAR_M).sum() < 16
    assert np.allclose(render(mesh)["depth"], np.where(beside_m > NEAR_M, beside_m, 2), rtol=1e-3)


def test_no_ray_escapes_through_the_corners_and_edges_of_a_closed_surface():
    camera = Camera(64, 64, mount_height_m=1.0)
    lidar = Lidar(720, mount_height_m=1.0)
    # There is a vertex exactly on the ray of each pixel and each beam.
    beams = np.column_stack([lidar.directions(), np.zeros(lidar.width)])
    rays = np.concatenate([pixel_rays(camera, 0), beams, np.eye(3), -np.eye(3)])
    vertices = 3 * rays / np.linalg.norm(rays, axis=1, keepdims=True)
    sphere = Mesh.from_triangles(vertices[ConvexHull(vertices).simplices] + [20, -30, 1])
    for yaw in (0, 1e-4, 0.7):
        seen = render(sphere, camera, (20, -30, yaw), second_lidar=lidar)
        assert seen["depth"].min() > 1
        assert np.allclose(seen["scan"], 3, atol=0.01)


def test_coincident_and_degenerate_triangles_do_no_harm():
    points = np.full((40, 3, 3), 1.0)
    lines = np.linspace([1, -1, 1], [1, 1, 1], 120).reshape(40, 3, 3)
    edge_on = [[[1, 0, 1], [3, 1, 1], [3, -1, 1]]]
    mesh = Mesh.from_triangles(np.concatenate([points, lines, edge_on, *[wall(4).triangles()] * 100]))
    assert np.allclose(render(mesh, Camera(31, 31, mount_height_m=1.0), image_names=["rgb"])["depth"], 4)


def test_rays_and_beams_end_at_their_first_hit():
    triangles = scattered_triangles(0)
    directions = np.concatenate([np.random.default_rng(0).normal(size=(300, 3)), np.eye(3), -np.eye(3)])
    distances = cast_rays(make_drawable(Mesh.from_triangles(triangles)).tree, (1, 0, 0.5), directions, 2.0)
    assert np.allclose(distances, first_hits(triangles, (1, 0, 0.5), directions)[0].clip(max=2), atol=1e-4)

    lidar = Lidar(90, hfov_deg=270, mount_height_m=0.3, max_depth_m=3)
    angles = 1 + lidar.bearings()
    beams = np.column_stack([np.cos(angles), np.sin(angles), np.zeros(90)])
    expected_m = first_hits(triangles, (1, 0, 0.5), beams)[0].clip(max=3)
    assert 0 < (expected_m == 3).sum() < 90
    assert np.allclose(render(Mesh.from_triangles(triangles), lidar, (1, 0, 1), 0.2)["depth"], expected_m, atol=1e-4)


def test_a_texture_that_has_a_texel_for_each_pixel_is_shown_as_it_is():
    texture = np.random.default_rng(0).integers(256, size=(16, 16, 3), dtype=np.uint8)
    rgb = render(wall(2, Material(WHITE, texture, unlit=True), repeats=2), image_names=["rgb"])["rgb"]
    assert np.abs(rgb - np.tile(np.int64(texture), (2, 2, 1))).max() <= 1


def test_textures_and_vertex_colours_are_right_in_perspective():
    ramp = np.full((256, 4, 3), 255, np.uint8)
    ramp[..., 0] = np.arange(256)[:, None]
    colours = np.uint8([[255, 0, 255], [255, 0, 255], [255, 255, 255], [255, 255, 255]])
    material = Material((1.0, 1.0, 0.4), ramp, unlit=True)
    floor = quad([[0, -9, 0], [0, 9, 0], [8, 9, 0], [8, -9, 0]], material, vertex_colours=colours)
    rgb = render(floor, image_names=["rgb"])["rgb"]
    ahead_m = -1 / SLOPES[20:, None]
    assert np.abs(rgb[20:, :, :2] - 255 * ahead_m[..., None] / 8).max() < 2
    assert (rgb[20:, :, 2] == 102).all()
    assert not rgb[:16].any()


def test_a_pattern_finer_than_the_pixels_blurs_to_its_mean():
    stripes = np.zeros((50, 64, 3), np.uint8)
    stripes[:, ::2] = 200
    rgb = render(wall(2, Material(WHITE, stripes, unlit=True), repeats=3.3), image_names=["rgb"])["rgb"]
    assert (rgb == 100).all()


def test_texture_coordinates_that_are_not_finite_cost_only_the_pattern():
    material = Material(WHITE, np.full((8, 8, 3), 90, np.uint8), unlit=True)
    for value in (np.nan, np.inf, -1e38):
        mesh = replace(wall(2, material), uvs=np.float32([[value, 0], [1, value], [1, 1], [0, 1]]))
        assert (render(mesh, image_names=["rgb"])["rgb"] == 90).all()


def test_the_largest_textures_shrink_to_fit_the_limit(monkeypatch):
    monkeypatch.setattr(mipmaps, "MAX_TEXELS", 2000)
    images = [np.zeros((height, width, 3), np.uint8) for width, height in [(100, 200), (16, 8)]]
    assert mipmaps.make_mipmaps(images).sizes.tolist() == [[32, 32], [16, 8]]


def test_light_depends_on_how_a_surface_is_turned_and_not_on_its_winding():
    def brightness(mesh, yaw=0.0):
        return render(mesh, pose=(0, 0, yaw), image_names=["rgb"])["rgb"][16, 16, 0]

    ahead = wall(2)
    to_the_left = replace(ahead, vertices=ahead.vertices[:, [1, 0, 2]])
    assert brightness(ahead) == brightness(replace(ahead, faces=ahead.faces[:, ::-1]))
    assert 0 < brightness(ahead) < brightness(to_the_left, np.pi / 2) < 0.7 * 255


def test_colour_reaches_further_than_depth_and_labels():
    mesh = wall(30, class_ids=np.zeros(2, np.int32), class_names=("wall",))
    seen = render(mesh, image_names=["rgb", "semantic"], classes=["wall"])
    assert seen["rgb"].all()
    assert not seen["depth"].any()
    assert not seen["semantic"].any()


def test_people_are_cylinders_on_their_own_floor_that_walls_hide():
    lidar = Lidar(3, hfov_deg=90)
    options = {"image_names": ["rgb", "semantic"], "classes": ["wall", "person"], "second_lidar": lidar}
    mesh = wall(4, class_ids=np.zeros(2, np.int32), class_names=("wall",))
    empty = render(mesh, **options)
    seen = render(mesh, people=[(2, 0, 0), (5, 2, 0), (2, -1, 3.5)], **options)

    is_person = seen["semantic"] == 2
    assert np.flatnonzero(is_person.any(axis=0)).tolist() == [14, 15, 16, 17]
    depth_m = seen["depth"][is_person]
    rows, columns = np.nonzero(is_person)
    assert np.allclose(np.hypot(depth_m - 2, depth_m * SLOPES[columns]), 0.2, atol=0.002)
    assert (1 + depth_m * SLOPES[rows]).max() == pytest.approx(1.7, abs=0.1)
    assert ((seen["rgb"] != empty["rgb"]).any(axis=-1) == is_person).all()
    assert (seen["semantic"][~is_person] == 1).all()
    assert np.allclose(seen["scan"].ravel(), [4 / np.cos(np.pi / 6), 1.8, 4 / np.cos(np.pi / 6)], atol=0.002)


def test_a_row_of_a_batch_on_threads_is_rendered_as_it_would_be_alone():
    rng = np.random.default_rng(0)
    meshes = [Mesh.from_triangles(scattered_triangles(row % 2, count=100)) for row in range(9)]
    origins, poses = rng.uniform(-1, 1, (2, 9, 3))
    floors_m = rng.uniform(-2, 0, 9)
    options = {"image_names": ["rgb"], "second_lidar": Lidar(20)}
    renderer = MeshRenderer(9, CAMERA, **options)
    for row, mesh in enumerate(meshes):
        renderer.load(row, make_drawable(mesh), origins[row])
        renderer.place_people(row, np.array([[*compose(poses[row], np.array([1.0, 0, 0]))[:2], floors_m[row]]]))
    limit_threads(2)
    columns, images = renderer.render(poses, np.arange(1, 9), floors_m)

    assert not any(array[0].any() for array in (columns, *images.values()))
    for row in range(1, 9):
        pose = compose(origins[row], poses[row])
        person = [*compose(pose, np.array([1.0, 0, 0]))[:2], floors_m[row]]
        alone = render(meshes[row], CAMERA, pose, floors_m[row], people=[person], **options)
        assert np.allclose(columns[row].T, alone["depth"], atol=1e-4)
        assert np.allclose(images["scan"][row], alone["scan"], atol=1e-4)
        assert np.allclose(images["rgb"][row], alone["rgb"], atol=1)


def test_a_mesh_from_the_cache_looks_the_same(tmp_path):
    source = tmp_path / "wall.glb"
    source.touch()
    texture = np.random.default_rng(0).integers(256, size=(5, 9, 3), dtype=np.uint8)
    mesh = wall(2, Material(WHITE, texture), class_ids=np.int32([0, NO_CLASS]), class_names=("wall",))
    options = {"image_names": ["rgb", "semantic"], "classes": ["wall"]}
    cached_drawable(source, "", lambda: mesh)

    renderer = MeshRenderer(1, CAMERA, **options)
    renderer.load(0, cached_drawable(source, "", pytest.fail))
    columns, images = renderer.render(np.zeros((1, 3)), ROW, np.zeros(1))
    expected = render(mesh, **options)
    assert (expected["depth"] == columns[0].T).all()
    assert all((image[0] == expected[name]).all() for name, image in images.items())
