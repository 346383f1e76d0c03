"""Show how a scene file is understood: its size, its free area, and how much of it the robot can explore."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from exploration.cli.options import add_override_options
from exploration.runtime.outputs import Output
from mapper.errors import InputError

if TYPE_CHECKING:
    from exploration.sim.layout import Layout
    from exploration.sim.meshes.building import Building

_DECIMALS = 6
_LEVEL_DECIMALS = 3


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore scene`."""
    parser.add_argument(
        "path",
        metavar="PATH",
        help="The scene: a ROS map's YAML file, an image, a mesh, a HouseExpo file, or generated:SPLIT/NUMBER.",
    )
    parser.add_argument(
        "--resolution", type=float, metavar="M", help="The metres per pixel, in place of what the file says."
    )
    parser.add_argument("--json", action="store_true", help="Print the numbers as JSON.")
    parser.add_argument("--png", type=Path, metavar="FILE", help="Draw the scene into this file.")
    parser.add_argument("--glb", type=Path, metavar="FILE", help="Write the scene as a mesh that Habitat can render.")
    parser.add_argument(
        "--view",
        type=float,
        nargs=4,
        metavar=("X", "Y", "Z", "YAW_DEG"),
        help="Render what the robot sees when it stands at this point, in metres with z up, and has this heading.",
    )
    parser.add_argument("--out", type=Path, metavar="DIR", help="The folder for the view's depth.npy and rgb.png.")
    parser.add_argument("--overwrite", action="store_true", help="Replace a file even if you made or edited it.")
    add_override_options(parser)


def run(arguments: Namespace) -> None:
    """Read the scene, write the files that were asked for, and print its measurements."""
    from exploration.builders.environments import build_camera
    from exploration.builders.episodes import named_scenes
    from exploration.cli.scene_view import DEPTH_FILE, RGB_FILE, Stance, write_view
    from exploration.config import config_from_text
    from exploration.envs.datasets.scenes import free_space_of
    from exploration.sim.layout import find_layout

    if (arguments.view is None) != (arguments.out is None):
        raise InputError("--view X Y Z YAW_DEG and --out DIR go together.")
    config = config_from_text("{}", "the defaults", arguments.overrides)
    sources = named_scenes(config, [arguments.path])
    source = sources[0]
    if len(sources) > 1:
        raise InputError(f"{arguments.path} holds {len(sources)} scenes. Name one, such as {source.path}.")
    radius_m = config.ROBOT.RADIUS_M
    if source.is_mesh and arguments.resolution is None:
        layout = source.load(radius_m)
        floor_plan = free_space_of(layout.scene)
    else:
        scene, floor_plan = source.read(arguments.resolution)
        layout = find_layout(scene, radius_m)

    output = Output("scene", arguments.overwrite, "Choose another name, or add --overwrite.")
    scene_files = [Path(path) for path in (source.path, floor_plan.image) if path]
    _check_outputs({"--glb": arguments.glb, "--png": arguments.png}, scene_files, output)
    if arguments.view:
        for name in (DEPTH_FILE, RGB_FILE):
            _check_outputs({"--out": arguments.out / name}, scene_files, output)
        write_view(source, layout, build_camera(config), Stance(*arguments.view), arguments.out, output)

    building = source.building()
    if building:
        lowest_corner_m, highest_corner_m = building.bounds_m
        width_m, height_m, _ = (highest_corner_m - lowest_corner_m).tolist()
        print(f"{source.path}: {building.describe(radius_m)}.", file=sys.stderr)
        floors = [(floor.level_m, floor.explorable_m2) for floor in building.floors(radius_m)]
    else:
        height_pixels, width_pixels = floor_plan.free.shape
        width_m = width_pixels * floor_plan.resolution_m
        height_m = height_pixels * floor_plan.resolution_m
        floors = [(layout.scene.floor_m, layout.explorable_m2)]

    if arguments.glb:
        _write_mesh(layout, building, arguments.glb, output)
    if arguments.png:
        _write_picture(layout, source.name, arguments.png, output)
    measurements = {
        "resolution_m": floor_plan.resolution_m,
        "width_m": width_m,
        "height_m": height_m,
        "free_m2": int(floor_plan.free.sum()) * floor_plan.resolution_m**2,
        "explorable_m2": layout.total_explorable_m2,
    }
    if building and layout.region:
        free_cells = sum(int((floor.scene.height_cm == 0).sum()) for floor in layout.floors)
        measurements["free_m2"] = free_cells * floor_plan.resolution_m**2
    rounded = {name: round(value, _DECIMALS) for name, value in measurements.items()}
    if arguments.json:
        facts = {"up": building.up if building else "z", "unit_m": building.unit_m if building else 1.0}
        print(json.dumps({**rounded, **facts, "floors": [_floor_entry(*floor) for floor in floors]}))
    else:
        _print_measurements(rounded, floors if building else [])


def _check_outputs(paths_by_option: Mapping[str, Path | None], scene_files: Sequence[Path], output: Output) -> None:
    """Refuse to replace the scene's own files, even with `--overwrite`, and a user's other files without it."""
    protected = [path.resolve() for path in scene_files]
    for option, path in paths_by_option.items():
        if path and path.resolve() in protected:
            raise InputError(f"{option} {path} would replace the scene itself.")
    output.check(path for path in paths_by_option.values() if path)


def _write_mesh(layout: Layout, building: Building | None, path: Path, output: Output) -> None:
    from exploration.sim.meshes.export import export_mesh, export_scene

    with output.staging(path.parent) as staging:
        if building and layout.region:
            export_mesh(building.mesh(), staging / path.name)
        else:
            export_scene(layout.scene, staging / path.name)


def _write_picture(layout: Layout, title: str, path: Path, output: Output) -> None:
    from exploration.viz.maps import save_scene_picture

    with output.staging(path.parent) as staging:
        save_scene_picture(layout, title, staging / path.name)


def _floor_entry(level_m: float, explorable_m2: float) -> dict[str, float]:
    # Adding zero turns -0.0 into 0.0.
    return {"level_m": round(level_m, _LEVEL_DECIMALS) + 0.0, "explorable_m2": round(explorable_m2, _DECIMALS)}


def _print_measurements(measurements: Mapping[str, float], floors: Sequence[tuple[float, float]]) -> None:
    for name, value in measurements.items():
        print(f"{name:15}{value:g}")
    for number, floor in enumerate(floors, start=1):
        print("floor {:<9}{explorable_m2:g} m² at {level_m:g} m".format(number, **_floor_entry(*floor)))
