"""Compare the explorers that look ahead with `frontier`, as it is and as it was released, episode by episode.

Evaluations that are already in FOLDER are not run again.
"""

from __future__ import annotations

import argparse
import hashlib
import json
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path

from cached_runs import Variant, evaluate_once
from compare_explorers import relative_gain
from tabulate import tabulate

from exploration.evaluation.files import Evaluation, folder_names, read_evaluation

HEADINGS = ["agent", "`coverage_auc`", "against the released", "against `lookahead`", "final `coverage`"]


def evaluate_released(checkout: Path, keys: Mapping[str, object], folder: Path) -> Evaluation:
    """Evaluate `frontier` with the source in another checkout, unless `folder` has that evaluation, and return it."""
    commit = subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=checkout, text=True)
    digest = hashlib.sha256(json.dumps([commit, keys]).encode()).hexdigest()
    out = folder / f"released-{digest[:8]}"
    if not (out / "summary.json").exists():
        words = [word for key, value in keys.items() for word in (key, json.dumps(value).strip('"'))]
        command = [sys.executable, "-m", "exploration", "eval", "frontier", "--out", str(out.resolve())]
        subprocess.run([*command, "--workers", "1", *words], cwd=checkout, stdout=sys.stderr, check=True)
    return read_evaluation(out)


def compare(folder: Path, released: Path, agents: list[str], scenes: list[str], episodes: int, noise: str) -> None:
    """Evaluate the agents on the same episodes, and print a row for each."""
    scenes = [scene if scene.startswith("generated:") else str(Path(scene).resolve()) for scene in scenes]
    keys = {"ENV.SCENES": scenes, "EVAL.EPISODES": episodes, "ENV.NOISE": noise, "EVAL.VIEWS": 0, "THREADS": 1}
    setting_folder = folder / f"{Path(scenes[0]).name}-{episodes}-{noise}"
    baseline = evaluate_released(released, keys, setting_folder)
    evaluations = {"`frontier`, released": baseline}
    for agent, name in zip(agents, folder_names([Path(agent).name for agent in agents])):
        evaluations[f"`{name}`"] = evaluate_once(Variant(agent), keys, setting_folder / name, workers=1)

    rows = []
    for title, evaluation in evaluations.items():
        if evaluation.scenes != baseline.scenes:
            raise SystemExit(f"{title} ran other episodes than the released `frontier`.")
        areas = evaluation.values["coverage_auc"]
        lookahead = evaluations.get("`lookahead`", evaluation)
        row = [
            title,
            f"{areas.mean():.3f}",
            relative_gain(areas, baseline.values["coverage_auc"], evaluation.scenes),
            relative_gain(areas, lookahead.values["coverage_auc"], evaluation.scenes),
            f"{evaluation.values['coverage'].mean():.3f}",
        ]
        rows.append(row)
    print(tabulate(rows, HEADINGS, "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the evaluations are kept")
    parser.add_argument("released", type=Path, metavar="CHECKOUT", help="a checkout of the released commit")
    parser.add_argument("--agents", nargs="*", default=["frontier", "lookahead", "lookahead_learned"], help="the rows")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"], help="the scenes to evaluate in")
    parser.add_argument("--episodes", type=int, default=6, help="the number of episodes in each scene")
    parser.add_argument("--noise", default="none", help="the value of ENV.NOISE")
    compare(**vars(parser.parse_args()))
