"""The arguments that several commands share: an agent or a config, a set of episodes, and overrides of config keys."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mapper.errors import InputError

#: What a config key looks like, in this project's style or in Habitat's.
_KEY_PATTERN = re.compile(r"[A-Z][A-Z_.\d]*|(RL|habitat)\.[\w.]+")


def add_agent_argument(parser: ArgumentParser) -> None:
    """Declare the positional argument AGENT."""
    parser.add_argument(
        "agent",
        metavar="AGENT",
        help="The agent: a run folder, a checkpoint, a config that has shipped weights or needs none, or a class of "
        "your own, written as module:Class.",
    )


def add_config_argument(parser: ArgumentParser) -> None:
    """Declare the positional argument CONFIG."""
    parser.add_argument("config", metavar="CONFIG", help="A YAML file, or the name of a shipped config.")


def add_override_options(parser: ArgumentParser) -> None:
    """Declare the trailing KEY VALUE pairs and `--import`. Call this after declaring the other positional arguments."""
    parser.add_argument(
        "overrides",
        nargs="*",
        default=[],
        metavar="KEY VALUE",
        help="Config keys to change, each followed by its new value.",
    )
    parser.add_argument(
        "--import",
        dest="modules",
        action="append",
        default=[],
        metavar="MODULE",
        help="Import a module or a Python file that registers parts of your own. This may be given several times.",
    )


def add_habitat_task_option(parser: ArgumentParser) -> None:
    """Declare `--habitat-task`."""
    parser.add_argument(
        "--habitat-task",
        metavar="CONFIG",
        help="Take the task, the robot, its sensors and the dataset from a task config of habitat-lab 0.3, such as "
        "benchmark/nav/objectnav/objectnav_hm3d.yaml.",
    )


def with_habitat_task(arguments: Namespace, overrides: list[object], evaluating: bool) -> list[object]:
    """Return some overrides, after those that `--habitat-task` stands for."""
    if arguments.habitat_task is None:
        return overrides
    from exploration.config.hydra_tasks import with_hydra_task

    return with_hydra_task(arguments.habitat_task, overrides, evaluating)


def add_episode_options(parser: ArgumentParser) -> None:
    """Declare the options that choose a set of episodes."""
    add_habitat_task_option(parser)
    parser.add_argument(
        "--scenes",
        nargs="+",
        default=[],
        metavar="PATH",
        help="Scene files, folders of them, episode files or generated sets. The default is generated:test, or "
        "generated:test_homes for ObjectNav.",
    )
    parser.add_argument("--resolution", metavar="M", help="The metres per pixel of scenes that are bare images.")
    parser.add_argument(
        "--episodes",
        metavar="N",
        help="The number of episodes in each scene. The default is 4, or all that an episode file lists.",
    )
    parser.add_argument(
        "--steps",
        metavar="N",
        help="The most steps that an episode may take. The default is 1000 for exploration and 500 for navigation.",
    )
    parser.add_argument("--seed", metavar="N", help="The random seed that chooses the starts. The default is 0.")


def episode_overrides(arguments: Namespace) -> list[object]:
    """Return the episode options as KEY, VALUE pairs, followed by the overrides that the user gave."""
    options, overrides_after_scenes = episode_options(arguments)
    return with_habitat_task(arguments, [*options, *overrides_after_scenes, *arguments.overrides], evaluating=True)


def episode_options(arguments: Namespace) -> tuple[list[object], list[str]]:
    """Return the episode options as KEY, VALUE pairs, and the overrides that were written after `--scenes`."""
    for option in ("steps", "episodes"):
        if getattr(arguments, option) == "0":  # The config key would take 0 to mean its default.
            raise InputError(f"--{option} must be 1 or more.")
    scenes, overrides_after_scenes = split_off_overrides(arguments.scenes)
    values_by_key = {
        "ENV.SCENES": scenes or None,
        "ENV.RESOLUTION_M": arguments.resolution,
        "EVAL.EPISODES": arguments.episodes,
        "EVAL.EPISODE_STEPS": arguments.steps,
        "SEED": arguments.seed,
    }
    overrides: list[object] = []
    for key, value in values_by_key.items():
        if value is not None:
            overrides += [key, value]
    return overrides, overrides_after_scenes


def split_off_overrides(words: list[str], may_be_capitals: bool = False) -> tuple[list[str], list[str]]:
    """Divide the words after an option into its values and the overrides that follow them, which argparse cannot do.

    With `may_be_capitals`, a word such as LSTM is a value, and not a misspelt key.
    """
    for index in range(1, len(words)):
        if _is_config_key(words[index], may_be_capitals):
            return words[:index], words[index:]
    return words, []


def _is_config_key(word: str, may_be_capitals: bool) -> bool:
    """Return whether a word is a config key, or is no file and looks like a misspelt key."""
    from exploration.config.keys import KEYS

    name, _, _ = word.partition("=")
    if name in KEYS:
        return True
    if Path(word).exists():
        return False
    if name.upper() in KEYS:
        return True
    return _KEY_PATTERN.fullmatch(name) is not None and ("." in name or not may_be_capitals)
