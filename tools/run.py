"""Takes the command line of habitat-baselines' and OccupancyAnticipation's run.py."""

from __future__ import annotations

import argparse
import sys
from pathlib import Path

from exploration.cli import main
from exploration.config.loader import translation_of
from mapper.errors import InputError


def run(config: str, run_type: str, flags: list[str], overrides: list[str]) -> int:
    # Flags may also follow the overrides.
    first_flag = next((index for index, word in enumerate(overrides) if word.startswith("--")), None)
    try:
        translation = translation_of(config, overrides[:first_flag])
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
    parser.add_argument("--out", metavar="FOLDER", help="in place of the one that the config names")
    parser.add_argument("--workers", metavar="N")
    parser.add_argument("--overwrite", action="store_true", help="replace a different evaluation")
    parser.add_argument("opts", nargs=argparse.REMAINDER, metavar="KEY VALUE")
    given = parser.parse_args()
    flags = [f"--{name}={value}" for name in ("out", "workers") if (value := getattr(given, name))]
    flags += [*(f"--import={name}" for name in given.modules), *["--overwrite"] * given.overwrite]
    raise SystemExit(run(given.exp_config, given.run_type, flags, given.opts))
