"""Compare the ways of correcting odometry, by final pose error and coverage, under each kind of noise."""

from __future__ import annotations

import argparse

import numpy as np
from tabulate import tabulate

from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import open_agent
from exploration.evaluation.running import run_episodes
from exploration.metrics.scorer import Scorer


def episode_metrics(run: str, overrides: list[object]) -> list[dict[str, float]]:
    """Evaluate an agent without writing any file, and return the metrics of each episode."""
    config, agent = open_agent(run, overrides)
    scorer = Scorer()
    run_episodes(config, agent, plan_episodes(config), [scorer])
    return list(scorer.metrics.values())


def compare(run: str, scenes: list[str], noises: list[str], poses: list[str], overrides: list[str]) -> None:
    """Print a row for each value of ENV.NOISE in `noises` and each value of MAPPER.POSE in `poses`."""
    rows = []
    for noise in noises:
        for pose in poses:
            episodes = episode_metrics(run, ["ENV.SCENES", scenes, "ENV.NOISE", noise, "MAPPER.POSE", pose, *overrides])
            errors_m = [metrics["pose_error_m"] for metrics in episodes]
            errors_deg = [metrics["pose_error_deg"] for metrics in episodes]
            coverage_auc = np.mean([metrics["coverage_auc"] for metrics in episodes])
            rows.append(
                [noise, pose, np.median(errors_m), np.percentile(errors_m, 90), np.median(errors_deg), coverage_auc]
            )
    headings = ["noise", "MAPPER.POSE", "median, m", "90th percentile, m", "median, °", "coverage_auc"]
    print(tabulate(rows, headings, "github", floatfmt=".3f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="an agent; the learned corrections need one with a trained pose estimator")
    parser.add_argument("overrides", nargs="*", default=[], metavar="KEY VALUE", help="overrides of its config")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"], help="the scenes to evaluate in")
    parser.add_argument("--noises", nargs="+", default=["locobot", "rough"], help="the values of ENV.NOISE")
    parser.add_argument(
        "--poses",
        nargs="+",
        default=["odometry", "learned", "scan", "learned_and_scan"],
        help="the values of MAPPER.POSE",
    )
    compare(**vars(parser.parse_args()))
