"""Train an agent; the same command again resumes the run."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from pathlib import Path


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("config", metavar="CONFIG", help="a YAML file, or the name of a shipped config")
    parser.add_argument("--out", required=True, type=Path, metavar="RUN", help="the run's folder")


def run(arguments: Namespace) -> None:
    from exploration.config import load_config

    config = load_config(arguments.config, arguments.overrides)
    from exploration.training.run import train

    train(config, arguments.out)
