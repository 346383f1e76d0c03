"""Evaluate an agent on a set of scenes; the same command again finishes what a crash left."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from functools import partial
from pathlib import Path

from exploration.cli.episode_options import AGENT_HELP, add_episode_options, episode_overrides
from exploration.distributed.launcher import check_worker_count


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("agent", metavar="AGENT", help=AGENT_HELP)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="where the results go")
    add_episode_options(parser)
    parser.add_argument(
        "--workers", type=int, metavar="N", help="processes (one for each core, if the work pays for it)"
    )
    parser.add_argument("--follow", action="store_true", help="evaluate each checkpoint of a run, into its TensorBoard")
    parser.add_argument(
        "--overwrite", action="store_true", help="replace a different evaluation in DIR, or edited files"
    )


def run(arguments: Namespace) -> None:
    check_worker_count(arguments.workers)
    from tabulate import tabulate

    from exploration.builders.stored import find_agent
    from exploration.evaluation.evaluate import evaluate
    from exploration.evaluation.tables import counted, group_tables, summary_rows

    overrides = episode_overrides(arguments)
    as_asked = partial(evaluate, overwrite=arguments.overwrite, workers=arguments.workers, modules=arguments.modules)
    if arguments.follow:
        from exploration.evaluation.follow import follow

        return follow(Path(arguments.agent), arguments.out, overrides, partial(as_asked, again=False))
    summary = as_asked(find_agent(arguments.agent, overrides), arguments.out)
    for rows in (summary_rows(summary["metrics"]), *group_tables(summary)):
        print(tabulate(rows, "keys", disable_numparse=True), end="\n\n")
    episodes = counted(summary["episodes"], "episode")
    print(f"{episodes} at {summary['steps_per_second']:,.0f} steps a second, in {arguments.out}")
