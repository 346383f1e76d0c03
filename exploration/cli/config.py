"""Print a config with its bases, defaults and overrides resolved."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a YAML file, or the name of a shipped config")


def run(arguments: Namespace) -> None:
    from exploration.config import dump_config, load_config

    config = load_config(arguments.config, arguments.overrides)
    from exploration.builders.agents import check_registered_names

    check_registered_names(config)
    print(dump_config(config), end="")
