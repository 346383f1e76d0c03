"""Evaluate an agent on a set of scenes."""

from __future__ import annotations

import re
from argparse import ArgumentParser, Namespace
from pathlib import Path

from mapper.errors import InputError


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT", help="a run folder, a checkpoint, or a config without learned parts")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="where the results go")
    parser.add_argument("--scenes", nargs="+", default=[], metavar="PATH", help="files and folders (generated:test)")
    parser.add_argument("--episodes", metavar="N", help="per scene (4)")
    parser.add_argument("--steps", metavar="N", help="the budget of an episode (1000 to explore, 500 to navigate)")
    parser.add_argument("--seed", metavar="N", help="chooses the starts (0)")
    parser.add_argument("--overwrite", action="store_true", help="replace a different evaluation in DIR")


def run(arguments: Namespace) -> None:
    from tabulate import tabulate

    from exploration.evaluation.evaluate import evaluate
    from exploration.evaluation.statistics import summary_rows
    from exploration.stored_agents import open_agent

    if arguments.steps == "0":  # which the key takes to mean the task's own budget
        raise InputError("--steps must be 1 or more.")
    scenes, trailing = _split_scenes(arguments.scenes)
    flags = {
        "ENV.SCENES": scenes or None,
        "EVAL.EPISODES": arguments.episodes,
        "EVAL.EPISODE_STEPS": arguments.steps,
        "SEED": arguments.seed,
    }
    flagged = [word for pair in flags.items() if pair[1] is not None for word in pair]
    config, agent = open_agent(arguments.agent, [*flagged, *trailing, *arguments.overrides])
    summary = evaluate(arguments.agent, config, agent, arguments.out, arguments.overwrite)
    print(tabulate(summary_rows(summary["metrics"]), "keys", disable_numparse=True))
    print(f"\n{summary['episodes']} episodes at {summary['steps_per_second']:,.0f} steps a second, in {arguments.out}")


def _split_scenes(words: list[str]) -> tuple[list[str], list[str]]:
    """The scenes, and the overrides that follow straight after them."""
    from exploration.config.keys import KEYS

    for index, word in enumerate(words[1:], start=1):
        name = word.partition("=")[0]
        if name in KEYS or (
            not Path(word).exists() and (name.upper() in KEYS or re.fullmatch(r"[A-Z][A-Z_.\d]*", name))
        ):
            return words[:index], words[index:]
    return words, []
