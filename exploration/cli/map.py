"""Make a ROS map from recorded depth images and camera poses."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path

_AXES = {"x": (1.0, 0.0, 0.0), "y": (0.0, 1.0, 0.0), "z": (0.0, 0.0, 1.0)}
_UPS = {**_AXES, **{f"-{name}": tuple(-value for value in axis) for name, axis in _AXES.items()}}


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, metavar="RECORDING", help="a folder of depth images and poses")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="where map.yaml and map.png go")
    parser.add_argument("--intrinsics", nargs=4, type=float, metavar=("FX", "FY", "CX", "CY"), help="in pixels")
    parser.add_argument("--depth-units", type=float, metavar="N", help="of the depth images, per metre")
    parser.add_argument(
        "--camera-axes",
        choices=("opencv", "opengl", "ros-body", "unity"),
        default="opencv",
        help="how the poses name the camera's axes (opencv: x right, y down, z forward)",
    )
    parser.add_argument(
        "--quaternion-order", choices=("xyzw", "wxyz"), help="of a row's quaternion (as its heading says, or xyzw)"
    )
    parser.add_argument(
        "--pose-direction",
        choices=("camera-to-world", "world-to-camera"),
        default="camera-to-world",
        help="which way the poses go (camera-to-world)",
    )
    parser.add_argument("--trust-poses", action="store_true", help="do not check that the frames agree with each other")
    parser.add_argument("--up", choices=_UPS, help="the poses' vertical axis; write --up=-y for a negative one")
    parser.add_argument("--floor", type=float, metavar="M", help="the floor's level along --up")
    parser.add_argument("--resolution", type=float, default=0.05, metavar="M", help="metres a cell (0.05)")
    parser.add_argument("--max-depth", type=float, default=6.0, metavar="M", help="further readings are ignored (6)")
    parser.add_argument("--overwrite", action="store_true", help="replace a map that is in DIR")


def run(arguments: Namespace) -> None:
    from exploration.progress import Progress
    from exploration.viz.maps import save_map_picture
    from mapper.errors import InputError
    from mapper.occupancy import FREE
    from mapper.recordings.builder import map_recording
    from mapper.recordings.frames import Intrinsics
    from mapper.writing import write_atomically

    out, source, note = arguments.out, str(arguments.recording.resolve()), arguments.out / "floor.json"
    ours = note.is_file() and json.dumps(source) in note.read_text(encoding="utf-8", errors="replace")
    if not (ours or arguments.overwrite) and any((out / f"map.{kind}").exists() for kind in ("yaml", "pgm", "png")):
        raise InputError(f"{out} holds another map. Choose another --out, or add --overwrite.")
    bars: list[Progress] = []

    def on_frame(done: int, total: int) -> None:
        if not bars:
            bars.append(Progress("mapping", total, "frame"))
        bars[0].reach(done)
        if done == total:
            bars[0].close()

    result = map_recording(
        arguments.recording,
        intrinsics=Intrinsics(*arguments.intrinsics) if arguments.intrinsics else None,
        units_per_m=arguments.depth_units,
        up=_UPS.get(arguments.up),
        floor_m=arguments.floor,
        cell_m=arguments.resolution,
        max_depth_m=arguments.max_depth,
        on_frame=on_frame,
        camera_axes=arguments.camera_axes,
        quaternion_order=arguments.quaternion_order,
        pose_direction=arguments.pose_direction,
        trust_poses=arguments.trust_poses,
    )
    facts = {"recording": source, **vars(result.floor), "world_to_map": result.floor.world_to_map().tolist()}
    if not (out / "map.yaml").exists():  # so that the folder is known as this recording's, whatever fails
        write_atomically(note, json.dumps(facts) + "\n")
    result.map.save(out / "map.yaml")
    write_atomically(note, json.dumps(facts) + "\n")
    save_map_picture(result.map, result.path, arguments.recording.resolve().name, out / "map.png")
    free_m2, heights = (result.map.cells == FREE).sum() * result.map.cell_m**2, result.path[:, 2]
    print(
        f"{out / 'map.yaml'}: {free_m2:.1f} m² free, from {len(heights)} frames taken {heights.min():.2f} to "
        f"{heights.max():.2f} m above the floor, with up along {[round(part, 2) for part in result.floor.up]}."
    )
