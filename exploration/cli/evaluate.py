"""Evaluate an agent on a set of scenes."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path

from exploration.cli.episode_options import add_episode_options, episode_overrides


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT", help="a run folder, a checkpoint, or a config without learned parts")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="where the results go")
    add_episode_options(parser)
    parser.add_argument("--overwrite", action="store_true", help="replace a different evaluation in DIR")


def run(arguments: Namespace) -> None:
    from tabulate import tabulate

    from exploration.evaluation.evaluate import evaluate
    from exploration.evaluation.statistics import summary_rows
    from exploration.stored_agents import open_agent

    config, agent = open_agent(arguments.agent, episode_overrides(arguments))
    summary = evaluate(arguments.agent, config, agent, arguments.out, arguments.overwrite)
    print(tabulate(summary_rows(summary["metrics"]), "keys", disable_numparse=True))
    print(f"\n{summary['episodes']} episodes at {summary['steps_per_second']:,.0f} steps a second, in {arguments.out}")
