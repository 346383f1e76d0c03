"""Write our episodes as a Habitat episode file, with their scenes as GLB."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from exploration.cli.episode_options import add_episode_options, episode_overrides
from mapper.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="gives the task and the robot: pointnav_ddppo, say")
    parser.add_argument("--out", required=True, type=Path, metavar="FILE", help="a .json.gz; scenes go beside it")
    add_episode_options(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace FILE, and its scenes")


def run(arguments: Namespace) -> None:
    from exploration.builders.stored import evaluation_config
    from exploration.evaluation.export import export_episodes

    if not arguments.out.name.endswith(".json.gz"):
        raise InputError(f"{arguments.out}: Habitat expects a name that ends in .json.gz.")
    if arguments.out.exists() and not arguments.overwrite:
        raise InputError(f"{arguments.out} exists. Choose another --out, or add --overwrite.")
    count = export_episodes(
        evaluation_config(arguments.config, episode_overrides(arguments)), arguments.out, arguments.overwrite
    )
    print(f"{count} episodes in {arguments.out}; their scenes are named from {arguments.out.parent}.")
