"""Write report.html: an evaluation's curves, maps, player and videos, or a training run's curves."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    """Declare the arguments of `explore viz`."""
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="A folder written by `explore eval` or `explore train`."
    )
    parser.add_argument(
        "--episodes",
        nargs="+",
        default=[],
        metavar="NAME",
        help="The episodes that get a figure and videos. The default is the worst and the best.",
    )
    parser.add_argument("--no-video", action="store_true", help="Leave out the videos.")
    parser.add_argument(
        "--overwrite", action="store_true", help="Replace pictures in DIR even if you made or edited them."
    )


def run(arguments: Namespace) -> None:
    """Draw the folder's pictures, and print the path of its report."""
    from exploration.viz.folders import draw_evaluation, draw_run

    folder = arguments.folder
    is_training_run = (folder / "metrics.jsonl").exists() and not (folder / "summary.json").exists()
    if is_training_run:
        report = draw_run(folder, arguments.overwrite)
    else:
        report = draw_evaluation(
            folder, arguments.episodes, videos=not arguments.no_video, overwrite=arguments.overwrite
        )
    print(report)
