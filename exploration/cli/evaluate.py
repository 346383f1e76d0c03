"""Evaluate an agent on a set of scenes. After a crash, the same command runs the missing episodes."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

from exploration.cli.options import add_agent_argument, add_episode_options, add_override_options, episode_overrides
from exploration.distributed.launcher import check_worker_count


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore eval`."""
    add_agent_argument(parser)
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="The folder for the results.")
    add_episode_options(parser)
    parser.add_argument(
        "--workers",
        type=int,
        metavar="N",
        help="The number of processes. The default is one for each core, if there is enough work and memory for them.",
    )
    parser.add_argument(
        "--follow",
        action="store_true",
        help="Evaluate each checkpoint of a run as it appears, and log the results to the run's TensorBoard.",
    )
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="Replace a different evaluation in DIR, and result files that you have edited.",
    )
    add_override_options(parser)


def run(arguments: Namespace) -> None:
    """Evaluate the agent and print the summary or, with `--follow`, evaluate each checkpoint of its run."""
    check_worker_count(arguments.workers)

    from exploration.agents.external import is_class_name
    from exploration.builders.stored import find_agent
    from exploration.cli.first_run import compiling_ahead
    from exploration.evaluation.evaluate import evaluate

    overrides = episode_overrides(arguments)
    evaluate_as_asked = partial(
        evaluate, overwrite=arguments.overwrite, workers=arguments.workers, modules=arguments.modules
    )
    if arguments.follow:
        from exploration.evaluation.follow import follow

        # A checkpoint that an earlier `--follow` has evaluated is not run again.
        follow(Path(arguments.agent), arguments.out, overrides, partial(evaluate_as_asked, again=False))
    else:
        stored = find_agent(arguments.agent, overrides)
        has_user_code = arguments.modules or is_class_name(stored.name)
        with nullcontext() if has_user_code else compiling_ahead(stored.config):
            summary = evaluate_as_asked(stored, arguments.out)
        _print_summary(summary, arguments.out)


def _print_summary(summary: Mapping[str, Any], out: Path) -> None:
    from tabulate import tabulate

    from exploration.evaluation.tables import counted, group_tables, summary_rows

    for rows in [summary_rows(summary["metrics"]), *group_tables(summary)]:
        print(tabulate(rows, headers="keys", disable_numparse=True), end="\n\n")
    episodes = counted(summary["episodes"], "episode")
    print(f"{episodes} at {summary['steps_per_second']:,.0f} steps a second, in {out}")
