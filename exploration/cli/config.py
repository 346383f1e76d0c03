"""Print a config, with its bases, defaults and overrides filled in."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from exploration.cli.options import add_config_argument, add_override_options


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore config`."""
    add_config_argument(parser)
    add_override_options(parser)


def run(arguments: Namespace) -> None:
    """Load and check the config, and print it as YAML."""
    from exploration.config import dump_config, load_config

    config = load_config(arguments.config, arguments.overrides)

    # This import loads torch, so a mistake in the config is reported before it.
    from exploration.builders.agents import check_registered_names
    from exploration.training.builders.rewards import check_reward_names

    check_registered_names(config)
    check_reward_names(config)
    print(dump_config(config), end="")
