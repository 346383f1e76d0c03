"""habitat-baselines' PPO trainer against ours, on one core, on the stand-in simulator and the same episodes.

Needs habitat-baselines beside habitat-lab. No policy may stop, so that all episodes last as long as a trained one's.
"""

from __future__ import annotations

import argparse
import importlib
import multiprocessing
import os
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import median
from typing import Any, Callable

import torch
from tabulate import tabulate

from exploration.config import load_config
from exploration.evaluation.export import export_episodes
from exploration.training.run import open_run

ENVS, ROLLOUT, EPISODE_STEPS, NEVER = 4, 128, 100, -30.0
THEIRS = """# @package _global_
defaults:
  - /benchmark/nav/pointnav/pointnav_base
  - /habitat/dataset: dataset_config_schema
  - /habitat_baselines: habitat_baselines_rl_config_base
  - _self_
"""
THEIR_KEYS = {
    "habitat.dataset.type": "PointNav-v1",
    "habitat.environment.max_episode_steps": EPISODE_STEPS,
    "habitat.simulator.agents.main_agent.sim_sensors.depth_sensor.width": 128,
    "habitat.simulator.agents.main_agent.sim_sensors.depth_sensor.height": 128,
    "habitat_baselines.trainer_name": "ppo",
    "habitat_baselines.num_environments": ENVS,
    "habitat_baselines.total_num_steps": -1,
    "habitat_baselines.num_checkpoints": -1,
    "habitat_baselines.checkpoint_interval": 1000,
    "habitat_baselines.verbose": False,
    "habitat_baselines.rl.policy.main_agent.name": "PointNavBaselinePolicy",
    "habitat_baselines.rl.ppo.num_steps": ROLLOUT,
    "habitat_baselines.rl.ppo.ppo_epoch": 2,
    "habitat_baselines.rl.ppo.num_mini_batch": 2,
    "habitat_baselines.rl.ppo.hidden_size": 512,
}
LIKE_THEIRS = [
    *("ENV.NUM_ENVS", ENVS, "TRAIN.ROUND_STEPS", ROLLOUT, "FLAT.ENCODER", "simple_cnn", "FLAT.IMAGE_SIZE", 0),
    *("FLAT.HIDDEN", 512, "FLAT.PPO.EPOCHS", 2, "FLAT.PPO.MINIBATCHES", 2, "FLAT.ADAM.LR", 2.5e-4),
    *("FLAT.PPO.CLIP_VALUES", True, "FLAT.PPO.NORMALISE_ADVANTAGES", False),
]


def their_speed(episodes: Path, folder: Path, updates: int) -> float:
    from habitat.config import read_write
    from habitat_baselines.config.default import get_config
    from habitat_baselines.rl.ppo.ppo_trainer import PPOTrainer

    (folder / "theirs.yaml").write_text(THEIRS)
    paths = {"habitat.dataset.data_path": episodes, "habitat.dataset.scenes_dir": episodes.parent}
    paths |= {
        f"habitat_baselines.{name}": folder / name for name in ("checkpoint_folder", "tensorboard_dir", "log_file")
    }
    keys = {**THEIR_KEYS, **paths, "habitat_baselines.num_updates": updates + 1}
    config, times = get_config(str(folder / "theirs.yaml"), [f"{key}={value}" for key, value in keys.items()]), []
    with read_write(config):
        del config.habitat.simulator.agents.main_agent.sim_sensors["rgb_sensor"]

    class Timed(PPOTrainer):
        def _init_train(self, *given: Any) -> None:
            super()._init_train(*given)
            self._agent.actor_critic.action_distribution.linear.bias.data[0] = NEVER

        def _update_agent(self) -> Any:
            losses = super()._update_agent()
            times.append(time.perf_counter())
            return losses

    multiprocessing.set_forkserver_preload(["stand_in"])
    Timed(config).train()
    return updates * ENVS * ROLLOUT / (times[-1] - times[0])


def our_speed(episodes: Path, folder: Path, updates: int, *overrides: object) -> float:
    same = ["ENV.SCENES", episodes, "TRAIN.EPISODE_STEPS", EPISODE_STEPS, "TRAIN.EPISODES_PER_SCENE", 100]
    with open_run(load_config("pointnav_ddppo", [*same, "THREADS", 1, "DEVICE", "cpu", *overrides]), folder) as trainer:
        trainer.learners[0].optimiser.network.get_parameter("actor.bias").data[0] = NEVER
        trainer.run_round()
        steps, start = trainer.clock.steps, time.perf_counter()
        for _ in range(updates):
            trainer.run_round()
        return (trainer.clock.steps - steps) / (time.perf_counter() - start)


def alone(speed: Callable[..., float], episodes: Path, *given: object) -> float:
    """In a new process, so that neither trainer meets the other's settings of torch or of the allocator."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare) as process:
        return process.submit(speed, episodes, Path(tempfile.mkdtemp(dir=episodes.parent)), *given).result()


def _prepare() -> None:
    torch.set_num_threads(1)
    sys.path.insert(0, str(Path(__file__).parents[2] / "tests/in_habitat"))
    importlib.import_module("stand_in")


def benchmark(repeats: int, updates: int) -> None:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    like_theirs = [*LIKE_THEIRS, "ENV.BACKEND", "habitat"]
    ours: dict[str, tuple[Any, ...]] = {
        "ours, with their network and settings": (updates, *like_theirs),
        "the same, with `COMPUTE.MIXED_PRECISION`": (updates, *like_theirs, "COMPUTE.MIXED_PRECISION", True),
        "`pointnav_ddppo` through habitat-lab, 8 environments": (
            2 * updates,
            "ENV.BACKEND",
            "habitat",
            "ENV.NUM_ENVS",
            8,
        ),
        "`pointnav_ddppo` as shipped (embedded)": (4 * updates,),
    }
    with tempfile.TemporaryDirectory() as name:
        episodes, runs = Path(name, "train.json.gz"), []
        export_episodes(
            load_config("pointnav_ddppo", ["ENV.SCENES", "generated:train:4", "EVAL.EPISODES", 50]), episodes
        )
        for _ in range(repeats):
            runs.append(
                [alone(their_speed, episodes, updates), *(alone(our_speed, episodes, *one) for one in ours.values())]
            )
    rows = [
        [title, median(run[index] for run in runs), median(run[index] / run[0] for run in runs)]
        for index, title in enumerate(["habitat-baselines, SimpleCNN", *ours])
    ]
    print(tabulate(rows, [f"median of {repeats}", "steps a second", "ratio"], "github", floatfmt=("", ".0f", ".2f")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--updates", type=int, default=3, help="timed, after one that is not")
    benchmark(**vars(parser.parse_args()))
