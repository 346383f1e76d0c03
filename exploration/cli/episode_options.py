"""The options that choose a set of episodes."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mapper.errors import InputError

AGENT_HELP = "a run folder, a checkpoint, a config with shipped weights or none, or module:Class"


def add_episode_options(parser: ArgumentParser) -> None:
    parser.add_argument("--scenes", nargs="+", default=[], metavar="PATH", help="files and folders (generated:test)")
    parser.add_argument("--resolution", metavar="M", help="metres a pixel, for scenes that are bare images")
    parser.add_argument("--episodes", metavar="N", help="per scene (4, or all of an episode file)")
    parser.add_argument("--steps", metavar="N", help="the budget of an episode (1000 to explore, 500 to navigate)")
    parser.add_argument("--seed", metavar="N", help="chooses the starts (0)")


def episode_overrides(arguments: Namespace) -> list[object]:
    """The options as config overrides, followed by those that the user gave."""
    for name in ("steps", "episodes"):
        if getattr(arguments, name) == "0":  # which its key takes to mean the default
            raise InputError(f"--{name} must be 1 or more.")
    scenes, trailing = _split_scenes(arguments.scenes)
    flags = {
        "ENV.SCENES": scenes or None,
        "ENV.RESOLUTION_M": arguments.resolution,
        "EVAL.EPISODES": arguments.episodes,
        "EVAL.EPISODE_STEPS": arguments.steps,
        "SEED": arguments.seed,
    }
    flagged = [word for pair in flags.items() if pair[1] is not None for word in pair]
    return [*flagged, *trailing, *arguments.overrides]


def _split_scenes(words: list[str]) -> tuple[list[str], list[str]]:
    """The scenes, and the overrides that follow straight after them."""
    from exploration.config.keys import KEYS

    for index, word in enumerate(words[1:], start=1):
        name = word.partition("=")[0]
        if name in KEYS or (
            not Path(word).exists() and (name.upper() in KEYS or re.fullmatch(r"[A-Z][A-Z_.\d]*|RL\.[\w.]+", name))
        ):
            return words[:index], words[index:]
    return words, []
