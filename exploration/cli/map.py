"""Make a ROS map from recorded depth images and camera poses."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mapper.recordings.builder import MappedRecording

_AXES = {"x": (1.0, 0.0, 0.0), "y": (0.0, 1.0, 0.0), "z": (0.0, 0.0, 1.0)}
_UPS = {**_AXES, **{f"-{name}": tuple(-value for value in axis) for name, axis in _AXES.items()}}
_FILES = ("map.yaml", "map.pgm", "map.png", "floor.json")


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the options of `explore map`."""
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
    parser.add_argument("--overwrite", action="store_true", help="replace other or edited files in DIR")


def run(arguments: Namespace) -> None:
    """Map the recording, and write the map, its picture and its floor."""
    from exploration.runtime.locks import locked
    from exploration.runtime.outputs import Output
    from exploration.viz.maps import save_map_picture
    from mapper.errors import InputError
    from mapper.grid.occupancy import FREE

    out = arguments.out
    recording = arguments.recording.resolve()
    if not recording.is_dir():  # before the lock makes the folder
        raise InputError(f"{arguments.recording}: no such folder.")
    output = Output("map", arguments.overwrite)
    with locked(out):
        output.check(out / name for name in _FILES)
        if not arguments.overwrite and _holds_another_map(out, recording):
            raise InputError(f"{out} holds another map. Choose another --out, or add --overwrite.")
        result = _map_with_progress(arguments)
        facts = {"recording": str(recording), **vars(result.floor)}
        facts["world_to_map"] = result.floor.world_to_map().tolist()
        with output.staging(out) as staging:
            result.map.save(staging / "map.yaml")
            (staging / "floor.json").write_text(json.dumps(facts) + "\n", encoding="ascii")
            save_map_picture(result.map, result.path, recording.name, staging / "map.png")

    free_m2 = (result.map.cells == FREE).sum() * result.map.cell_m**2
    heights = result.path[:, 2]
    print(
        f"{out / 'map.yaml'}: {free_m2:.1f} m² free, from {len(heights)} frames taken {heights.min():.2f} to "
        f"{heights.max():.2f} m above the floor, with up along {[round(part, 2) for part in result.floor.up]}."
    )


def _holds_another_map(out: Path, recording: Path) -> bool:
    """Return whether `out` has files of this command's that its floor.json does not ascribe to `recording`."""
    note = out / "floor.json"
    if note.is_file():
        return json.dumps(str(recording)) not in note.read_text(encoding="ascii")
    return any((out / name).exists() for name in _FILES)


def _map_with_progress(arguments: Namespace) -> MappedRecording:
    from exploration.runtime.progress import Progress
    from mapper.recordings.builder import map_recording
    from mapper.sensors.intrinsics import Intrinsics

    bars: list[Progress] = []

    def on_frame(done: int, total: int) -> None:
        if not bars:
            bars.append(Progress("mapping", total, "frame"))
        bars[0].reach(done)
        if done == total:
            bars[0].close()

    return map_recording(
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
