"""Compare explorers with a lidar of 20 m by the distance that they drive, in the setting of DARE's test maps.

MAPS is a folder of ROS maps. If it holds `starts.json`, the episodes of that file are run. If it holds
`peer_paths.csv`, the distances of another planner are printed too. That file has a row for each `map`, with the columns
`tour_planner_to_90_m`, `tour_planner_to_99_m` and `tour_planner_total_m`.

Evaluations that are already in FOLDER are not run again.
"""

from __future__ import annotations

import argparse
import csv
from pathlib import Path
from typing import NamedTuple

import numpy as np
from cached_runs import Variant, evaluate_once
from compare_explorers import relative_gain
from tabulate import tabulate

from exploration.evaluation.files import Evaluation, folder_names
from mapper.errors import InputError

#: The robot and the sensor of DARE and ARiADNE, as near as our keys come.
SETTING = {
    "ENV.RANGE_SENSOR": "lidar",
    "LIDAR.RANGE_M": 20.0,
    "LIDAR.BEAMS": 720,
    "METRICS.VIEW": "sensor",
    "MAPPER.CELL_SIZE_M": 0.2,
    "ROBOT.FORWARD_M": 1.0,
    "ROBOT.RADIUS_M": 0.4,
    "EVAL.EPISODE_STEPS": 4000,
    "EVAL.EPISODES": 1,
    "EVAL.VIEWS": 0,
}
#: The first is the baseline.
EXPLORERS = {
    "`frontier_lidar`, with no stop rule": Variant("frontier_lidar", {"GLOBAL.LEFTOVER_SHARE": 0.0}),
    "`frontier_lidar`": Variant("frontier_lidar"),
    "`tour_lidar`": Variant("tour_lidar"),
    "`visibility_lidar`": Variant("visibility_lidar"),
    "`lookahead_lidar`": Variant("lookahead_lidar"),
}


class Paths(NamedTuple):
    """One explorer's distances, each with a value for every episode. They are NaN for a level that it did not reach."""

    to_90_m: np.ndarray
    to_99_m: np.ndarray
    to_stop_m: np.ndarray


def paths_of(evaluation: Evaluation) -> Paths:
    """Return the distances of an evaluation's episodes."""
    return Paths(*(evaluation.values[metric] for metric in ("path_to_90_m", "path_to_99_m", "path_m")))


def read_peer_paths(file: Path, scenes: list[str]) -> Paths:
    """Return the peer's distances in the order of `scenes`, which are the paths of the maps' files."""
    columns = ("tour_planner_to_90_m", "tour_planner_to_99_m", "tour_planner_total_m")
    try:
        with file.open(newline="", encoding="utf-8-sig") as lines:
            by_map = {row["map"]: row for row in csv.DictReader(lines)}
        return Paths(*(np.array([float(by_map[Path(scene).stem][name]) for scene in scenes]) for name in columns))
    except (KeyError, TypeError, ValueError, csv.Error) as error:
        raise InputError(f"{file} needs a row for each map, with numbers for {', '.join(columns)}: {error!r}") from None


def table_row(title: str, paths: Paths, baseline: Paths, scenes: list[str]) -> list[str]:
    """Return an explorer's row. A mean is left out unless every episode got there, since it would flatter the rest."""

    def mean(values: np.ndarray) -> str:
        return "" if np.isnan(values).any() else f"{values.mean():.0f}"

    reached = ~np.isnan(paths.to_99_m)
    is_comparable = reached.all() and not np.isnan(baseline.to_99_m).any()
    return [
        title,
        mean(paths.to_90_m),
        mean(paths.to_99_m),
        relative_gain(paths.to_99_m, baseline.to_99_m, scenes) if is_comparable else "",
        mean(paths.to_stop_m),
        f"{reached.sum()} of {len(reached)}",
    ]


def compare(folder: Path, maps: Path, only: str, limit: int, workers: int | None) -> None:
    """Evaluate the baseline and the explorers whose titles contain `only`, and print a row for each."""
    starts = maps / "starts.json"
    keys = {**SETTING, "ENV.SCENES": [str(starts if starts.exists() else maps)], "EVAL.MAX_EPISODES": limit}
    titles = [title for index, title in enumerate(EXPLORERS) if index == 0 or only in title]
    names = folder_names([EXPLORERS[title].description for title in titles])
    evaluations = [
        evaluate_once(EXPLORERS[title], keys, folder / maps.resolve().name / name, workers)
        for title, name in zip(titles, names)
    ]
    scenes = evaluations[0].scenes
    paths = {title: paths_of(evaluation) for title, evaluation in zip(titles, evaluations)}
    if (maps / "peer_paths.csv").exists():
        paths["the peer's tour planner"] = read_peer_paths(maps / "peer_paths.csv", scenes)
    rows = [table_row(title, row_paths, paths[titles[0]], scenes) for title, row_paths in paths.items()]
    headings = ["explorer", "m to 90%", "m to 99%", "against the first", "m to the stop", "reached 99%"]
    print(tabulate(rows, headings, "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the evaluations are kept")
    parser.add_argument("maps", type=Path, metavar="MAPS", help="the folder of maps")
    parser.add_argument("--only", default="", metavar="TEXT", help="beside the baseline, only the rows with this text")
    parser.add_argument("--limit", type=int, default=0, help="the most episodes to run; 0 runs all")
    parser.add_argument("--workers", type=int, help="the number of processes for each evaluation")
    try:
        compare(**vars(parser.parse_args()))
    except InputError as error:
        parser.error(str(error))
