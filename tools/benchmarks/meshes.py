"""Measure the mesh renderer on one core: its depth and its speed against Embree's, and the loading of a large scene.

Times are CPU times. Embree gets all the rays of a frame in one call, and the time to make them is not counted. Ours is
all of `MeshRenderer.render`.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import tempfile
import time
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path
from typing import Any, Callable

import numpy as np
import psutil
import trimesh
from embreex.mesh_construction import TriangleMesh
from embreex.rtcore_scene import EmbreeScene
from PIL import Image
from scipy.spatial.transform import Rotation
from speed import evaluation_workload, measure, peak_memory_gb
from tabulate import tabulate

from exploration.envs.datasets.scenes import SceneSource, find_scenes
from exploration.runtime.machine import limit_threads
from exploration.sim.mesh_rendering.drawable import DrawableMesh
from exploration.sim.mesh_rendering.renderer import MeshRenderer
from exploration.sim.mesh_rendering.view import NEAR_M
from exploration.sim.meshes.mesh import Mesh
from exploration.sim.scene import CELL_M
from mapper.errors import InputError
from mapper.frames import from_frame
from mapper.robot import Robot
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar

TOLERANCE_M = 0.01
CAMERA = Camera()
REPEATS = 3
#: The large scene has this many rooms along x and along y, each of this side.
ROOMS_A_SIDE = 4
ROOM_M = 6.0
#: The large scene is loaded this often, to show whether memory grows.
RELOADS = 50

ONLY_ROW = np.array([0])


class Embree:
    """The reference: a mesh in Embree, which casts a ray for each pixel from the near plane on."""

    def __init__(self, mesh: Mesh) -> None:
        self._scene = EmbreeScene()
        TriangleMesh(self._scene, mesh.vertices, mesh.faces)
        self._origin_m = mesh.origin_m
        self.seconds = 0.0

    def depth(self, camera: Camera, stance: np.ndarray) -> np.ndarray:
        """Return the depth [image column, image row] from (x, y, z, yaw), and add Embree's time to `seconds`."""
        ahead, up = camera.row_slopes()
        rays = np.stack(np.broadcast_arrays(ahead, camera.column_slopes()[:, None], up), axis=-1).reshape(-1, 3)
        rays = Rotation.from_euler("z", stance[3]).apply(rays)
        eye_m = stance[:3] - self._origin_m + np.array([0, 0, camera.mount_height_m])
        origins = (eye_m + NEAR_M * rays).astype(np.float32)
        directions = rays.astype(np.float32)
        reach_m = np.float32(camera.max_depth_m - NEAR_M)
        limits_m = np.full(len(rays), reach_m)
        start = time.process_time()
        distances_m = self._scene.run(origins, directions, dists=limits_m, query="DISTANCE")
        self.seconds += time.process_time() - start
        return np.where(distances_m < reach_m, distances_m + NEAR_M, 0).reshape(camera.width, camera.height)


def standing(source: SceneSource, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return random places where the robot can stand, with random headings, [count, (x, y, z, yaw)]."""
    layout = source.load(Robot().radius_m)
    points = layout.centres_of(rng.choice(layout.standable, count)) + rng.uniform(-0.5, 0.5, (count, 2)) * CELL_M
    places = from_frame(layout.scene.origin, points)
    floors_m = [layout.height_at(point) for point in points]
    return np.column_stack([places, floors_m, rng.uniform(-np.pi, np.pi, count)])


def touching(mesh: Mesh, count: int, rng: np.random.Generator) -> np.ndarray:
    """Return stances like `standing`, whose cameras are so near to a surface that the near plane cuts it."""
    surface = trimesh.Trimesh(mesh.vertices + mesh.origin_m, mesh.faces, process=False)
    points, faces = trimesh.sample.sample_surface(surface, count, seed=int(rng.integers(2**31)))
    eyes = points + surface.face_normals[faces] * rng.uniform(NEAR_M / 2, NEAR_M, (count, 1))
    return np.column_stack([eyes - np.array([0, 0, CAMERA.mount_height_m]), rng.uniform(-np.pi, np.pi, count)])


def viewer(drawable: DrawableMesh, sensor: Camera | Lidar, *images: str) -> Callable[[np.ndarray], np.ndarray]:
    """Return a function from a stance to our depth image."""
    renderer = MeshRenderer(1, sensor, images)
    renderer.load(0, drawable)
    return lambda stance: renderer.render(stance[None, [0, 1, 3]], ONLY_ROW, stance[2:3]).columns[0]


def milliseconds(view: Callable[[np.ndarray], np.ndarray], stances: np.ndarray) -> float:
    """Return the mean time of a view, after one that is not timed."""
    view(stances[0])
    start = time.process_time()
    for stance in stances:
        view(stance)
    return 1000 * (time.process_time() - start) / len(stances)


def agreement(drawable: DrawableMesh, embree: Embree, stances: np.ndarray, pitches_deg: Sequence[float]) -> float:
    """Return the percentage of pixels whose depth is within `TOLERANCE_M` of Embree's."""
    shares = []
    for stance, pitch_deg in zip(stances, pitches_deg):
        camera = replace(CAMERA, pitch_down_deg=pitch_deg)
        shares.append(np.mean(abs(viewer(drawable, camera)(stance) - embree.depth(camera, stance)) <= TOLERANCE_M))
    return 100 * float(np.mean(shares))


def compare(source: SceneSource, views: int) -> dict[str, Any]:
    """Return a model's row of the table."""
    rng = np.random.default_rng(0)
    building = source.building()
    assert building is not None
    mesh = building.mesh(colours=False)
    drawable = source.drawable()
    embree = Embree(mesh)
    stances = standing(source, views, rng)
    pitches_deg = rng.uniform(-60, 60, views).tolist()
    row = {
        "model": Path(source.path).name,
        "triangles": len(mesh.faces),
        "pixels with depth, %": 100 * np.mean([embree.depth(CAMERA, stance) > 0 for stance in stances]),
        "agree, %": agreement(drawable, embree, stances, [0.0] * views),
        "tilted, %": agreement(drawable, embree, stances, pitches_deg),
        "clipped, %": agreement(drawable, embree, touching(mesh, views, rng), pitches_deg),
    }

    ours_ms, embree_ms = [], []
    for _ in range(REPEATS):
        ours_ms.append(milliseconds(viewer(drawable, CAMERA), stances))
        embree.seconds = 0
        for stance in stances:
            embree.depth(CAMERA, stance)
        embree_ms.append(1000 * embree.seconds / views)
    return {
        **row,
        "Embree, ms": np.median(embree_ms),
        "depth, ms": np.median(ours_ms),
        "ratio": np.median(embree_ms) / np.median(ours_ms),
        "with RGB, ms": milliseconds(viewer(drawable, CAMERA, "rgb"), stances),
        "lidar, ms": milliseconds(viewer(drawable, Lidar()), stances),
    }


def write_large_scene(path: Path, triangles: int) -> None:
    """Write a GLB file like a scan: rooms with doorways, of about this many rough, textured triangles of one size."""
    side_m = ROOMS_A_SIDE * ROOM_M
    height_m, door_m = 2.8, 1.0
    # Each sheet is a corner and two sides.
    sheets: list[Any] = [((0, 0, z), (side_m, 0, 0), (0, side_m, 0)) for z in (0, height_m)]
    for line, room in np.ndindex(ROOMS_A_SIDE + 1, ROOMS_A_SIDE):
        length_m = ROOM_M if line in (0, ROOMS_A_SIDE) else ROOM_M - door_m
        start_m = (room + 1) * ROOM_M - length_m if room % 2 else room * ROOM_M
        sheets.append(((line * ROOM_M, start_m, 0), (0, length_m, 0), (0, 0, height_m)))
        sheets.append(((start_m, line * ROOM_M, 0), (length_m, 0, 0), (0, 0, height_m)))
    corners, firsts, seconds = np.array(sheets).swapaxes(0, 1)
    edge_m = np.sqrt(2 * np.linalg.norm(np.cross(firsts, seconds), axis=1).sum() / triangles)

    rng = np.random.default_rng(0)
    scene = trimesh.Scene()
    for corner, first, second in zip(corners, firsts, seconds):
        counts = [int(np.ceil(np.linalg.norm(side) / edge_m)) + 1 for side in (first, second)]
        uvs = np.indices(counts).reshape(2, -1).T / (np.array(counts) - 1)
        vertices = corner + uvs @ np.array([first, second]) + rng.normal(0, 0.002, (len(uvs), 3))
        grid = np.arange(len(uvs)).reshape(counts)
        quads = np.stack([grid[:-1, :-1], grid[1:, :-1], grid[1:, 1:], grid[:-1, 1:]], axis=-1).reshape(-1, 4)
        texture = Image.fromarray(rng.integers(256, size=(32, 32, 3), dtype=np.uint8)).resize((1024, 1024), 0)
        visual = trimesh.visual.TextureVisuals(uvs, trimesh.visual.material.PBRMaterial(baseColorTexture=texture))
        faces = quads[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
        scene.add_geometry(trimesh.Trimesh(vertices, faces, visual=visual, process=False))
    scene.export(path)


def load_scene(path: Path, reloads: int = 0) -> dict[str, float]:
    """Load a scene for an RGB-D robot, up to its first frame, and return what that cost this process."""
    limit_threads(1)
    start = time.process_time()
    (source,) = find_scenes([str(path)])
    stances = standing(source, 30, np.random.default_rng(0))
    viewer(source.drawable(), CAMERA, "rgb")(stances[0])
    figures = {"seconds": time.process_time() - start, "peak GB": peak_memory_gb()}
    figures["depth, ms"] = milliseconds(viewer(source.drawable(), CAMERA), stances)

    if reloads:
        bytes_before = psutil.Process().memory_info().rss
        for _ in range(reloads):
            viewer(source.drawable(), CAMERA, "rgb")(stances[0])
        figures[f"MB more after {reloads} loads"] = (psutil.Process().memory_info().rss - bytes_before) / 1e6
    return figures


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the result of a call that is made in a process of its own, whose peak of memory is thus its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def print_loading(triangles: int) -> None:
    """Print the cost of loading a large scene, with an empty cache and then with a full one."""
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        small, large = Path(folder, "small.glb"), Path(folder, "large.glb")
        write_large_scene(small, 1000)
        in_new_process(load_scene, small)  # This compiles the kernels.
        in_new_process(write_large_scene, large, triangles)
        title = f"{triangles:,} triangles"
        rows = [
            {title: "from the file", **in_new_process(load_scene, large)},
            {title: "from the cache", **in_new_process(load_scene, large, RELOADS)},
        ]
    print(tabulate(rows, "keys", "github", floatfmt=".2f"), end="\n\n")


def print_comparison(models: list[str], views: int) -> None:
    """Print a row for each mesh among some files and folders."""
    rows = []
    for source in find_scenes(models):
        try:
            if source.is_mesh:
                rows.append(compare(source, views))
        except InputError as error:
            print(f"Left out: {error}")
    print(tabulate(rows, "keys", "github", floatfmt=".2f", intfmt=","), end="\n\n")


def print_exploring(scene: str, episodes: int) -> None:
    """Print the speed of `frontier` in one scene."""
    overrides: list[object] = ["THREADS", 1, "DEVICE", "cpu", "ENV.SCENES", scene, "EVAL.EPISODES", episodes]
    measure(evaluation_workload("frontier", [*overrides, "EVAL.EPISODE_STEPS", 20]))  # This compiles the kernels.
    figures = measure(evaluation_workload("frontier", overrides))
    print(tabulate(figures.items(), ["frontier", Path(scene).name], "github", floatfmt=".1f"), end="\n\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", help="meshes, or folders of them, to compare with Embree in")
    parser.add_argument("--views", type=int, default=40, help="the number of views of each kind in each model")
    parser.add_argument("--explore", metavar="MESH", help="also measure the steps per warp of `frontier` in this mesh")
    parser.add_argument("--episodes", type=int, default=16, help="the number of episodes of `frontier`")
    parser.add_argument("--triangles", type=int, default=2_000_000, help="the size of the large scene, or 0 for none")
    arguments = parser.parse_args()
    limit_threads(1)
    if arguments.triangles:  # first, since a new process inherits this one's peak of memory
        print_loading(arguments.triangles)
    if arguments.models:
        print_comparison(arguments.models, arguments.views)
    if arguments.explore:
        print_exploring(arguments.explore, arguments.episodes)
