"""Compare our PPO with that of Stable-Baselines3 (SB3), in return and in speed.

Both train on one core, with the same settings and seeds, and are evaluated on the same episodes. They take turns round
by round, so that a change in the machine's speed affects both alike.
"""

from __future__ import annotations

import argparse
import tempfile
import time
from pathlib import Path
from typing import Callable, NamedTuple

import gymnasium
from stable_baselines3 import PPO
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecNormalize
from tabulate import tabulate
from yacs.config import CfgNode

from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import find_agent
from exploration.config import load_config
from exploration.evaluation.evaluate import evaluate
from exploration.training.run import open_run
from exploration.training.trainer import Trainer


class Result(NamedTuple):
    """One trainer's mean return in the evaluation, and its speed in training."""

    mean_return: float
    steps_per_second: float


class OurTurn(BaseCallback):
    """An SB3 callback that runs one round of our trainer, with its hooks, before each of SB3's rollouts.

    Attributes:
        trainer: Our trainer.
        seconds: The time that it has taken so far.
    """

    def __init__(self, trainer: Trainer) -> None:
        super().__init__()
        self.trainer = trainer
        self.seconds = 0.0

    def _on_rollout_start(self) -> None:
        start = time.perf_counter()
        self.trainer.run_round()
        self.trainer.run_hooks()
        self.seconds += time.perf_counter() - start

    def _on_step(self) -> bool:
        return True


def build_sb3_ppo(config: CfgNode) -> PPO:
    """Return SB3's PPO with the settings of one of our Gymnasium configs.

    SB3's default networks already match those configs: the actor and the critic each have two tanh layers of 64 units.
    """
    flat = config.FLAT
    ppo = flat.PPO
    envs = make_vec_env(config.GYM.ID, config.ENV.NUM_ENVS, config.SEED)
    if flat.NORMALISE_OBSERVATIONS or flat.NORMALISE_RETURNS:
        envs = VecNormalize(
            envs, norm_obs=flat.NORMALISE_OBSERVATIONS, norm_reward=flat.NORMALISE_RETURNS, gamma=ppo.GAMMA
        )
    return PPO(
        "MlpPolicy",
        envs,
        learning_rate=_sb3_schedule(flat.ADAM.LR, flat.ADAM.SCHEDULE),
        n_steps=config.TRAIN.ROUND_STEPS,
        batch_size=ppo.MINIBATCH_SIZE,
        n_epochs=ppo.EPOCHS,
        gamma=ppo.GAMMA,
        gae_lambda=ppo.GAE_LAMBDA,
        clip_range=_sb3_schedule(ppo.CLIP, ppo.CLIP_SCHEDULE),
        ent_coef=ppo.ENTROPY_WEIGHT,
        vf_coef=ppo.VALUE_WEIGHT / 2,  # Our value loss is half the squared error, and SB3's is all of it.
        max_grad_norm=flat.ADAM.MAX_GRAD_NORM,
        seed=config.SEED,
        device="cpu",
    )


def _sb3_schedule(initial_value: float, schedule: str) -> Callable[[float], float]:
    """Return a schedule in SB3's form: a function of the fraction of training that remains."""
    if schedule == "linear":
        return lambda remaining: initial_value * max(remaining, 0)
    return lambda remaining: initial_value


def sb3_mean_return(config_name: str, model: PPO) -> float:
    """Return an SB3 model's mean return over the episodes that `explore eval` runs."""
    config = load_config(config_name)
    env = gymnasium.make(config.GYM.ID)
    normaliser = model.get_vec_normalize_env()
    episodes = plan_episodes(config)
    total_reward = 0.0
    for episode in episodes:
        observation, _ = env.reset(seed=int(episode.rng("start").integers(2**31)))
        ended = False
        while not ended:
            if normaliser is not None:
                observation = normaliser.normalize_obs(observation)
            action, _ = model.predict(observation, deterministic=True)
            observation, reward, terminated, truncated, _ = env.step(action)
            total_reward += float(reward)
            ended = terminated or truncated
    return total_reward / len(episodes)


def train_both(config_name: str, seed: int) -> tuple[Result, Result]:
    """Train and evaluate both PPOs on one config and seed, and return our result and then SB3's."""
    config = load_config(config_name, ["SEED", seed, "DEVICE", "cpu"])
    with tempfile.TemporaryDirectory() as run:
        with open_run(config, Path(run)) as trainer:
            model = build_sb3_ppo(config)
            our_turn = OurTurn(trainer)
            start = time.perf_counter()
            model.learn(config.TRAIN.TOTAL_STEPS, our_turn)
            sb3_seconds = time.perf_counter() - start - our_turn.seconds
        summary = evaluate(find_agent(run), Path(run, "test"))
    ours = Result(summary["metrics"]["return"]["mean"], trainer.clock.steps / our_turn.seconds)
    sb3 = Result(sb3_mean_return(config_name, model), model.num_timesteps / sb3_seconds)
    return ours, sb3


def benchmark(configs: list[str], seeds: int) -> None:
    """Print a row for each config and seed."""
    rows = []
    for name in configs:
        for seed in range(seeds):
            ours, sb3 = train_both(name, seed)
            ratio = ours.steps_per_second / sb3.steps_per_second
            rows.append(
                [name, seed, ours.mean_return, sb3.mean_return, ours.steps_per_second, sb3.steps_per_second, ratio]
            )
    headings = ["config", "seed", "our return", "theirs", "our steps a second", "theirs", "ratio"]
    print(tabulate(rows, headings, "github", floatfmt=("", "", ".1f", ".1f", ".0f", ".0f", ".2f")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", nargs="*", default=["gym_cartpole", "gym_pendulum"], help="Gymnasium configs")
    parser.add_argument("--seeds", type=int, default=3, help="the number of seeds for each config")
    benchmark(**vars(parser.parse_args()))
