"""Print the table of Active Neural SLAM and Occupancy Anticipation: their mappers, with and without noise.

Every row is driven by the same policies, so that only the mapper differs. The learned rows use the shipped weights.
Runs and evaluations that are already in FOLDER are not repeated.
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path

from cached_runs import Variant, evaluate_once, train_once
from tabulate import tabulate

from exploration.evaluation.files import Evaluation
from exploration.metrics.statistics import bootstrap_interval, with_interval

#: The papers' episodes have this length.
EPISODE_STEPS = 500
#: The values of ENV.NOISE, by the titles of their parts of the table.
NOISES = {"none": "none", "noisy": "rough"}
#: The configs of the rows, by the papers' names for them. The first is the baseline.
ROWS = {
    "ANS (depth)": "mapper_ans_depth",
    "ANS (RGB)": "mapper_ans_rgb",
    "OccAnt (RGB)": "mapper_occant_rgb",
    "OccAnt (depth)": "mapper_occant_depth",
    "OccAnt (RGB-D)": "mapper_occant_rgbd",
    "OccAnt (ground truth)": "mapper_occant_gt",
}
#: The rows whose mappers have no weights.
UNTRAINED_CONFIGS = ("mapper_ans_depth", "mapper_occant_gt")
#: No weights are shipped for these rows, since they would contain the ResNet's.
RESNET_ROWS = {
    "OccAnt (RGB), ResNet": "mapper_occant_rgb_resnet",
    "OccAnt (RGB-D), ResNet": "mapper_occant_rgbd_resnet",
}
HEADINGS = [
    "noise",
    "mapper",
    "map accuracy, m²",
    "against ANS (depth)",
    "map error, m²",
    "IoU",
    "area seen, m²",
    "steps",
]


def scores(evaluation: Evaluation, baseline: Evaluation) -> list[str]:
    """Return the figures of one row, with the paired difference in map accuracy from the baseline."""
    values = evaluation.values
    gains_m2 = values["map_accuracy_m2"] - baseline.values["map_accuracy_m2"]
    gain = with_interval(gains_m2.mean(), bootstrap_interval(gains_m2, evaluation.scenes), "+.1f")
    return [
        f"{values['map_accuracy_m2'].mean():.1f}",
        "" if evaluation is baseline else gain,
        f"{values['map_error_m2'].mean():.1f}",
        f"{values['iou'].mean():.3f}",
        f"{values['area_seen_m2'].mean():.1f}",
        f"{values['steps'].mean():.0f}",
    ]


def choose_agents(folder: Path, resnet: bool, train: list[str] | None) -> dict[str, str]:
    """Return each row's config or run folder by its title, after training the rows that need it.

    Args:
        folder: Where the runs are kept.
        resnet: Whether to add the rows with a pretrained ResNet, which are always trained.
        train: Config keys and their values in turn, with which every learned row is trained. With None, the shipped
            weights are used.
    """
    words = train or []
    keys = dict(zip(words[::2], words[1::2]))
    agents = dict(ROWS)
    for title, config in ROWS.items():
        if train is not None and config not in UNTRAINED_CONFIGS:
            agents[title] = train_once(folder, config, config, keys)
    if resnet:
        for title, config in RESNET_ROWS.items():
            agents[title] = train_once(folder, config, config, keys)
    return agents


def compare(agents: Mapping[str, str], folder: Path, scenes: list[str], episodes: int, workers: int | None) -> None:
    """Evaluate the agents on the same episodes under each noise, and print the table. The first is the baseline."""
    keys = {"ENV.SCENES": scenes, "EVAL.EPISODES": episodes, "EVAL.EPISODE_STEPS": EPISODE_STEPS, "EVAL.VIEWS": 0}
    rows = []
    for noise_title, noise in NOISES.items():
        setting_folder = folder / f"{Path(scenes[0]).name}-{episodes}-{noise}"
        evaluations = [
            evaluate_once(Variant(agent), {**keys, "ENV.NOISE": noise}, setting_folder / Path(agent).name, workers)
            for agent in agents.values()
        ]
        for title, evaluation in zip(agents, evaluations):
            rows.append([noise_title, title, *scores(evaluation, evaluations[0])])
    print(tabulate(rows, HEADINGS, "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where runs and evaluations are kept")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"], help="the scenes to evaluate in")
    parser.add_argument("--episodes", type=int, default=1, help="the number of episodes in each scene")
    parser.add_argument("--workers", type=int, help="the number of processes for each evaluation")
    parser.add_argument("--resnet", action="store_true", help="train and add the rows with a pretrained ResNet-18")
    parser.add_argument(
        "--train", nargs="*", metavar="KEY VALUE", help="train the learned rows anew, with any overrides that follow"
    )
    arguments = vars(parser.parse_args())
    if len(arguments["train"] or []) % 2:
        parser.error("--train takes keys and their values in turn.")
    chosen = choose_agents(arguments["folder"], arguments.pop("resnet"), arguments.pop("train"))
    compare(chosen, **arguments)
