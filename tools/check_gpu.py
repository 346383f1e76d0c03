"""Check that training and acting work on this machine's GPU, and print how fast they are.

It runs from a checkout, with the interpreter that started it, and needs no network. A stage that fails does not stop
the others. The exit status is 0 if all passed, 1 if any did not, and 2 if packages are missing.
"""

from __future__ import annotations

import argparse
import os
import sys
import tempfile
import time
from pathlib import Path

from gpu_check.packages import download_instructions, install_wheels, missing_packages

ROOT = Path(__file__).resolve().parents[1]


def main() -> int:
    """Run the check, and return its exit status."""
    arguments = _parse_arguments()
    deadline = time.monotonic() + arguments.seconds
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        _put_on_path(ROOT)
        if arguments.wheels:
            install_wheels(arguments.wheels, scratch / "site-packages")
            _put_on_path(scratch / "site-packages")
        missing = missing_packages()
        if missing:
            print(download_instructions(missing, ROOT / "requirements.txt"), file=sys.stderr)
            return 2

        # These modules import some of the packages that were just looked for, so they cannot be imported sooner.
        from gpu_check.plan import plan_stages, speed_table
        from gpu_check.runner import run_stages

        stages = plan_stages(scratch, arguments.dry_run)
        stages = {name: stage for name, stage in stages.items() if arguments.only in name}
        if not stages:
            print(f"No stage has {arguments.only!r} in its name.", file=sys.stderr)
            return 2
        outcomes = run_stages(stages, deadline)
        print(f"\n{speed_table(scratch)}\n")
    for outcome in outcomes:
        print(outcome)
    if arguments.dry_run:
        print("This was a dry run on the CPU. It says nothing about a GPU.")
    return 0 if all(outcome.passed for outcome in outcomes) else 1


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--dry-run", action="store_true", help="run every stage on the CPU, with tiny networks")
    parser.add_argument("--seconds", type=float, default=520, help="the time limit of the whole check (520)")
    parser.add_argument("--wheels", type=Path, metavar="FOLDER", help="wheels to use, without installing them for good")
    parser.add_argument("--only", default="", metavar="TEXT", help="run only the stages with this in their names")
    return parser.parse_args()


def _put_on_path(folder: Path) -> None:
    """Make a folder importable, in this process and in the workers that training starts."""
    sys.path.insert(0, str(folder))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))


if __name__ == "__main__":
    raise SystemExit(main())
