"""The median final pose error, and the coverage, under each kind of noise with each corrector."""

from __future__ import annotations

import argparse

import numpy as np
from tabulate import tabulate

from exploration.builders.environments import plan_episodes
from exploration.builders.stored import open_agent
from exploration.evaluation.running import run_episodes
from exploration.metrics.scorer import Scorer


def compare(run: str, scenes: list[str], noises: list[str], poses: list[str], overrides: list[str]) -> None:
    table = []
    for noise in noises:
        for pose in poses:
            config, agent = open_agent(run, ["ENV.SCENES", scenes, "ENV.NOISE", noise, "MAPPER.POSE", pose, *overrides])
            scorer = Scorer()
            run_episodes(config, agent, plan_episodes(config), [scorer])
            names = ("pose_error_m", "pose_error_deg", "coverage_auc")
            metres, degrees, auc = ([metrics[name] for metrics in scorer.metrics.values()] for name in names)
            table.append([noise, pose, np.median(metres), np.percentile(metres, 90), np.median(degrees), np.mean(auc)])
    headings = ["noise", "MAPPER.POSE", "median, m", "90th percentile, m", "median, °", "coverage_auc"]
    print(tabulate(table, headings, "github", floatfmt=".3f"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("run", help="an agent; for the learned correctors, one with a pose estimator")
    parser.add_argument("overrides", nargs="*", default=[], metavar="KEY VALUE")
    parser.add_argument("--scenes", nargs="+", default=["generated:test"])
    parser.add_argument("--noises", nargs="+", default=["locobot", "rough"])
    parser.add_argument("--poses", nargs="+", default=["odometry", "learned", "scan", "learned_and_scan"])
    compare(**vars(parser.parse_args()))
