"""Run the commands that docs/results.md names, and put the tables that they print under them.

Such a command stands alone on a line, in backticks, and is followed by as many tables as it prints.
"""

from __future__ import annotations

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
_TABLE = r"(?:^\|.*\n)+"
_COMMAND_AND_TABLES = re.compile(rf"^`python (tools/[^`]+)`\n((?:\n{_TABLE})*)", re.MULTILINE)


def tables_of(command: str, data: Path) -> str:
    words = [re.sub("^DATA/", lambda _: f"{data.resolve()}/", word) for word in shlex.split(command)]
    output = subprocess.run([sys.executable, *words], cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True).stdout
    return "".join(
        "\n" + re.sub("-{4,}", "---", re.sub(" +", " ", one)) for one in re.findall(_TABLE, output, re.MULTILINE)
    )


def with_tables(text: str, command: str, tables: str) -> str:
    return _COMMAND_AND_TABLES.sub(lambda old: f"`python {command}`\n{tables}" if old[1] == command else old[0], text)


def update(only: str, data: Path) -> None:
    """The page is written after each command, so that an interruption loses no other's tables."""
    page = ROOT / "docs" / "results.md"
    for command, _ in _COMMAND_AND_TABLES.findall(page.read_text(encoding="utf-8")):
        if re.search(only, command):
            print(command, file=sys.stderr)
            tables = tables_of(command, data)
            page.write_text(with_tables(page.read_text(encoding="utf-8"), command, tables), encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="?", default="", metavar="PATTERN", help="run only the commands that match")
    parser.add_argument("--data", type=Path, required=True, help="the folder that DATA stands for")
    update(**vars(parser.parse_args()))
