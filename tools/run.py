"""Takes the command line of habitat-baselines' and OccupancyAnticipation's run.py."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from exploration.cli import main
from exploration.config.loader import translation_of
from mapper.errors import InputError


def run(config: str, run_type: str, flags: list[str], overrides: list[str]) -> int:
    try:
        translation = translation_of(config, overrides)
    except InputError as error:
        print(error, file=sys.stderr)
        return 2
    if translation is None:
        print(f"{config} is not a Habitat config. Use `explore {run_type} {config} --out FOLDER`.", file=sys.stderr)
        return 2
    settings = translation.experiment.settings
    out = Path(str(settings["CHECKPOINT_FOLDER"]))
    if run_type == "eval":
        stored = Path(str(settings["EVAL_CKPT_PATH_DIR"]))
        out = stored.parent / f"{stored.name}-{Path(config).stem}-{settings['EVAL.SPLIT']}"
    return main([run_type, config, "--out", str(out), *flags, *overrides])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--exp-config", required=True, metavar="FILE")
    parser.add_argument("--run-type", required=True, choices=["train", "eval"])
    parser.add_argument("--import", dest="modules", action="append", default=[], metavar="MODULE")
    parser.add_argument("opts", nargs=argparse.REMAINDER, metavar="KEY VALUE")
    given = parser.parse_args()
    raise SystemExit(run(given.exp_config, given.run_type, [f"--import={name}" for name in given.modules], given.opts))
