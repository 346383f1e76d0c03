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

_DECIMALS = 6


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
    parser.add_argument("--overwrite", action="store_true", help="Replace a FILE even if you made or edited it.")
    add_override_options(parser)


def run(arguments: Namespace) -> None:
    """Read the scene, write the files that were asked for, and print its measurements."""
    from exploration.builders.episodes import named_scenes
    from exploration.config import config_from_text
    from exploration.sim.layout import find_layout

    config = config_from_text("{}", "the defaults", arguments.overrides)
    sources = named_scenes(config, [arguments.path])
    source = sources[0]
    if len(sources) > 1:
        raise InputError(f"{arguments.path} holds {len(sources)} scenes. Name one, such as {source.path}.")
    scene, floor_plan = source.read(arguments.resolution)

    output = Output("scene", arguments.overwrite, "Choose another name, or add --overwrite.")
    scene_files = [Path(path) for path in (source.path, floor_plan.image) if path]
    _check_outputs({"--glb": arguments.glb, "--png": arguments.png}, scene_files, output)
    layout = find_layout(scene, config.ROBOT.RADIUS_M)

    building = source.building()
    if building:
        lowest_corner_m, highest_corner_m = building.bounds_m
        width_m, height_m, _ = (highest_corner_m - lowest_corner_m).tolist()
        print(f"{source.path}: {building.describe()}.", file=sys.stderr)
    else:
        height_pixels, width_pixels = floor_plan.free.shape
        width_m = width_pixels * floor_plan.resolution_m
        height_m = height_pixels * floor_plan.resolution_m

    if arguments.glb:
        _write_mesh(layout, arguments.glb, output)
    if arguments.png:
        _write_picture(layout, source.name, arguments.png, output)
    measurements = {
        "resolution_m": floor_plan.resolution_m,
        "width_m": width_m,
        "height_m": height_m,
        "free_m2": int(floor_plan.free.sum()) * floor_plan.resolution_m**2,
        "explorable_m2": layout.explorable_m2,
    }
    _print_measurements(measurements, as_json=arguments.json)


def _check_outputs(paths_by_option: Mapping[str, Path | None], scene_files: Sequence[Path], output: Output) -> None:
    """Refuse to replace the scene's own files, even with `--overwrite`, and a user's other files without it."""
    protected = [path.resolve() for path in scene_files]
    for option, path in paths_by_option.items():
        if path and path.resolve() in protected:
            raise InputError(f"{option} {path} would replace the scene itself.")
    output.check(path for path in paths_by_option.values() if path)


def _write_mesh(layout: Layout, path: Path, output: Output) -> None:
    from exploration.sim.meshes.export import export_scene

    with output.staging(path.parent) as staging:
        export_scene(layout.scene, staging / path.name)


def _write_picture(layout: Layout, title: str, path: Path, output: Output) -> None:
    from exploration.viz.maps import save_scene_picture

    with output.staging(path.parent) as staging:
        save_scene_picture(layout, title, staging / path.name)


def _print_measurements(measurements: Mapping[str, float], as_json: bool) -> None:
    rounded = {name: round(value, _DECIMALS) for name, value in measurements.items()}
    if as_json:
        print(json.dumps(rounded))
    else:
        for name, value in rounded.items():
            print(f"{name:15}{value:g}")
