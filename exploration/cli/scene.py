"""Show how a scene file is understood."""

from __future__ import annotations

import json
import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from exploration.runtime.outputs import Output


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "path",
        metavar="PATH",
        help="a ROS map's YAML file, an image, a mesh, a HouseExpo file, or generated:SPLIT/NUMBER",
    )
    parser.add_argument("--resolution", type=float, metavar="M", help="metres a pixel, in place of the file's own")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--png", type=Path, metavar="FILE", help="draw the scene")
    parser.add_argument("--glb", type=Path, metavar="FILE", help="write it as a mesh that Habitat can render")
    parser.add_argument("--overwrite", action="store_true", help="replace a FILE that is yours, or edited")


def run(arguments: Namespace) -> None:
    from exploration.builders.episodes import named_scenes
    from exploration.config import config_from_text
    from exploration.sim.layout import find_layout
    from exploration.sim.meshes.export import export_scene
    from mapper.errors import InputError

    config = config_from_text("{}", "the defaults", arguments.overrides)
    source, *others = named_scenes(config, [arguments.path])
    if others:
        raise InputError(f"{arguments.path} holds {len(others) + 1} scenes. Name one, such as {source.path}.")
    scene, original = source.read(arguments.resolution)
    for option, written in (("--glb", arguments.glb), ("--png", arguments.png)):
        if written and written.resolve() in [Path(one).resolve() for one in (source.path, original.image) if one]:
            raise InputError(f"{option} {written} would replace the scene itself.")
    output = Output("scene", arguments.overwrite, "Choose another name, or add --overwrite.")
    output.check(path for path in (arguments.glb, arguments.png) if path)
    layout, size_m = (
        find_layout(scene, config.ROBOT.RADIUS_M),
        [side * original.resolution_m for side in original.free.shape[::-1]],
    )
    if building := source.building():
        size_m = (building.bounds_m[1] - building.bounds_m[0])[:2].tolist()
        print(f"{source.path}: {building.describe()}.", file=sys.stderr)
    if arguments.glb:
        with output.staging(arguments.glb.parent) as staging:
            export_scene(scene, staging / arguments.glb.name)
    facts = {
        "resolution_m": original.resolution_m,
        "width_m": size_m[0],
        "height_m": size_m[1],
        "free_m2": int(original.free.sum()) * original.resolution_m**2,
        "explorable_m2": layout.explorable_m2,
    }
    facts = {name: round(value, 6) for name, value in facts.items()}
    if arguments.png:
        from exploration.viz.maps import save_scene_picture

        with output.staging(arguments.png.parent) as staging:
            save_scene_picture(layout, source.name, staging / arguments.png.name)
    print(json.dumps(facts) if arguments.json else "\n".join(f"{name:15}{value:g}" for name, value in facts.items()))
