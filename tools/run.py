"""Train or evaluate with the command line and the config files of habitat-baselines or OccupancyAnticipation.

This script stands in for the run.py of those projects. It works out the output folder from the config, and then calls
`explore train` or `explore eval`.
"""

from __future__ import annotations

import argparse
import sys
from itertools import takewhile
from pathlib import Path

from exploration.cli import main
from exploration.config.loader import translation_of
from mapper.errors import InputError

#: The exit status with which `explore`, too, reports a mistake in its input.
INPUT_ERROR_STATUS = 2


def run(config: str, run_type: str, flags: list[str], overrides: list[str]) -> int:
    """Run `explore train` or `explore eval` on a Habitat config, and return its exit status.

    Args:
        config: The path of the Habitat config.
        run_type: "train" or "eval".
        flags: Options for `explore`. An `--out` among them replaces the folder that the config implies.
        overrides: The rest of the command line: KEY VALUE pairs, which more options may follow.
    """
    key_value_pairs = list(takewhile(lambda word: not word.startswith("--"), overrides))
    try:
        translation = translation_of(config, key_value_pairs)
    except InputError as error:
        print(error, file=sys.stderr)
        return INPUT_ERROR_STATUS
    if translation is None:
        print(f"{config} is not a Habitat config. Use `explore {run_type} {config} --out FOLDER`.", file=sys.stderr)
        return INPUT_ERROR_STATUS
    settings = translation.experiment.settings
    if run_type == "eval":
        evaluated_run = Path(str(settings["EVAL_CKPT_PATH_DIR"]))
        out = evaluated_run.parent / f"{evaluated_run.name}-{Path(config).stem}-{settings['EVAL.SPLIT']}"
    else:
        out = Path(str(settings["CHECKPOINT_FOLDER"]))
    return main([run_type, config, "--out", str(out), *flags, *overrides])


def _explore_flags(arguments: argparse.Namespace) -> list[str]:
    """Return the options that are passed on to `explore`."""
    flags = [f"--import={module}" for module in arguments.modules]
    if arguments.out:
        flags.append(f"--out={arguments.out}")
    if arguments.workers:
        flags.append(f"--workers={arguments.workers}")
    if arguments.overwrite:
        flags.append("--overwrite")
    return flags


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--exp-config", required=True, metavar="FILE", help="the experiment's config file")
    parser.add_argument("--run-type", required=True, choices=["train", "eval"], help="what to do with it")
    parser.add_argument(
        "--import", dest="modules", action="append", default=[], metavar="MODULE", help="a module to import first"
    )
    parser.add_argument("--out", metavar="FOLDER", help="write here, and not to the folder that the config names")
    parser.add_argument("--workers", metavar="N", help="the number of processes")
    parser.add_argument("--overwrite", action="store_true", help="replace a different evaluation")
    parser.add_argument("opts", nargs=argparse.REMAINDER, metavar="KEY VALUE", help="overrides of the config")
    arguments = parser.parse_args()
    raise SystemExit(run(arguments.exp_config, arguments.run_type, _explore_flags(arguments), arguments.opts))
