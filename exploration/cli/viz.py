"""Write report.html, with an evaluation's curves, maps, player and videos, or a run's curves."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", type=Path, metavar="DIR", help="a folder written by `explore eval` or `explore train`"
    )
    parser.add_argument(
        "--episodes", nargs="+", default=[], metavar="NAME", help="get videos and a figure (the worst and the best)"
    )
    parser.add_argument("--no-video", action="store_true", help="leave out the videos")
    parser.add_argument("--overwrite", action="store_true", help="replace pictures in DIR that are yours, or edited")


def run(arguments: Namespace) -> None:
    from exploration.viz.folders import draw_evaluation, draw_run

    folder = arguments.folder
    is_run = (folder / "metrics.jsonl").exists() and not (folder / "summary.json").exists()
    if is_run:
        print(draw_run(folder, arguments.overwrite))
    else:
        print(draw_evaluation(folder, arguments.episodes, not arguments.no_video, arguments.overwrite))
