"""The entry point of `python -m exploration`, which is the same as the `explore` command."""

from exploration.cli import main

raise SystemExit(main())
