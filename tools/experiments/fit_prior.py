"""Fit the weights of LOOKAHEAD.PRIOR, with which a narrow search finds plans as good as a wide one's.

The agent explores generated buildings without a prior, and some of its searches are recorded. An evolution strategy
then looks for the weights with which the search scores highest on those. The tool prints the weights, and the mean
score of the search on other buildings, with and without them.
"""

from __future__ import annotations

import argparse
import time
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from tabulate import tabulate
from yacs.config import CfgNode

from exploration.builders.agents import GLOBAL_POLICIES
from exploration.builders.episodes import plan_episodes
from exploration.builders.lookahead import build_lookahead_policy
from exploration.builders.stored import find_agent
from exploration.config.overrides import as_overrides
from exploration.evaluation.running import run_episodes
from mapper.errors import InputError
from policies.goals.lookahead.beam import search_beams
from policies.goals.lookahead.policy import LookaheadGoals
from policies.goals.lookahead.prior import Prior
from policies.goals.lookahead.searcher import Problem, Searcher

EPISODE_STEPS = 500
#: Searches that follow each other are much alike, so only this share of them is kept.
RECORDED_SHARE = 0.3
BATCH_SIZE = 48
#: The standard deviation of the changes to the weights that are tried.
NOISE = 0.15
LEARNING_RATE = 0.04
COMPARED_BEAMS = (32, 64, 128, 256, 512)


@dataclass(frozen=True)
class RecordingSearcher(Searcher):
    """Keeps a random share of its problems.

    Attributes:
        problems: Receives them.
        rng: Picks them.
    """

    problems: list[Problem] = field(default_factory=list)
    rng: np.random.Generator = field(default_factory=np.random.default_rng)

    def solve(self, problem: Problem) -> np.ndarray:
        """Search as usual, but without a prior."""
        if self.rng.random() < RECORDED_SHARE:
            self.problems.append(problem)
        return search_beams(*problem, Prior())


def record_problems(agent: str, overrides: list[str], scenes: str, seed: int) -> list[Problem]:
    """Return some of the searches that an agent makes in one episode in each of the scenes."""
    problems: list[Problem] = []

    def build_recording_policy(config: CfgNode) -> LookaheadGoals:
        policy = build_lookahead_policy(config)
        plain = policy.searcher
        parts = (plain.robot, plain.window, plain.range_m, plain.layout, plain.value, plain.settings)
        return replace(policy, searcher=RecordingSearcher(*parts, problems, np.random.default_rng(seed)))

    GLOBAL_POLICIES["recording"] = build_recording_policy
    keys = {
        "GLOBAL.POLICY": "recording",
        "ENV.SCENES": [scenes],
        "EVAL.EPISODES": 1,
        "EVAL.EPISODE_STEPS": EPISODE_STEPS,
        "SEED": seed,
        "THREADS": 1,
    }
    stored = find_agent(agent, [*overrides, *as_overrides(keys)])
    run_episodes(stored.config, stored.build(), plan_episodes(stored.config), [])
    return problems


def mean_score_m2(problems: list[Problem], weights: np.ndarray) -> float:
    """Return the mean score of the plans that the search finds with these weights of the prior."""
    prior = Prior(*weights.tolist())
    total_m2 = 0.0
    for problem in problems:
        beams = search_beams(*problem, prior)
        if len(beams):
            total_m2 += float(beams[-1]["score"]) * problem.params.block_m**2
    return total_m2 / len(problems)


def fit(problems: list[Problem], updates: int, seed: int) -> np.ndarray:
    """Return the weights, in the order of `Prior`'s fields, that raise the search's score on the problems most.

    Pruning has no gradient. Each update estimates one from the scores on either side of the present weights.
    """
    rng = np.random.default_rng(seed)
    weights = torch.zeros(len(Prior()), dtype=torch.float64)
    optimiser = torch.optim.Adam([weights], LEARNING_RATE, betas=(0.9, 0.99), maximize=True)
    schedule = torch.optim.lr_scheduler.LinearLR(optimiser, start_factor=1, end_factor=0, total_iters=updates)
    for _ in range(updates):
        batch = [problems[index] for index in rng.integers(len(problems), size=BATCH_SIZE)]
        change = rng.normal(scale=NOISE, size=len(weights))
        rise_m2 = mean_score_m2(batch, weights.numpy() + change) - mean_score_m2(batch, weights.numpy() - change)
        weights.grad = torch.from_numpy(rise_m2 * change / (2 * NOISE**2))
        optimiser.step()
        schedule.step()
    return weights.numpy().round(2)


def print_scores(problems: list[Problem], weights: np.ndarray) -> None:
    """Print the mean score of searches of several widths, without the prior and with it."""
    rows = []
    for beams in COMPARED_BEAMS:
        as_wide = [problem._replace(params=problem.params._replace(beams=float(beams))) for problem in problems]
        rows.append([beams, mean_score_m2(as_wide, np.zeros_like(weights)), mean_score_m2(as_wide, weights)])
    print(tabulate(rows, ["beams", "score without the prior, m²", "with it"], "github", floatfmt=".2f"))


def main(agent: str, overrides: list[str], scenes: str, test_scenes: str, updates: int, seed: int) -> None:
    """Fit the prior for an agent, and print how well it does, its weights as overrides, and the time that it took."""
    test_problems = record_problems(agent, overrides, test_scenes, seed)
    start_s = time.process_time()
    weights = fit(record_problems(agent, overrides, scenes, seed), updates, seed)
    minutes = (time.process_time() - start_s) / 60
    print_scores(test_problems, weights)
    print()
    print(*as_overrides({f"LOOKAHEAD.PRIOR.{name.upper()}": weight for name, weight in zip(Prior._fields, weights)}))
    print(f"Fitting took {minutes:.0f} CPU-minutes.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("agent", help="a config or a run folder whose policy is `lookahead`")
    parser.add_argument("overrides", nargs="*", metavar="KEY VALUE", help="config keys to change")
    parser.add_argument("--scenes", default="generated:train_varied:64", help="the scenes to fit in")
    parser.add_argument("--test-scenes", default="generated:val", help="the scenes to score the result in")
    parser.add_argument("--updates", type=int, default=1500, help="the number of updates of the weights")
    parser.add_argument("--seed", type=int, default=0, help="the seed of the starts and of the changes that are tried")
    try:
        main(**vars(parser.parse_args()))
    except InputError as error:
        parser.error(str(error))
