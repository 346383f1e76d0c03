"""Newly trained explorers against `frontier`: `occant_depth` with other seeds or without a part, or `heat_map`."""

from __future__ import annotations

from pathlib import Path

from compare_explorers import common_arguments, compare, trained

from exploration.config import load_config

STEPS = load_config("occant_depth").TRAIN.TOTAL_STEPS
#: Occupancy Anticipation's kind of U-Net. Its optimiser stays that of `completion`, and has not been tuned for it.
ONE_FRAME = (
    *("MAPPER.ANTICIPATOR", "depth", "MAPPER.ANTICIPATE_EVERY", 4, "MAPPER.PATCH", 4, "MAPPER.LEVELS", 2),
    *("MAPPER.REPLAY_SIZE", 20_000, "MAPPER.REPLAY_EVERY", 8, "MAPPER.BATCH_SIZE", 32),
)


def seeds(folder: Path) -> dict[str, tuple[str, ...]]:
    half = ("occant_depth", "TRAIN.TOTAL_STEPS", STEPS // 2)
    return {f"seed {seed}": (trained(folder, f"seed-{seed}", *half, "SEED", seed),) for seed in (1, 2)}


def ablations(folder: Path) -> dict[str, tuple[str, ...]]:
    def run(name: str, *keys: object) -> tuple[str]:
        return (trained(folder, name, "occant_depth", "TRAIN.TOTAL_STEPS", STEPS // 4, *keys),)

    unguessed = run("no-guesses", "MAPPER.ANTICIPATOR", "none")
    return {
        "all three parts": run("whole"),
        "no guesses": unguessed,
        "guesses by dilation": (*unguessed, "MAPPER.ANTICIPATOR", "dilated", "MAPPER.ANTICIPATE_EVERY", "4"),
        "guesses from one frame": run("one-frame", *ONE_FRAME),
        "`frontier`'s goals": run("frontier-goals", "GLOBAL.POLICY", "frontier"),
        "the follower": run("follower", "LOCAL.POLICY", "follower"),
    }


def heat_map(folder: Path) -> dict[str, tuple[str, ...]]:
    return {"`heat_map`": (trained(folder, "heat-map", "heat_map", "TRAIN.TOTAL_STEPS", STEPS // 3),)}


if __name__ == "__main__":
    tables = {"seeds": seeds, "ablations": ablations, "heat_map": heat_map}
    parser = common_arguments(__doc__)
    parser.add_argument("table", choices=tables)
    arguments = vars(parser.parse_args())
    compare({"`frontier`": ("frontier",), **tables[arguments.pop("table")](arguments["folder"])}, **arguments)
