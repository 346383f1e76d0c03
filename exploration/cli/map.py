"""Make a ROS map from a ROS bag, a CARMEN log, or a folder of depth images and poses."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import TYPE_CHECKING, Callable

from exploration.runtime.locks import locked
from exploration.runtime.outputs import Output
from mapper.errors import InputError

if TYPE_CHECKING:
    from mapper.recordings.pipeline import MappedRecording

_POSITIVE_AXES = {"x": (1.0, 0.0, 0.0), "y": (0.0, 1.0, 0.0), "z": (0.0, 0.0, 1.0)}
_NEGATIVE_AXES = {f"-{name}": (-x, -y, -z) for name, (x, y, z) in _POSITIVE_AXES.items()}
_UP_AXES = {**_POSITIVE_AXES, **_NEGATIVE_AXES}
_FILES = ("map.yaml", "map.pgm", "map.png", "floor.json", "trajectory.txt")


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore map`."""
    parser.add_argument(
        "recording",
        type=Path,
        metavar="RECORDING",
        help="A ROS 1 bag, a ROS 2 bag's folder, a CARMEN log, or a folder of depth images and camera poses.",
    )
    parser.add_argument(
        "--out", required=True, type=Path, metavar="DIR", help="The folder for map.yaml, map.png and trajectory.txt."
    )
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
        "--trust-poses",
        action="store_true",
        help="Map with the poses as they are: do not check a folder's, and do not correct odometry.",
    )
    parser.add_argument(
        "--correct-poses",
        action="store_true",
        help="Correct the poses by SLAM even if they are given as accurate, as a folder's are.",
    )
    parser.add_argument(
        "--mounting",
        nargs=6,
        type=float,
        metavar=("X", "Y", "Z", "ROLL", "PITCH", "YAW"),
        help="Where the sensor is on the robot, in metres and degrees, in place of what the bag or the log says.",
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
        help="Ignore a camera's readings that are further away than this many metres. The default is 6.",
    )
    parser.add_argument(
        "--max-range",
        type=float,
        default=30.0,
        metavar="M",
        help="Map a lidar's beams up to this many metres. The default is 30.",
    )
    parser.add_argument(
        "--overwrite", action="store_true", help="Replace another map in DIR, and files that you have edited."
    )
    _add_bag_arguments(parser)


def _add_bag_arguments(parser: ArgumentParser) -> None:
    group = parser.add_argument_group("what to read from a bag, where there is a choice")
    group.add_argument(
        "--scan-topic",
        action="append",
        metavar="TOPIC",
        help="The topic of the laser scans, or `none`. Repeat it for several lidars. The first corrects the poses.",
    )
    group.add_argument("--depth-topic", metavar="TOPIC", help="The topic of the depth images, or `none`.")
    group.add_argument("--camera-info-topic", metavar="TOPIC", help="The topic of their calibration.")
    group.add_argument("--odom-topic", metavar="TOPIC", help="An Odometry topic to take the poses from, instead of tf.")
    group.add_argument(
        "--world-frame", metavar="FRAME", help="The frame of tf to take the poses in. The default is the odometry's."
    )


def run(arguments: Namespace) -> None:
    """Map the recording, and write the map, its picture, the trajectory and a description of its floor."""
    out = arguments.out
    recording = arguments.recording.resolve()
    if not recording.exists():  # This is checked before the lock creates the output folder.
        raise InputError(f"{arguments.recording}: no such file or folder.")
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
    from mapper.recordings.bags.log import BagTopics
    from mapper.recordings.pipeline import map_recording
    from mapper.sensors.intrinsics import Intrinsics

    topics = BagTopics(
        scan=arguments.scan_topic,
        depth=arguments.depth_topic,
        camera_info=arguments.camera_info_topic,
        odom=arguments.odom_topic,
        world_frame=arguments.world_frame,
    )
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
        on_frame=_progress_display("mapping"),
        camera_axes=arguments.camera_axes,
        quaternion_order=arguments.quaternion_order,
        pose_direction=arguments.pose_direction,
        trust_poses=arguments.trust_poses,
        correct_poses=arguments.correct_poses,
        topics=topics,
        mounting=arguments.mounting,
        max_range_m=arguments.max_range,
        on_correction=_progress_display("correcting poses"),
    )


def _progress_display(title: str) -> Callable[[int, int], None]:
    """Return a callback that shows the progress of one pass over the recording."""
    from exploration.runtime.progress import Progress

    progress: Progress | None = None

    def show_progress(frames_done: int, total_frames: int) -> None:
        nonlocal progress
        if progress is None:  # The total is not known until the first frame.
            progress = Progress(title, total_frames, "frame")
        progress.reach(frames_done)
        if frames_done == total_frames:
            progress.close()

    return show_progress


def _write_files(result: MappedRecording, recording: Path, folder: Path) -> None:
    from exploration.viz.maps import save_map_picture

    floor_facts = {
        "recording": str(recording),
        **vars(result.floor),
        "world_to_map": result.floor.world_to_map().tolist(),
    }
    result.map.save(folder / "map.yaml")
    result.trajectory.save(folder / "trajectory.txt")
    (folder / "floor.json").write_text(json.dumps(floor_facts) + "\n", encoding="ascii")
    save_map_picture(result.map, result.path, recording.name, folder / "map.png")


def _print_summary(result: MappedRecording, out: Path) -> None:
    from mapper.grid.occupancy import FREE

    free_m2 = (result.map.cells == FREE).sum() * result.map.cell_m**2
    if result.has_lidar:
        print(f"{out / 'map.yaml'}: {free_m2:,.1f} m² free, from {len(result.path):,} scans.")
        return
    _, _, heights_m = result.path.T
    up = [round(component, 2) for component in result.floor.up]
    print(
        f"{out / 'map.yaml'}: {free_m2:.1f} m² free, from {len(heights_m)} frames taken {heights_m.min():.2f} to "
        f"{heights_m.max():.2f} m above the floor, with up along {up}."
    )
