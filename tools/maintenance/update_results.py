"""Run the commands that docs/results.md names, and replace the tables below each with those that it prints.

Such a command stands alone on a line, in backticks, and is followed by as many tables as it prints.
"""

from __future__ import annotations

import argparse
import importlib.util
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
RESULTS_PAGE = ROOT / "docs" / "results.md"
#: The page's commands write this in place of the folder that holds the scenes.
_DATA_PREFIX = "DATA/"
#: This script is run only where habitat-sim is installed.
_NEEDS_HABITAT_SIM = "compare_habitat.py"
#: This script fails if an episode stalls, and its table is a result all the same.
_FAILS_ON_A_FINDING = "check_stalls.py"
_TABLE = r"(?:^\|.*\n)+"
_COMMAND_AND_TABLES = re.compile(rf"^`python (?P<command>tools/[^`]+)`\n(?:\n{_TABLE})*", re.MULTILINE)


def tables_of(command: str, data: Path) -> str:
    """Run a script's command line, and return the Markdown tables that it prints, each after an empty line."""
    words = []
    for word in shlex.split(command):
        is_in_data = word.startswith(_DATA_PREFIX)
        words.append(f"{data.resolve()}/{word.removeprefix(_DATA_PREFIX)}" if is_in_data else word)
    process = subprocess.run([sys.executable, *words], cwd=ROOT, check=False, stdout=subprocess.PIPE, text=True)
    tables = re.findall(_TABLE, process.stdout, re.MULTILINE)
    if not (tables and _FAILS_ON_A_FINDING in command):
        process.check_returncode()
    return "".join(f"\n{_without_padding(table)}" for table in tables)


def _without_padding(table: str) -> str:
    """Remove the spaces and dashes that align a table's columns."""
    return re.sub("-{4,}", "---", re.sub(" +", " ", table))


def with_tables(text: str, command: str, tables: str) -> str:
    """Return the page's text with `tables` in place of the tables that follow `command`."""

    def renewed(section: re.Match[str]) -> str:
        return f"`python {command}`\n{tables}" if section["command"] == command else section[0]

    return _COMMAND_AND_TABLES.sub(renewed, text)


def update(only: str, data: Path) -> None:
    """Renew the tables of each command that matches the regular expression `only`.

    The page is written after each command, so that an interruption does not lose the tables made so far.
    """
    for command in _COMMAND_AND_TABLES.findall(RESULTS_PAGE.read_text(encoding="utf-8")):
        if _NEEDS_HABITAT_SIM in command and importlib.util.find_spec("habitat_sim") is None:
            print(f"Left as it is, since habitat-sim is not installed: {command}", file=sys.stderr)
        elif re.search(only, command):
            print(command, file=sys.stderr)
            tables = tables_of(command, data)
            text = RESULTS_PAGE.read_text(encoding="utf-8")
            RESULTS_PAGE.write_text(with_tables(text, command, tables), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", metavar="PATTERN", help="run only the commands that match")
    parser.add_argument("--data", type=Path, required=True, help="the folder that DATA stands for")
    update(**vars(parser.parse_args()))
