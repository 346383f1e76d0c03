"""The same as `explore viz`."""

import sys

from exploration.cli import main

if __name__ == "__main__":
    raise SystemExit(main(["viz", *sys.argv[1:]]))
