"""Watch an agent live, in a browser."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from exploration.cli.options import add_agent_argument, add_episode_options, add_override_options, episode_overrides
from mapper.errors import InputError

_MIN_STEPS_PER_SECOND = 0.01


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore play`."""
    add_agent_argument(parser)
    add_episode_options(parser)
    parser.add_argument(
        "--speed", type=float, default=25, metavar="N", help="The most steps to show per second. The default is 25."
    )
    parser.add_argument(
        "--port",
        type=int,
        default=0,
        metavar="N",
        help="The port of the page, which only this machine can open. The default is any free port.",
    )
    parser.add_argument("--no-browser", action="store_true", help="Print the page's address, but do not open it.")
    add_override_options(parser)


def run(arguments: Namespace) -> None:
    """Run the agent, and stream it to a web page until its episodes are over."""
    if not arguments.speed >= _MIN_STEPS_PER_SECOND:  # Written this way round, it refuses NaN too.
        raise InputError(f"--speed must be {_MIN_STEPS_PER_SECOND} or more, not {arguments.speed:g}.")

    from exploration.builders.environments import backend_offers
    from exploration.builders.stored import find_agent
    from exploration.viz.live import play

    stored = find_agent(arguments.agent, episode_overrides(arguments))
    if not backend_offers(stored.config).has_scenes:
        raise InputError("A Gymnasium environment has no map to watch. `explore eval` films it with GYM.VIDEO_EVERY 1.")
    play(stored, port=arguments.port, steps_per_second=arguments.speed, open_browser=not arguments.no_browser)
