"""Evaluate an agent. This script takes the same arguments as `explore eval`."""

import sys

from exploration.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["eval", *sys.argv[1:]]))
