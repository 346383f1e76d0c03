"""Compare the training speed of habitat-baselines' PPO with ours.

Both trainers run on one core, on the same episodes, with the tests' stand-in for habitat-sim. Neither policy may
choose the stop action, so that episodes last as long as those of a trained policy. The script needs habitat-baselines
in addition to habitat-lab.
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
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any, Callable

import torch
from tabulate import tabulate

from exploration.config import load_config
from exploration.config.overrides import as_overrides
from exploration.evaluation.export import export_episodes
from exploration.training.run import open_run
from mapper.robot import STOP

NUM_ENVS = 4
ROLLOUT_STEPS = 128
EPISODE_STEPS = 100
#: With this bias on its logit, an action is never sampled.
NEVER_SAMPLED = -30.0
BASELINES_TITLE = "habitat-baselines, SimpleCNN"
BASELINES_CONFIG = """# @package _global_
defaults:
  - /benchmark/nav/pointnav/pointnav_base
  - /habitat/dataset: dataset_config_schema
  - /habitat_baselines: habitat_baselines_rl_config_base
  - _self_
"""
BASELINES_KEYS = {
    "habitat.dataset.type": "PointNav-v1",
    "habitat.environment.max_episode_steps": EPISODE_STEPS,
    "habitat.simulator.agents.main_agent.sim_sensors.depth_sensor.width": 128,
    "habitat.simulator.agents.main_agent.sim_sensors.depth_sensor.height": 128,
    "habitat_baselines.trainer_name": "ppo",
    "habitat_baselines.num_environments": NUM_ENVS,
    "habitat_baselines.total_num_steps": -1,
    "habitat_baselines.num_checkpoints": -1,
    "habitat_baselines.checkpoint_interval": 1000,
    "habitat_baselines.verbose": False,
    "habitat_baselines.rl.policy.main_agent.name": "PointNavBaselinePolicy",
    "habitat_baselines.rl.ppo.num_steps": ROLLOUT_STEPS,
    "habitat_baselines.rl.ppo.ppo_epoch": 2,
    "habitat_baselines.rl.ppo.num_mini_batch": 2,
    "habitat_baselines.rl.ppo.hidden_size": 512,
}
#: These give our trainer the backend, the network and the settings of habitat-baselines.
LIKE_BASELINES = {
    "ENV.BACKEND": "habitat",
    "ENV.NUM_ENVS": NUM_ENVS,
    "TRAIN.ROUND_STEPS": ROLLOUT_STEPS,
    "FLAT.ENCODER": "simple_cnn",
    "FLAT.IMAGE_SIZE": 0,
    "FLAT.HIDDEN": 512,
    "FLAT.PPO.EPOCHS": 2,
    "FLAT.PPO.MINIBATCHES": 2,
    "FLAT.ADAM.LR": 2.5e-4,
    "FLAT.PPO.CLIP_VALUES": True,
    "FLAT.PPO.NORMALISE_ADVANTAGES": False,
}

#: Takes an episode file and an empty folder, trains, and returns the environment steps per second.
SpeedTest = Callable[[Path, Path], float]


def baselines_speed(episode_file: Path, folder: Path, updates: int) -> float:
    """Return the steps per second of habitat-baselines' trainer over `updates` updates, after an untimed one."""
    from habitat.config import read_write
    from habitat_baselines.config.default import get_config
    from habitat_baselines.rl.ppo.ppo_trainer import PPOTrainer

    config_path = folder / "baselines.yaml"
    config_path.write_text(BASELINES_CONFIG, encoding="utf-8")
    keys = {
        **BASELINES_KEYS,
        "habitat.dataset.data_path": episode_file,
        "habitat.dataset.scenes_dir": episode_file.parent,
        "habitat_baselines.checkpoint_folder": folder / "checkpoint_folder",
        "habitat_baselines.tensorboard_dir": folder / "tensorboard_dir",
        "habitat_baselines.log_file": folder / "log_file",
        "habitat_baselines.num_updates": updates + 1,
    }
    config = get_config(str(config_path), [f"{key}={value}" for key, value in keys.items()])
    with read_write(config):
        del config.habitat.simulator.agents.main_agent.sim_sensors["rgb_sensor"]
    update_times = []

    class TimedTrainer(PPOTrainer):
        def _init_train(self, *arguments: Any) -> None:
            super()._init_train(*arguments)
            self._agent.actor_critic.action_distribution.linear.bias.data[STOP] = NEVER_SAMPLED

        def _update_agent(self) -> Any:
            losses = super()._update_agent()
            update_times.append(time.perf_counter())
            return losses

    multiprocessing.set_forkserver_preload(["stand_in"])
    TimedTrainer(config).train()
    return updates * NUM_ENVS * ROLLOUT_STEPS / (update_times[-1] - update_times[0])


def our_speed(episode_file: Path, folder: Path, updates: int, keys: dict[str, object]) -> float:
    """Return the steps per second of `pointnav_ddppo` under `keys` over `updates` updates, after an untimed one."""
    shared_keys = {
        "ENV.SCENES": episode_file,
        "TRAIN.EPISODE_STEPS": EPISODE_STEPS,
        "TRAIN.EPISODES_PER_SCENE": 100,
        "THREADS": 1,
        "DEVICE": "cpu",
    }
    config = load_config("pointnav_ddppo", as_overrides({**shared_keys, **keys}))
    with open_run(config, folder) as trainer:
        trainer.learners[0].optimiser.network.get_parameter("actor.bias").data[STOP] = NEVER_SAMPLED
        trainer.run_round()
        steps_before = trainer.clock.steps
        start = time.perf_counter()
        for _ in range(updates):
            trainer.run_round()
        return (trainer.clock.steps - steps_before) / (time.perf_counter() - start)


def run_in_new_process(test: SpeedTest, episode_file: Path) -> float:
    """Run a test in a process of its own, so that no trainer meets another's settings of torch or of the allocator."""
    folder = Path(tempfile.mkdtemp(dir=episode_file.parent))
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), initializer=_prepare_process) as pool:
        return pool.submit(test, episode_file, folder).result()


def _prepare_process() -> None:
    """Limit torch to one thread, and put the stand-in in habitat-sim's place."""
    torch.set_num_threads(1)
    sys.path.insert(0, str(Path(__file__).parents[2] / "tests/in_habitat"))
    importlib.import_module("stand_in")


def benchmark(repeats: int, updates: int, like_for_like: bool) -> None:
    """Print each trainer's median speed, and its median ratio to the speed of habitat-baselines."""
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    # The faster setups run more updates, so that each is timed for long enough.
    tests: dict[str, SpeedTest] = {
        BASELINES_TITLE: partial(baselines_speed, updates=updates),
        "ours, with their network and settings": partial(our_speed, updates=updates, keys=LIKE_BASELINES),
    }
    other_setups: dict[str, SpeedTest] = {
        "the same, with `COMPUTE.MIXED_PRECISION`": partial(
            our_speed, updates=updates, keys={**LIKE_BASELINES, "COMPUTE.MIXED_PRECISION": True}
        ),
        "`pointnav_ddppo` through habitat-lab, 8 environments": partial(
            our_speed, updates=2 * updates, keys={"ENV.BACKEND": "habitat", "ENV.NUM_ENVS": 8}
        ),
        "`pointnav_ddppo` as shipped (embedded)": partial(our_speed, updates=4 * updates, keys={}),
    }
    if not like_for_like:
        tests.update(other_setups)
    speeds: dict[str, list[float]] = {title: [] for title in tests}
    with tempfile.TemporaryDirectory() as folder:
        episode_file = Path(folder, "train.json.gz")
        config = load_config("pointnav_ddppo", ["ENV.SCENES", "generated:train:4", "EVAL.EPISODES", 50])
        export_episodes(config, episode_file)
        for _ in range(repeats):
            for title, test in tests.items():
                speeds[title].append(run_in_new_process(test, episode_file))
    rows = []
    for title, measured in speeds.items():
        ratios = [speed / reference for speed, reference in zip(measured, speeds[BASELINES_TITLE])]
        rows.append([title, median(measured), median(ratios)])
    print(tabulate(rows, [f"median of {repeats}", "steps a second", "ratio"], "github", floatfmt=("", ".0f", ".2f")))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="how often each trainer is timed")
    parser.add_argument("--updates", type=int, default=3, help="the number of timed updates, after one untimed")
    parser.add_argument("--like-for-like", action="store_true", help="time ours only with their network and settings")
    benchmark(**vars(parser.parse_args()))
