"""Train explorers anew, and compare them with `frontier` on the same egocentric window.

The table `seeds` trains `occant_depth` with other seeds, `ablations` trains it without one part at a time, and
`heat_map` trains the config of that name. Runs and evaluations that are already in FOLDER are not repeated.
"""

from __future__ import annotations

from pathlib import Path

from cached_runs import Variant, train_once
from compare_explorers import compare, comparison_parser

from exploration.config import load_config

#: The length of the run that made the shipped `occant_depth`. The runs here are shorter.
SHIPPED_STEPS = load_config("occant_depth").TRAIN.TOTAL_STEPS
#: A U-Net over one frame, as in Occupancy Anticipation. Its optimiser is still the one tuned for `completion`.
SINGLE_FRAME_ANTICIPATOR = {
    "MAPPER.ANTICIPATOR": "depth",
    "MAPPER.ANTICIPATE_EVERY": 4,
    "MAPPER.PATCH": 4,
    "MAPPER.LEVELS": 2,
    "MAPPER.REPLAY_SIZE": 20_000,
    "MAPPER.REPLAY_EVERY": 8,
    "MAPPER.BATCH_SIZE": 32,
}


def train_other_seeds(folder: Path) -> dict[str, Variant]:
    """Train `occant_depth` with two more seeds, and return the runs by the titles of their rows."""
    variants = {}
    for seed in (1, 2):
        keys = {"TRAIN.TOTAL_STEPS": SHIPPED_STEPS // 2, "SEED": seed}
        variants[f"seed {seed}"] = Variant(train_once(folder, f"seed-{seed}", "occant_depth", keys))
    return variants


def train_ablations(folder: Path) -> dict[str, Variant]:
    """Train `occant_depth` whole and with each part replaced, and return the runs by the titles of their rows."""

    def train(name: str, keys: dict[str, object]) -> str:
        return train_once(folder, name, "occant_depth", {"TRAIN.TOTAL_STEPS": SHIPPED_STEPS // 4, **keys})

    without_anticipator = train("no-predictions", {"MAPPER.ANTICIPATOR": "none"})
    # Dilation has no weights, so it needs no run of its own.
    dilation = {"MAPPER.ANTICIPATOR": "dilated", "MAPPER.ANTICIPATE_EVERY": 4}
    return {
        "all three parts": Variant(train("whole", {})),
        "no predictions": Variant(without_anticipator),
        "predictions by dilation": Variant(without_anticipator, dilation),
        "predictions from one frame": Variant(train("one-frame", SINGLE_FRAME_ANTICIPATOR)),
        "`frontier`'s goals": Variant(train("frontier-goals", {"GLOBAL.POLICY": "frontier"})),
        "the follower": Variant(train("follower", {"LOCAL.POLICY": "follower"})),
    }


def train_heat_map(folder: Path) -> dict[str, Variant]:
    """Train `heat_map`, and return the run by the title of its row."""
    run = train_once(folder, "heat-map", "heat_map", {"TRAIN.TOTAL_STEPS": SHIPPED_STEPS // 3})
    return {"`heat_map`": Variant(run)}


TABLES = {"seeds": train_other_seeds, "ablations": train_ablations, "heat_map": train_heat_map}

if __name__ == "__main__":
    parser = comparison_parser(__doc__)
    parser.add_argument("table", choices=TABLES, help="the set of agents to train")
    arguments = vars(parser.parse_args())
    train_variants = TABLES[arguments.pop("table")]
    baseline = Variant("frontier", {"MAPPER.METHOD": "window"})
    compare({"`frontier`, egocentric window": baseline, **train_variants(arguments["folder"])}, **arguments)
