"""Watch an agent live, in a browser."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from exploration.cli.episode_options import AGENT_HELP, add_episode_options, episode_overrides
from mapper.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT", help=AGENT_HELP)
    add_episode_options(parser)
    parser.add_argument("--speed", type=float, default=25, metavar="N", help="steps a second, at most (25)")
    parser.add_argument(
        "--port", type=int, default=0, metavar="N", help="of the page, on this machine only (any free one)"
    )
    parser.add_argument("--no-browser", action="store_true", help="only print the page's address")


def run(arguments: Namespace) -> None:
    if not arguments.speed >= 0.01:
        raise InputError(f"--speed must be 0.01 or more, not {arguments.speed:g}.")
    from exploration.builders.environments import backend_offers
    from exploration.builders.stored import find_agent
    from exploration.viz.live import play

    stored = find_agent(arguments.agent, episode_overrides(arguments))
    if not backend_offers(stored.config).scenes:
        raise InputError("A Gymnasium environment has no map to watch. `explore eval` films it with GYM.VIDEO_EVERY 1.")
    play(
        stored,
        arguments.port,
        arguments.speed,
        not arguments.no_browser,
    )
