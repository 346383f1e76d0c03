"""Our PPO beside Stable-Baselines3's, with the same settings, seeds and evaluation episodes, on one core.

The two take turns round by round, so that both meet the same machine.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path
from typing import Any, Callable

import gymnasium
import numpy as np
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from tabulate import tabulate
from yacs.config import CfgNode

from exploration.builders.environments import plan_episodes
from exploration.builders.stored import find_agent
from exploration.config import load_config
from exploration.evaluation.evaluate import evaluate
from exploration.training.run import open_run
from exploration.training.trainer import Trainer


class OurTurn(BaseCallback):
    """One round of ours, hooks and all, before each rollout of theirs."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self.trainer, self.seconds = trainer, 0.0

    def _on_rollout_start(self) -> None:
        start = time.perf_counter()
        self.trainer.run_round()
        self.trainer.run_hooks()
        self.seconds += time.perf_counter() - start

    def _on_step(self) -> bool:
        return True


def their_ppo(config: CfgNode) -> PPO:
    """Their default networks are the config's: two tanh layers of 64 each for actor and critic."""
    flat, ppo = config.FLAT, config.FLAT.PPO
    envs = make_vec_env(config.GYM.ID, config.ENV.NUM_ENVS, config.SEED)
    if flat.NORMALISE_OBSERVATIONS or flat.NORMALISE_RETURNS:
        envs = VecNormalize(
            envs, norm_obs=flat.NORMALISE_OBSERVATIONS, norm_reward=flat.NORMALISE_RETURNS, gamma=ppo.GAMMA
        )
    return PPO(
        "MlpPolicy",
        envs,
        learning_rate=_scheduled(flat.ADAM.LR, flat.ADAM.SCHEDULE),
        n_steps=config.TRAIN.ROUND_STEPS,
        batch_size=ppo.MINIBATCH_SIZE,
        n_epochs=ppo.EPOCHS,
        gamma=ppo.GAMMA,
        gae_lambda=ppo.GAE_LAMBDA,
        clip_range=_scheduled(ppo.CLIP, ppo.CLIP_SCHEDULE),
        ent_coef=ppo.ENTROPY_WEIGHT,
        vf_coef=ppo.VALUE_WEIGHT / 2,  # our value loss is half the squared error
        max_grad_norm=flat.ADAM.MAX_GRAD_NORM,
        seed=config.SEED,
        device="cpu",
    )


def _scheduled(value: float, schedule: str) -> Callable[[float], float]:
    return lambda left: value * (max(left, 0) if schedule == "linear" else 1)


def mean_return(name: str, act: Callable[[Any], Any]) -> float:
    """Over the episodes that `explore eval` runs."""
    config, total = load_config(name), 0.0
    env, episodes = gymnasium.make(config.GYM.ID), plan_episodes(config)
    for episode in episodes:
        observation, ended = env.reset(seed=int(episode.rng("start").integers(2**31)))[0], [False]
        while not any(ended):
            observation, reward, *ended, _ = env.step(act(observation))
            total += float(reward)
    return total / len(episodes)


def duel(name: str, seed: int) -> list[float]:
    """Our return and theirs; our steps a second and theirs."""
    config = load_config(name, ["SEED", seed, "DEVICE", "cpu"])
    with tempfile.TemporaryDirectory() as run:
        with open_run(config, Path(run)) as trainer:
            model, ours, start = their_ppo(config), OurTurn(trainer), time.perf_counter()
            model.learn(config.TRAIN.TOTAL_STEPS, ours)
            their_seconds = time.perf_counter() - start - ours.seconds
        summary = evaluate(find_agent(run), Path(run, "test"))
    scale = envs.normalize_obs if (envs := model.get_vec_normalize_env()) else np.asarray
    returns = [
        summary["metrics"]["return"]["mean"],
        mean_return(name, lambda seen: model.predict(scale(seen), deterministic=True)[0]),
    ]
    return [*returns, trainer.clock.steps / ours.seconds, model.num_timesteps / their_seconds]


def benchmark(configs: list[str], seeds: int) -> None:
    rows = [
        [name, seed, *(found := duel(name, seed)), found[2] / found[3]] for name in configs for seed in range(seeds)
    ]
    headings = ["config", "seed", "our return", "theirs", "our steps a second", "theirs", "ratio"]
    print(tabulate(rows, headings, "github", floatfmt=("", "", ".1f", ".1f", ".0f", ".0f", ".2f")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=["gym_cartpole", "gym_pendulum"])
    parser.add_argument("--seeds", type=int, default=3)
    benchmark(**vars(parser.parse_args()))
