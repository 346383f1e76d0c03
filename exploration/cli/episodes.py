"""Write the episodes of an evaluation as a Habitat episode file, with their scenes as GLB files."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from exploration.cli.options import add_episode_options, add_override_options, episode_overrides
from mapper.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore episodes`."""
    parser.add_argument(
        "config", metavar="CONFIG", help="The config that gives the task and the robot, such as pointnav_ddppo."
    )
    parser.add_argument(
        "--out",
        required=True,
        type=Path,
        metavar="FILE",
        help="The episode file, whose name must end in .json.gz. The scenes go into a folder beside it.",
    )
    add_episode_options(parser)
    parser.add_argument("--overwrite", action="store_true", help="Replace FILE and its scenes if they exist.")
    add_override_options(parser)


def run(arguments: Namespace) -> None:
    """Export the episodes, and say where they went."""
    from exploration.builders.stored import evaluation_config
    from exploration.evaluation.export import export_episodes

    out = arguments.out
    if not out.name.endswith(".json.gz"):
        raise InputError(f"{out}: Habitat expects a name that ends in .json.gz.")
    if out.exists() and not arguments.overwrite:
        raise InputError(f"{out} exists. Choose another --out, or add --overwrite.")
    config = evaluation_config(arguments.config, episode_overrides(arguments))
    num_episodes = export_episodes(config, out, arguments.overwrite)
    print(f"{num_episodes} episodes in {out}; their scenes are named from {out.parent}.")
