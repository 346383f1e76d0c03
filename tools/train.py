"""Train an agent. This script takes the same arguments as `explore train`."""

import sys

from exploration.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["train", *sys.argv[1:]]))
