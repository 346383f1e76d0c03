"""Make a ROS map from recorded depth images and camera poses."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING

from exploration.runtime.locks import locked
from exploration.runtime.outputs import Output
from mapper.errors import InputError

if TYPE_CHECKING:
    from mapper.recordings.pipeline import MappedRecording

_POSITIVE_AXES = {"x": (1.0, 0.0, 0.0), "y": (0.0, 1.0, 0.0), "z": (0.0, 0.0, 1.0)}
_NEGATIVE_AXES = {f"-{name}": (-x, -y, -z) for name, (x, y, z) in _POSITIVE_AXES.items()}
_UP_AXES = {**_POSITIVE_AXES, **_NEGATIVE_AXES}
_FILES = ("map.yaml", "map.pgm", "map.png", "floor.json")


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore map`."""
    parser.add_argument("recording", type=Path, metavar="RECORDING", help="A folder of depth images and camera poses.")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="The folder for map.yaml and map.png.")
    parser.add_argument(
        "--intrinsics",
        nargs=4,
        type=float,
        metavar=("FX", "FY", "CX", "CY"),
        help="The camera's focal lengths and principal point, in pixels.",
    )
    parser.add_argument(
        "--depth-units", type=float, metavar="N", help="The value in a depth image that stands for one metre."
    )
    parser.add_argument(
        "--camera-axes",
        choices=("opencv", "opengl", "ros-body", "unity"),
        default="opencv",
        help="How the poses name the camera's axes. The default is opencv: x right, y down and z forward.",
    )
    parser.add_argument(
        "--quaternion-order",
        choices=("xyzw", "wxyz"),
        help="The order of a quaternion's components. The default is what the file's heading says, or else xyzw.",
    )
    parser.add_argument(
        "--pose-direction",
        choices=("camera-to-world", "world-to-camera"),
        default="camera-to-world",
        help="Which way the poses transform points. The default is camera-to-world.",
    )
    parser.add_argument(
        "--trust-poses", action="store_true", help="Do not check that the frames agree with each other."
    )
    parser.add_argument(
        "--up", choices=_UP_AXES, help="The axis of the poses that points up. Write a negative one as --up=-y."
    )
    parser.add_argument("--floor", type=float, metavar="M", help="The floor's level along the --up axis, in metres.")
    parser.add_argument(
        "--resolution", type=float, default=0.05, metavar="M", help="The side of a cell in metres. The default is 0.05."
    )
    parser.add_argument(
        "--max-depth",
        type=float,
        default=6.0,
        metavar="M",
        help="Ignore readings that are further away than this many metres. The default is 6.",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="Replace another map in DIR, and files that you have edited."
    )


def run(arguments: Namespace) -> None:
    """Map the recording, and write the map, its picture and a description of its floor."""
    out = arguments.out
    recording = arguments.recording.resolve()
    if not recording.is_dir():  # This is checked before the lock creates the output folder.
        raise InputError(f"{arguments.recording}: no such folder.")
    output = Output("map", arguments.overwrite)
    with locked(out):
        output.check(out / name for name in _FILES)
        if not arguments.overwrite and _holds_another_map(out, recording):
            raise InputError(f"{out} holds another map. Choose another --out, or add --overwrite.")
        result = _map_with_progress(arguments)
        with output.staging(out) as staging:
            _write_files(result, recording, staging)
    _print_summary(result, out)


def _holds_another_map(out: Path, recording: Path) -> bool:
    """Return whether `out` has files of this command's that its floor.json does not ascribe to `recording`."""
    floor_file = out / "floor.json"
    if floor_file.is_file():
        return json.dumps(str(recording)) not in floor_file.read_text(encoding="ascii")
    return any((out / name).exists() for name in _FILES)


def _map_with_progress(arguments: Namespace) -> MappedRecording:
    from exploration.runtime.progress import Progress
    from mapper.recordings.pipeline import map_recording
    from mapper.sensors.intrinsics import Intrinsics

    progress: Progress | None = None

    def show_progress(frames_done: int, total_frames: int) -> None:
        nonlocal progress
        if progress is None:  # The total is not known until the first frame.
            progress = Progress("mapping", total_frames, "frame")
        progress.reach(frames_done)
        if frames_done == total_frames:
            progress.close()

    intrinsics = None
    if arguments.intrinsics:
        fx, fy, cx, cy = arguments.intrinsics
        intrinsics = Intrinsics(fx=fx, fy=fy, cx=cx, cy=cy)
    return map_recording(
        arguments.recording,
        intrinsics=intrinsics,
        units_per_m=arguments.depth_units,
        up=_UP_AXES.get(arguments.up),
        floor_m=arguments.floor,
        cell_m=arguments.resolution,
        max_depth_m=arguments.max_depth,
        on_frame=show_progress,
        camera_axes=arguments.camera_axes,
        quaternion_order=arguments.quaternion_order,
        pose_direction=arguments.pose_direction,
        trust_poses=arguments.trust_poses,
    )


def _write_files(result: MappedRecording, recording: Path, folder: Path) -> None:
    from exploration.viz.maps import save_map_picture

    floor_facts = {
        "recording": str(recording),
        **vars(result.floor),
        "world_to_map": result.floor.world_to_map().tolist(),
    }
    result.map.save(folder / "map.yaml")
    (folder / "floor.json").write_text(json.dumps(floor_facts) + "\n", encoding="ascii")
    save_map_picture(result.map, result.path, recording.name, folder / "map.png")


def _print_summary(result: MappedRecording, out: Path) -> None:
    from mapper.grid.occupancy import FREE

    free_m2 = (result.map.cells == FREE).sum() * result.map.cell_m**2
    _, _, heights_m = result.path.T
    up = [round(component, 2) for component in result.floor.up]
    print(
        f"{out / 'map.yaml'}: {free_m2:.1f} m² free, from {len(heights_m)} frames taken {heights_m.min():.2f} to "
        f"{heights_m.max():.2f} m above the floor, with up along {up}."
    )
