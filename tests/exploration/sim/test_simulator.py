from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

from exploration.sim.generation.generator import SPLITS, generate
from exploration.sim.generation.map_artefacts import distort_elastically, seen_by_random_scans
from exploration.sim.layout import find_layout
from exploration.sim.motion.driving import move
from exploration.sim.scene import WALL_CM, Thing
from exploration.sim.sensors.rays import plain_depths
from mapper.frames import cell_of, from_frame
from mapper.grid.occupancy import FREE, OCCUPIED
from mapper.kernels import Ragged
from mapper.robot import FORWARD, LEFT, RIGHT, STOP, Robot
from mapper.sensors.camera import Camera
from tests.support.worlds import ONE, build, depth_at, diagonal_wall


def exact_depth(pose, camera, room, boxes, ceiling_m):
    """Rays against boxes in three dimensions, with no grid."""
    focal = camera.width / 2 / np.tan(np.radians(camera.hfov_deg) / 2)
    v, u = np.mgrid[: camera.height, : camera.width] + 0.5
    left, up, cos, sin = (
        (camera.width / 2 - u) / focal,
        (camera.height / 2 - v) / focal,
        np.cos(pose[2]),
        np.sin(pose[2]),
    )
    rays, eye = np.dstack([cos - sin * left, sin + cos * left, up]), np.array([*pose[:2], camera.mount_height_m])

    def entry_and_exit(x0, y0, x1, y1, height):
        low, high = (np.array([x0, y0, 0]) - eye) / rays, (np.array([x1, y1, height]) - eye) / rays
        return np.minimum(low, high).max(axis=2), np.maximum(low, high).min(axis=2)

    depth = entry_and_exit(*room, ceiling_m)[1]
    for entry, leave in (entry_and_exit(*box) for box in boxes):
        depth = np.where((entry > 0) & (entry < leave), np.minimum(depth, entry), depth)
    return np.where(depth < camera.max_depth_m, depth, 0)


@pytest.mark.parametrize("camera", [Camera(), Camera(64, 48, 79, 0.88, 5.0), Camera(30, 90, 120, 1.5)], ids=str)
def test_depth_equals_an_exact_ray_cast(camera):
    boxes = [(4, 2, 5, 3, 0.45), (5, 2, 5.5, 3, 0.9), (6, 4, 6.5, 6, 1.8), (3, 5, 3.5, 5.5, 2.4), (8, 1, 9, 7, 0.1)]
    scene, rng = build(14, 8, blocks=boxes), np.random.default_rng(0)
    for _ in range(12):
        pose = (rng.uniform(0.7, 2.8), rng.uniform(0.7, 7.3), rng.uniform(-1.5, 1.5))
        assert np.allclose(
            depth_at(scene, pose, camera)[0], exact_depth(pose, camera, (0.5, 0.5, 13.5, 7.5), boxes, 2.6), atol=1e-4
        )


def after(scene, pose, action, sliding=True):
    poses, collided = move(
        Ragged(1, scene.height_cm), np.array([pose], float), np.array([action]), ONE, Robot(), None, sliding
    )
    return poses[0], collided[0]


@pytest.mark.parametrize(
    ("pose", "action", "expected", "collides"),
    [
        ((3, 3, np.pi / 2), FORWARD, (3, 3.25, np.pi / 2), False),
        ((3, 3, 0), LEFT, (3, 3, np.radians(10)), False),
        ((3, 3, 0), RIGHT, (3, 3, np.radians(-10)), False),
        ((3, 3, 0), STOP, (3, 3, 0), False),
        ((5.3, 3, 0), FORWARD, (5.4, 3, 0), True),
        ((5.39, 3, np.pi / 6), FORWARD, (5.4, 3.125, np.pi / 6), True),
        ((5.35, 5.35, np.pi / 4), FORWARD, (5.4, 5.4, np.pi / 4), True),
    ],
)
def test_the_robot_drives_turns_stops_at_walls_and_slides_along_them(pose, action, expected, collides):
    result, collided = after(build(6, 6), pose, action)
    assert np.allclose(result, expected, atol=1e-3)
    assert collided == collides


def test_without_sliding_the_robot_stops_where_it_meets_the_wall():
    result, collided = after(build(6, 6), (5.3, 3, np.pi / 4), FORWARD, sliding=False)
    assert np.allclose(result[:2], (5.4, 3.1), atol=0.02)
    assert collided


def test_a_robot_that_drives_at_random_never_overlaps_anything():
    scene, rng = generate("val", 0), np.random.default_rng(0)
    pose, (y, x), collisions = find_layout(scene, 0.1).random_pose(rng), np.nonzero(scene.height_cm), 0
    for _ in range(1500):
        start = np.array([*pose[:2], pose[2] + rng.normal(0, 0.4)])
        pose, collided = after(scene, start, FORWARD)
        collisions += collided
        gaps = np.hypot(*(np.maximum(np.abs((cells + 0.5) * 0.05 - at) - 0.025, 0) for cells, at in zip((x, y), pose)))
        assert gaps.min() >= 0.1
        assert np.hypot(*(pose - start)[:2]) <= 0.2501
    assert collisions > 200


def test_neither_robot_nor_ray_passes_a_wall_one_cell_thick_at_45_degrees():
    scene, camera = diagonal_wall(), Camera(129, 9)  # the middle ray runs exactly through the cells' corners
    for pose in [(3.5, 2.5, 3 * np.pi / 4), (3.525, 2.525, 3 * np.pi / 4), (3.51, 2.5, 2.4)]:
        assert 0.5 < depth_at(scene, pose, camera)[0, 4].min() <= depth_at(scene, pose, camera)[0, 4].max() < 0.8
        for _ in range(20):
            pose = after(scene, pose, FORWARD)[0]
            assert pose[0] - pose[1] > 0.14


@pytest.mark.parametrize(("door_m", "area_m2"), [(0.3, 12 + 20 + 0.06), (0.15, 20)])
def test_the_explorable_region_is_the_largest_that_the_disc_can_reach(door_m, area_m2):
    layout = find_layout(build(10, 5, [(0.5, 0.5, 3.5, 4.5), (3.7, 0.5, 8.7, 4.5), (3.5, 2, 3.7, 2 + door_m)]), 0.1)
    assert layout.explorable_m2 == pytest.approx(area_m2, abs=0.02)
    assert layout.map.cells[50, 172:179].tolist() == [FREE] * 2 + [OCCUPIED] * 3 + [0] * 2
    lowest_x = min(layout.random_pose(np.random.default_rng(seed))[0] for seed in range(100))
    assert (lowest_x > 3.7) == (door_m < 0.2)


def test_generated_buildings_are_connected_varied_and_of_the_stated_size():
    scenes = [generate("train", number) for number in range(60)]
    areas = [(scene.height_cm == 0).sum() * 0.05**2 for scene in scenes]
    for scene, area in zip(scenes, areas):
        assert ndimage.label(scene.height_cm == 0, np.ones((3, 3)))[1] == 1
        assert find_layout(scene, 0.1).explorable_m2 == pytest.approx(area)
        assert ((scene.things == Thing.FLOOR) == (scene.height_cm == 0)).all()
        assert ((scene.things == Thing.WALL) == (scene.height_cm == WALL_CM)).all()
    assert 30 <= min(areas) < 60
    assert 1200 < max(areas) <= 2000
    assert set(np.concatenate([np.unique(scene.things) for scene in scenes])) == {
        thing for thing in Thing if thing < Thing.CEILING
    }


def test_varied_buildings_are_connected_and_labelled_too():
    for scene in (generate("train_varied", number) for number in range(24)):
        assert find_layout(scene, 0.1).explorable_cells == (scene.height_cm == 0).sum()
        assert ((scene.things == Thing.FLOOR) == (scene.height_cm == 0)).all()
        assert ((scene.things == Thing.WALL) == (scene.height_cm == WALL_CM)).all()


@pytest.mark.parametrize("seed", range(4))
def test_a_wavering_wall_stays_in_its_place_and_takes_its_labels_along(seed):
    wall = np.zeros((400, 200), np.uint8)
    wall[:, 100:] = 1
    moved, labels = distort_elastically(np.random.default_rng(seed), [wall, 7 * wall])
    edges = moved.argmax(axis=1)
    assert (labels == 7 * moved).all()
    assert 0 < np.abs(edges - 100).max() <= 5
    assert edges.mean() == pytest.approx(100, abs=0.5)


def test_a_survey_from_one_place_leaves_the_shadow_of_a_block():
    layout = find_layout(build(4.5, 4, blocks=[(2, 1.5, 2.5, 2.5, 0.3)]), 0.1)
    seen = seen_by_random_scans(
        np.random.default_rng(0), replace(layout, standable=np.array([40 * layout.fits.shape[1] + 20]))
    )
    y, x = (np.indices(seen.shape) - np.array([40, 20])[:, None, None]) * 0.05
    assert not seen[(x > 1.6) & (np.abs(y) < 0.42 * x)].any()
    assert seen[layout.fits & ((x < 0.9) | (np.abs(y) > 0.6 * x))].all()


@pytest.mark.parametrize("rays", [1, 2, 37, 128, 400])
def test_a_rays_head_start_crosses_plain_cells_alone_and_ends_near_the_first_other(rays):
    rng, slopes = np.random.default_rng(rays), np.linspace(1, -1, rays)
    grid = np.pad((rng.random((200, 200)) < 0.004).astype(np.uint8), 1, constant_values=1)
    poses = np.column_stack([rng.uniform(3, 7, (12, 2)), rng.uniform(-np.pi, np.pi, 12)])
    grid[tuple(cell_of(poses, 0.05).T[::-1])] = 0
    depths = plain_depths(Ragged(12, grid), 0, poses, np.arange(12), slopes, np.full(rays, 90.0))
    along = np.arange(0, 90, 0.02)
    for pose, found in zip(poses, depths):
        points = from_frame(pose, 0.05 * along[:, None, None] * np.column_stack([np.ones(rays), slopes]))
        hit = grid[tuple(cell_of(points, 0.05).clip(0, 201).transpose(2, 0, 1)[::-1])]
        first = np.where(hit.any(axis=0), along[hit.argmax(axis=0)], 90)
        assert (found <= first).all()
        assert np.mean(found > first - 3) > 0.95


def test_a_seed_gives_one_building_and_no_two_splits_share_one():
    assert (generate("val", 3).height_cm == generate("val", 3).height_cm).all()
    assert len({generate(split, number).height_cm.tobytes() for split in SPLITS for number in range(4)}) == 28
