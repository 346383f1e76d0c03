"""Measure the CPU time and the memory that reading a large mesh takes, in each format.

    python tools/benchmarks/mesh_reading.py

The mesh is a room whose floor and ceiling are fine, rough grids, as a scan's are. Each file is read in a fresh process,
with its axis and its unit left to be worked out. The memory is that process's peak, libraries included.
"""

from __future__ import annotations

import argparse
import multiprocessing
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from tabulate import tabulate

from exploration.sim.meshes.files import read_mesh

FORMATS = ("glb", "ply", "stl", "obj", "dae")
ROOM_M = (20.0, 15.0, 2.7)
ROUGHNESS_M = 0.001


def write_room(path: Path, num_triangles: int) -> None:
    """Write the room. The formats that can hold texture coordinates get those too."""
    import trimesh

    cells = round(np.sqrt(num_triangles / 4))
    uvs = np.stack(np.meshgrid(*[np.linspace(0, 1, cells + 1)] * 2), axis=-1).reshape(-1, 2)
    corners = np.arange(len(uvs)).reshape(cells + 1, -1)[:-1, :-1].reshape(-1, 1)
    below, across = cells + 1, cells + 2
    faces = np.concatenate([corners + np.array([0, 1, across]), corners + np.array([0, across, below])])
    floor = np.column_stack([uvs * ROOM_M[:2], np.random.default_rng(0).normal(0, ROUGHNESS_M, len(uvs))])
    ceiling = floor + np.array([0, 0, ROOM_M[2]])
    visual = trimesh.visual.TextureVisuals(uv=np.tile(uvs, (2, 1))) if path.suffix in (".glb", ".obj") else None
    all_faces = np.concatenate([faces, faces + len(floor)])
    trimesh.Trimesh(np.concatenate([floor, ceiling]), all_faces, visual=visual, process=False).export(path)


def measure(path: Path) -> tuple[int, float, float]:
    """Read a file, and return its number of triangles, the CPU seconds and this process's peak memory in MB."""
    start_s = time.process_time()
    mesh = read_mesh(path)
    cpu_s = time.process_time() - start_s
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return len(mesh.faces), cpu_s, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6


def main() -> None:
    """Print a row for each format."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--triangles", type=int, default=2_000_000)
    parser.add_argument("--formats", nargs="+", choices=FORMATS, default=FORMATS)
    args = parser.parse_args()

    rows = []
    for suffix in args.formats:
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, f"room.{suffix}")
            with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
                pool.apply(write_room, (path, args.triangles))
                rows.append([suffix, path.stat().st_size / 1e6, *pool.apply(measure, (path,))])
    headers = ["format", "file, MB", "triangles", "CPU s", "peak memory, MB"]
    print(tabulate(rows, headers, tablefmt="github", floatfmt=("", ".0f", "", ".1f", ".0f"), intfmt=","))


if __name__ == "__main__":
    main()
