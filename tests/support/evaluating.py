"""Running `explore eval` from a test."""

import csv
import json
from pathlib import Path

from exploration.cli import main
from tests.support.worlds import build

#: A user's module of agents, for `module:Class` on the command line.
AGENTS = Path(__file__).with_name("outside_agents.py")
#: The free cells, [y, x], of an L-shaped corridor.
L_SHAPE = build(8, 8, floors=[(1, 1, 7, 2.5), (5.5, 1, 7, 7)]).height_cm == 0


def table(path):
    """Return the rows of a CSV file, each as a dict of texts."""
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def evaluate(out, *words, agent="frontier"):
    """Run `explore eval` with more `words`, and return the rows of episodes.csv and the content of summary.json."""
    assert main(["eval", str(agent), "--out", str(out), *map(str, words)]) == 0
    return table(out / "episodes.csv"), json.loads((out / "summary.json").read_text())
