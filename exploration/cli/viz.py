"""Draw an evaluation's maps and coverage, and write report.html."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a folder written by `explore eval`")


def run(arguments: Namespace) -> None:
    from exploration.viz.report import write_report

    print(write_report(arguments.folder))
