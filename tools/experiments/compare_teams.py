"""Measure what more robots gain, and what coordinating them adds.

Evaluations that are already in FOLDER are not run again.
"""

from __future__ import annotations

import argparse
from collections.abc import Mapping
from pathlib import Path

from cached_runs import Variant, evaluate_once
from tabulate import tabulate

from exploration.evaluation.files import Evaluation, folder_names
from exploration.metrics.statistics import bootstrap_interval, with_interval

UNCOORDINATED = {"TEAM.SHARED_MAP": "false", "TEAM.ASSIGN": "false"}
#: The teams of each size. The others are compared with the first.
VARIANTS = {
    "`frontier`, uncoordinated": Variant("frontier", UNCOORDINATED),
    "`occant_depth`, uncoordinated": Variant("occant_depth", UNCOORDINATED),
    "`frontier`": Variant("frontier"),
    "`team`": Variant("team"),
}


def evaluate_team(variant: Variant, team_size: int, keys: Mapping[str, object], folder: Path) -> Evaluation:
    """Evaluate a team of `team_size` robots, in a folder inside `folder` that is named after it."""
    [name] = folder_names([f"{variant.description} {team_size}"])
    return evaluate_once(variant, {**keys, "ENV.NUM_AGENTS": team_size}, folder / name)


def team_figures(team: Evaluation, single_robot: Evaluation, baseline: Evaluation) -> list[str]:
    """Return a team's cells, which compare its time with a single robot's and its coverage with the baseline's."""
    metrics = team.summary["metrics"]
    steps_to_90 = metrics["steps_to_90"]
    single_steps_to_90 = single_robot.summary["metrics"]["steps_to_90"]
    gains = team.values["coverage_auc"] - baseline.values["coverage_auc"]
    gain = with_interval(gains.mean(), bootstrap_interval(gains, team.scenes), "+.3f")
    return [
        f"{steps_to_90['mean']:.0f}",
        f"{steps_to_90['mean'] / single_steps_to_90['mean']:.2f}",
        f"{steps_to_90['reached']:.0%}",
        f"{team.values['coverage_auc'].mean():.3f}",
        "" if team is baseline else gain,
        f"{metrics['overlap']['mean']:.2f}" if "overlap" in metrics else "",
    ]


def compare(folder: Path, scenes: list[str], match: str, episodes: int, steps: int, robots: list[int]) -> None:
    """Print a row for one robot alone, and then for each variant at each team size in `robots`."""
    if match:
        scenes = [str(path) for scene_folder in scenes for path in sorted(Path(scene_folder).glob(match))]
    keys = {"ENV.SCENES": scenes, "EVAL.EPISODES": episodes, "EVAL.EPISODE_STEPS": steps, "EVAL.VIEWS": 0}
    single_robot = evaluate_team(Variant("frontier"), 1, keys, folder)
    rows = [["`frontier`", "1", *team_figures(single_robot, single_robot, baseline=single_robot)]]
    for team_size in robots:
        teams = [evaluate_team(variant, team_size, keys, folder) for variant in VARIANTS.values()]
        for title, team in zip(VARIANTS, teams):
            rows.append([title, str(team_size), *team_figures(team, single_robot, baseline=teams[0])])
    headings = [
        "agent",
        "robots",
        "`steps_to_90`",
        "against one",
        "reached",
        "`coverage_auc`",
        "against the first",
        "`overlap`",
    ]
    print(tabulate(rows, headings, "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the evaluations are kept")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"], help="the scenes to evaluate in")
    parser.add_argument("--match", default="", metavar="GLOB", help="use only what matches this in the scenes' folders")
    parser.add_argument("--episodes", type=int, default=4, help="the number of episodes in each scene")
    parser.add_argument("--steps", type=int, default=1000, help="the step limit of an episode")
    parser.add_argument("--robots", type=int, nargs="+", default=[2, 4], help="the team sizes")
    compare(**vars(parser.parse_args()))
