"""Measure how much a network could add to `lookahead`, by telling parts of its search the true layout.

Evaluations that are already in FOLDER are not run again.
"""

from __future__ import annotations

import argparse
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from cached_runs import Variant, evaluate_once
from compare_explorers import relative_gain
from tabulate import tabulate
from yacs.config import CfgNode

from exploration.builders.agents import GLOBAL_POLICIES
from exploration.builders.lookahead import LAYOUT_MODELS, build_lookahead_policy
from exploration.evaluation.files import folder_names
from policies.goals import GlobalSituation
from policies.goals.lookahead.crop import OPAQUE, UNMAPPED, Crop
from policies.goals.lookahead.layout import FadingLayout, TrueLayout, fade_with_depth
from policies.goals.lookahead.policy import LookaheadGoals
from policies.goals.lookahead.searcher import Searcher

HEADINGS = ["agent", "`coverage_auc`", "against `lookahead`"]
#: The first is the baseline.
AGENTS = {
    "`lookahead`": Variant("lookahead"),
    "`lookahead_learned`": Variant("lookahead_learned"),
    "true chances": Variant("lookahead", {"LOOKAHEAD.LAYOUT": "true_chances"}),
    "true value": Variant("lookahead", {"GLOBAL.POLICY": "true_value"}),
    "true edge": Variant("lookahead", {"LOOKAHEAD.LAYOUT": "true_edge"}),
    "true layout": Variant("lookahead", {"LOOKAHEAD.LAYOUT": "truth"}),
}


def with_true_walls(situation: GlobalSituation, row: int, crop: Crop) -> Crop:
    """Return a copy of a crop in which the unmapped walls are marked too."""
    with_walls = crop._replace(flags=crop.flags.copy())
    TrueLayout().floor_chances(situation, row, with_walls)
    return with_walls


@dataclass(frozen=True)
class TrueChances:
    """Is told the layout, but passes on only chances of floor, as a perfect predictor in `LearnedLayout` would.

    Attributes:
        first_chance: The chance at the edge of the mapped floor. It is too low for the search to drive there.
        fade_m: It falls evenly, to 0 at this depth along the true way.
        reach_m: How far beyond the box around all that is mapped it is told of floor.
        sensors: What it needs in the observation.
    """

    first_chance: float = 0.94
    fade_m: float = 12.0
    reach_m: float = 8.0
    sensors: frozenset[str] = TrueLayout.sensors

    def floor_chances(self, situation: GlobalSituation, row: int, crop: Crop) -> np.ndarray:
        """Return the chance [y, x] of floor at each sample of a crop, which is left as it is."""
        with_walls = with_true_walls(situation, row, crop)
        return fade_with_depth(with_walls, np.ones(crop.samples.shape, np.uint8), self.first_chance, self.fade_m)


@dataclass(frozen=True)
class TrueEdge:
    """Is told the layout just beyond the edge of the mapped floor, and goes on from there by `FadingLayout`'s rule.

    Attributes:
        depth_m: It is told of the floor to this depth along the true way, and of one block more.
        reach_m: How far beyond the box around all that is mapped it expects floor.
        sensors: What it needs in the observation.
    """

    depth_m: float = 0.35
    reach_m: float = FadingLayout.reach_m
    sensors: frozenset[str] = TrueLayout.sensors

    def floor_chances(self, situation: GlobalSituation, row: int, crop: Crop) -> np.ndarray:
        """Return the chance [y, x] of floor at each sample of a crop, and put the nearest walls into the crop."""
        with_walls = with_true_walls(situation, row, crop)
        is_near = fade_with_depth(with_walls, np.ones(crop.samples.shape, np.uint8), 1.0, self.depth_m) > 0
        told_blocks = cv2.dilate(is_near.view(np.uint8), np.ones((3, 3), np.uint8)).view(bool)
        is_told = told_blocks.repeat(crop.stride, axis=0).repeat(crop.stride, axis=1)
        crop.flags[is_told] = with_walls.flags[is_told]

        as_if_mapped = crop._replace(flags=crop.flags & ~(is_told * np.uint8(UNMAPPED)))
        beyond = FadingLayout().floor_chances(situation, row, as_if_mapped)
        return np.where(told_blocks, (crop.samples & OPAQUE) == 0, beyond)


class TrueValueSearcher(Searcher):
    """Is told the layout for the value past its horizon, and for nothing else."""

    def renew_value_field(self, situation: GlobalSituation, row: int) -> None:
        """Work out a robot's value past the horizon anew, from the true layout."""
        told = Searcher(self.robot, self.window, self.range_m, TrueLayout(), self.value, self.settings)
        told.renew_value_field(situation, row)


def build_true_value_policy(config: CfgNode) -> LookaheadGoals:
    """Return `lookahead`'s policy with a `TrueValueSearcher`."""
    policy = build_lookahead_policy(config)
    plain = policy.searcher
    layout = FadingLayout(sensors=TrueLayout.sensors)
    searcher = TrueValueSearcher(plain.robot, plain.window, plain.range_m, layout, plain.value, plain.settings)
    return replace(policy, searcher=searcher)


def measure(folder: Path, scenes: list[str], episodes: int, steps: int, seed: int, only: list[str]) -> None:
    """Evaluate the baseline and the agents whose titles contain one of `only`, and print a row for each."""
    LAYOUT_MODELS["true_chances"] = lambda config: TrueChances()
    LAYOUT_MODELS["true_edge"] = lambda config: TrueEdge()
    GLOBAL_POLICIES["true_value"] = build_true_value_policy
    scenes = [scene if scene.startswith("generated:") else str(Path(scene).resolve()) for scene in scenes]
    keys = {
        "ENV.SCENES": scenes,
        "EVAL.EPISODES": episodes,
        "EVAL.EPISODE_STEPS": steps,
        "EVAL.VIEWS": 0,
        "SEED": seed,
        "THREADS": 1,
    }
    titles = [title for index, title in enumerate(AGENTS) if index == 0 or any(word in title for word in only)]
    names = folder_names([AGENTS[title].description for title in titles])
    setting_folder = folder / f"{Path(scenes[0]).name}-{episodes}-{steps}-{seed}"
    # Only this process has the parts that were registered above.
    evaluations = [
        evaluate_once(AGENTS[title], keys, setting_folder / name, workers=1) for title, name in zip(titles, names)
    ]

    baseline = evaluations[0].values["coverage_auc"]
    rows = []
    for title, evaluation in zip(titles, evaluations):
        areas = evaluation.values["coverage_auc"]
        rows.append([title, f"{areas.mean():.3f}", relative_gain(areas, baseline, evaluation.scenes)])
    print(tabulate(rows, HEADINGS, "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the evaluations are kept")
    parser.add_argument("--scenes", nargs="+", default=["generated:val"], help="the scenes to evaluate in")
    parser.add_argument("--episodes", type=int, default=1, help="the number of episodes in each scene")
    parser.add_argument("--steps", type=int, default=1000, help="the length of an episode")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the starts")
    parser.add_argument("--only", nargs="+", default=[""], help="run only the rows whose titles contain one of these")
    measure(**vars(parser.parse_args()))
