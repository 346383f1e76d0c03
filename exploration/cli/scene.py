"""Show how a scene file is understood."""

from __future__ import annotations

import json
from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("path", metavar="PATH", help="a ROS map's YAML file, or generated:SPLIT/NUMBER")
    parser.add_argument("--resolution", type=float, metavar="M", help="metres a pixel, in place of the file's own")
    parser.add_argument("--json", action="store_true", help="print JSON")
    parser.add_argument("--png", type=Path, metavar="FILE", help="draw the scene")


def run(arguments: Namespace) -> None:
    from exploration.envs.episodes import find_scenes
    from exploration.sim.layout import find_layout
    from mapper.errors import InputError
    from policies.robot import Robot

    source, *others = find_scenes([arguments.path])
    if others:
        raise InputError(f"{arguments.path} holds {len(others) + 1} scenes. Name one, such as {source.path}.")
    scene, original = source.read(arguments.resolution)
    layout, (height, width) = find_layout(scene, Robot().radius_m), original.free.shape
    facts = {
        "resolution_m": original.resolution_m,
        "width_m": width * original.resolution_m,
        "height_m": height * original.resolution_m,
        "free_m2": int(original.free.sum()) * original.resolution_m**2,
        "explorable_m2": layout.explorable_m2,
    }
    facts = {name: round(value, 6) for name, value in facts.items()}
    if arguments.png:
        from exploration.viz.maps import save_scene_picture

        save_scene_picture(layout, source.name, arguments.png)
    print(json.dumps(facts) if arguments.json else "\n".join(f"{name:15}{value:g}" for name, value in facts.items()))
