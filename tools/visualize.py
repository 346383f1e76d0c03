"""Draw a run or an evaluation. This script takes the same arguments as `explore viz`."""

import sys

from exploration.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["viz", *sys.argv[1:]]))
