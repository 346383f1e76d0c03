"""Measure how long the surface and the floors of some meshes take to find, and print what was found.

    python tools/benchmarks/surfaces.py house.glb garage.dae

The first row is a rough room of 2 million triangles. The times include reading the file, but not compiling. Each mesh
is loaded in a fresh process with an empty cache, and the memory is that process's peak, libraries included.
"""

from __future__ import annotations

import argparse
import multiprocessing
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

from mesh_reading import write_room
from tabulate import tabulate

from exploration.sim.generation.storeys import generate_storeys
from exploration.sim.meshes.building import Building, MeshOptions
from mapper.robot import Robot

RADIUS_M = Robot().radius_m


def measure(path: Path, stairs: bool) -> list[object]:
    """Load a mesh twice, and return its row of the table."""
    options = MeshOptions(stairs=stairs)
    Building(Path("warm-up"), options, mesh=generate_storeys("val_storeys", 0)).layout(RADIUS_M)
    times_s = []
    with tempfile.TemporaryDirectory() as cache:
        os.environ["XDG_CACHE_HOME"] = cache
        for _ in range(2):
            start_s = time.process_time()
            building = Building(path, options)
            layout = building.layout(RADIUS_M)
            times_s.append(time.process_time() - start_s)
        floors = building.floors(RADIUS_M)
    areas = ", ".join(f"{floor.explorable_m2:.0f}" for floor in floors)
    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e6
    return [path.name, areas, layout.total_explorable_m2, *times_s, peak_mb]


def main() -> None:
    """Print a row for each mesh."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("meshes", nargs="*", type=Path)
    parser.add_argument("--triangles", type=int, default=2_000_000)
    parser.add_argument("--stairs", action="store_true", help="as with ROBOT.STAIRS true")
    args = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        room = Path(folder, "room.glb")
        with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
            pool.apply(write_room, (room, args.triangles))
            rows = [pool.apply(measure, (path, args.stairs)) for path in [room, *args.meshes]]
    headers = ["mesh", "floors, m²", "within reach, m²", "CPU s", "from the cache", "peak memory, MB"]
    print(
        tabulate(rows, headers, tablefmt="github", floatfmt=("", "", ".0f", ".1f", ".2f", ".0f"), disable_numparse=[1])
    )


if __name__ == "__main__":
    main()
