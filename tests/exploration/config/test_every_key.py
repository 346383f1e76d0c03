"""Every config key changes what a run or an evaluation does."""

import copy
import functools
import itertools
import re
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path
from unittest import mock

import pytest
import torch

from exploration.builders import agents as builders
from exploration.builders import environments as environment_builders
from exploration.builders.episodes import plan_episodes
from exploration.builders.stored import open_agent
from exploration.config import load_config
from exploration.config.keys import KEYS
from exploration.config.loader import value_of
from exploration.distributed.workers import Workers
from exploration.envs.datasets import scenes
from exploration.envs.datasets.episodes import EpisodeQueue
from exploration.evaluation.running import run_episodes
from exploration.metrics.scorer import Scorer
from exploration.runtime.checkpoints import Checkpoint, load_checkpoint
from exploration.training.checkpointing import saving
from exploration.training.checkpointing.manager import CheckpointManager
from exploration.training.run import open_run, train
from mapper.errors import InputError
from tests.support.worlds import TINY

#: Tiny networks and a tight clip, so that one update is enough for every key to matter.
BASE = (
    *map(str, TINY),
    "LOCAL.TRAINING=ppo",
    "MAPPER.THRESHOLD=0.45",
    "MAPPER.MAX_ENTROPY=0.693",
    "LOCAL.PPO.CLIP=1e-4",
    "GLOBAL.PPO.CLIP=1e-4",
    "LOCAL.PPO.EPOCHS=2",
    "ROBOT.FORWARD_M=0.8",
    "GLOBAL.CROP_M=2",
    # More keys bear on this anticipator than on `completion`, and it is quicker.
    "MAPPER.ANTICIPATOR=depth",
    "MAPPER.PATCH=4",
    "MAPPER.LEVELS=2",
)
#: The value that each key is changed to. Numbers that are not listed here are halved, and flags are flipped.
OTHER_VALUES = {
    "SEED": 1,
    "MODE": "flat",
    "NOISE.CONTROLLER": "Movebase",
    "CAMERA.MIN_DEPTH_M": 1.5,
    "POINTNAV.SUCCESS_M": 5,
    "EVAL.EPISODES": 2,
    "VALIDATION.SCENES": "generated:val/1",
    "VALIDATION.EPISODES": 2,
    "EVAL.MAX_EPISODES": 3,
    "FLAT.SENSORS": "rgb",
    "FLAT.ENCODER": "resnet18",
    "FLAT.RECURRENCE": "lstm",
    **dict.fromkeys(["FLAT.LAYERS", "FLAT.PERIOD"], 2),
    **{key: "linear" if "CLIP" in key else "cosine" for key in KEYS if key.endswith("SCHEDULE")},
    "GLOBAL.PPO.ENTROPY_WEIGHT": 0.5,
    "TRAIN.EPISODES_PER_SCENE": 1,
    "ENV.NUM_AGENTS": 2,
    "TEAM.START": "together",
    "TEAM.ENCODER": "never",
    "ENV.RANGE_SENSOR": "lidar",
    "ENV.PEOPLE": 20,
    "ENV.DARK_SHARE": 0.5,
    "ENV.GLASS_SHARE": 0.5,
    "ENV.DECORATED_SHARE": 1,
    "CAMERA.PITCH_DOWN_DEG": 20,
    "LIDAR.HEIGHT_M": 2.3,
    "LIDAR.RANGE_M": 2,
    **{key: 1e-30 for key in KEYS if key.endswith("TARGET_KL")},
    **{key: 0.5 for key in KEYS if key.endswith(("WEIGHT_DECAY", "PERTURBATION", "UNIFORM_SHARE"))},
    **{key: 1e-30 for key in KEYS if key.endswith("ADAM.KL")},
    **{key: 1 for key in KEYS if key.endswith("STAGES")},
    **{key: 40 for key in KEYS if key.endswith(("MINIBATCH_SIZE", "TRAIN.BATCH_SIZE", "VALUE_BINS"))},
    **dict.fromkeys(["FLAT.MLP", "FLAT.HEAD_LAYERS", "FLAT.AUX.WEIGHTS"], "[3]"),
    "FLAT.ACTIVATION": "tanh",
    "FLAT.STACKED_FRAMES": 2,
    "FLAT.NORMALISED_LIMIT": 0.01,
    "FLAT.VALUE_RANGE": [0, 3],
    "FLAT.ACTIONS.DISTRIBUTION": "beta",
    "FLAT.AUX.TASKS": "cpc_2",
    "FLAT.AUX.FUSION": "first",
    "GYM.ID": "CartPole-v1",
    "GYM.ARGUMENTS": "{g: 3}",
    "ENV.TASK": "pointnav",
    "ENV.NOISE": "locobot",
    "NOISE.RGB": 0.2,
    "MAPPER.POSE": "odometry",
    "MAPPER.LABELS": "visible",
    "MAPPER.WALL_GROWTH_M": 0.2,
    "MAPPER.IMAGE_ENCODER": "resnet18",
    "LOCAL.IMAGE": "rgb",
    "ENV.SCENES": "generated:train/8",
    "MAPPER.OBSTACLE_BAND_M": [1.0, 1.2],
    "MAPPER.FUSION": "max",
    "MAPPER.ANTICIPATION_FUSION": "max",
    "MAPPER.ANTICIPATOR": "none",
    "MAPPER.REPLAY_SIZE": 2,
    "MAPPER.BATCHES": 2,
    "MAPPER.CAUTION": 3,
    "MAPPER.PERIOD": 2,
    "CAMERA.MAX_DEPTH_M": 2,
    "MAPPER.EGO_SIZE_M": 2,
    "METRICS.VIEW": "sensor",
    "MAPPER.METHOD": "rays",
    "MAPPER.RANGE_M": 1.5,
    "METRICS.EYE_HEIGHT_M": 0.05,
    "PLANNER.CLEARANCE_M": 0.8,
    "GLOBAL.POLICY": "random",
    "GLOBAL.REWARD": "map_accuracy",
    "FLAT.REWARD": "map_accuracy",
    "GLOBAL.MIN_GOAL_STEPS": 5,
    "LOCAL.POLICY": "follower",
    "LOCAL.TRAINING": "imitation",
    "LOCAL.PERIOD": 2,
    "TRAIN.LOG_PERIOD": 2,
    **{key: [0.5, 0.9] for key in KEYS if key.endswith("BETAS")},
    **{key: 1e-3 for key in KEYS if key.endswith("MAX_GRAD_NORM")},
}
FLAT = ("MODE", "flat", "FLAT.PPO.CLIP", 1e-4)
VALIDATED = ("VALIDATION.PERIOD", 4, "VALIDATION.SCENES", "generated:val/0", "EVAL.EPISODE_STEPS", 5)
GYM = (*FLAT, "ENV.BACKEND", "gymnasium", "GYM.ID", "Pendulum-v1")
AUXILIARY = (*FLAT, "FLAT.AUX.TASKS", "[cpc_1, inverse_dynamics]", "FLAT.AUX.FUSION", "gate")


def schedule_that_reads(adam_key):
    """Return the overrides under which a key of a learning-rate schedule, such as FLAT.ADAM.STAGES, is read."""
    section = adam_key.rpartition(".")[0]
    schedule = (f"{section}.SCHEDULE", "kl_adaptive" if adam_key.endswith(".KL") else "step")
    return (*FLAT, *schedule) if adam_key.startswith("FLAT.") else schedule


#: The overrides that each of these keys needs in order to matter.
NEEDS = {
    **dict.fromkeys(
        ["NOISE.CONTROLLER", "NOISE.ACTUATION", "NOISE.ODOMETRY", "NOISE.DEPTH", "MAPPER.POSE"], ("ENV.NOISE", "rough")
    ),
    **dict.fromkeys(["NOISE.RGB", "MAPPER.IMAGE_ENCODER", "MAPPER.ALWAYS_USE_DEPTH"], ("MAPPER.ANTICIPATOR", "rgb")),
    **dict.fromkeys(["ENV.DECORATED_SHARE", "MAPPER.WALL_GROWTH_M"], ("MAPPER.ANTICIPATOR", "rgb")),
    **{key: FLAT for key in KEYS if key.startswith("FLAT.")},
    **{key: ("ENV.TASK", "pointnav", "POINTNAV.SUCCESS_M", 10) for key in KEYS if key.startswith("POINTNAV.")},
    **{key: GYM for key in KEYS if key.startswith(("GYM.", "FLAT.ACTIONS.", "FLAT.MLP", "FLAT.NORMALISE_OBS"))},
    **{key: AUXILIARY for key in KEYS if key.startswith("FLAT.AUX.")},
    **{f"FLAT.ACTIONS.{key}": (*GYM, "FLAT.ACTIONS.DISTRIBUTION", "beta") for key in ("BETA_FLOOR", "UNIFORM_SHARE")},
    **{key: schedule_that_reads(key) for key in KEYS if key.endswith(("STAGES", "STAGE_FACTOR", "ADAM.KL"))},
    "FLAT.ACTIVATION": (*FLAT, "FLAT.HEAD_LAYERS", "[3]"),
    "FLAT.NORMALISED_LIMIT": (*FLAT, "FLAT.NORMALISE_RETURNS", True),
    "FLAT.VALUE_RANGE": (*FLAT, "FLAT.VALUE_BINS", 5),
    **{key: VALIDATED for key in KEYS if key.startswith("VALIDATION.")},
    "TRAIN.EPISODES_PER_SCENE": ("ENV.SCENES", "generated:train:4"),
    **{
        f"GLOBAL.{key}": ("GLOBAL.POLICY", "learned")
        for key in ("GOAL_STEPS", "MIN_GOAL_STEPS", "CROP_M", "VIEW_CELLS", "WIDTH")
    },
    "ENV.RANGE_SENSOR": ("MAPPER.ANTICIPATOR", "none"),
    **{key: ("MAPPER.ANTICIPATOR", "none", "ENV.RANGE_SENSOR", "lidar") for key in KEYS if key.startswith("LIDAR.")},
    **{key: ("ENV.NUM_AGENTS", 2, "TEAM.START", "together") for key in KEYS if key.startswith("TEAM.")},
    "ENV.PEOPLE_STEP_M": ("ENV.PEOPLE", 20),
    "TEAM.START": ("ENV.NUM_AGENTS", 2),
    "TEAM.JOINT": (*FLAT, "ENV.NUM_AGENTS", 2),
    "MAPPER.METHOD": ("MAPPER.ANTICIPATOR", "none"),
    "MAPPER.RANGE_M": ("MAPPER.ANTICIPATOR", "none", "MAPPER.METHOD", "rays"),
    "MAPPER.CAUTION": ("MAPPER.ANTICIPATOR", "completion"),
    "MAPPER.LAYOUT_CELL_M": ("MAPPER.ANTICIPATOR", "layout"),
    "MAPPER.GROW_M": ("MAPPER.LABELS", "grown"),
    "ROBOT.SLIDING": ("ROBOT.RADIUS_M", 0.5, "ROBOT.TURN_DEG", 1),
}
#: These keys need special scenes, files or machines, and are tested with the code that reads them.
TESTED_ELSEWHERE = {
    "COMPUTE.ACT_ON_CPU",
    "COMPUTE.COMPILE",
    "COMPUTE.CUDA_GRAPHS",
    "COMPUTE.DETERMINISTIC",
    "COMPUTE.PROFILE_ROUNDS",
    "COMPUTE.STORE_ON_DEVICE",
    "COMPUTE.TF32",
    "ENV.FURNISH",
    "ENV.FURNITURE_SEED",
    "ENV.OUTDOORS",
    "ENV.RESOLUTION_M",
    "ENV.SCENES_DIR",
    "ENV.SKIP_UNREACHABLE",
    "EVAL.VIEWS",
    "FLAT.CRITIC_ONLY",
    "FLAT.ENCODER_WEIGHTS",
    "FLAT.HINT_WEIGHT",
    "FLAT.RESET_CRITIC",
    "GLOBAL.LEFTOVER_SHARE",
    "GYM.ARGUMENTS_EACH",
    "GYM.PROCESSES",
    "GYM.VIDEO_EVERY",
    "HABITAT.GPUS",
    "HABITAT.OVERRIDES",
    "MAPPER.IMAGE_WEIGHTS",
    "MESH.FLOOR",
    "MESH.STEP_M",
    "MESH.UNIT_M",
    "MESH.UP",
    "ROBOT.STAIRS",
    "NOISE.LABELS",
    "PLANNER.RECOVERY",
    "ROBOT.HEIGHT_M",
    "TRAIN.BEST_METRIC",
    "TRAIN.CHECKPOINT_STEPS",
    "TRAIN.CURRICULUM",
    "TRAIN.KEEP_CHECKPOINTS",
    "TRAIN.WANDB_PROJECT",
    "WORKERS.GPUS",
    "WORKERS.PREEMPT_SHARE",
    "WORKERS.TIMEOUT_S",
    *(key for key in KEYS if key.startswith(("OBJECTNAV.", "SEMANTIC.", "LOOKAHEAD."))),
}
#: These have tests of their own at the end of this file.
TESTED_BELOW = {
    "ENV.SENSORS",
    "WORKERS.CHECK_PERIOD",
    "DEVICE",
    "THREADS",
    "ENV.BACKEND",
    "TRAIN.CHECKPOINT_PERIOD",
    "TRAIN.INITIAL_WEIGHTS",
}


#: The logged numbers that do not count as a change in training: timings, and the learning rate itself.
IGNORED_LOGS = re.compile("^time|^fps|/lr$")
generate_once = functools.cache(scenes.generate)


def changed(key, config):
    """Return the override that gives a key another value than it has in `config`."""
    old = value_of(config, key)
    if key in OTHER_VALUES:
        new = OTHER_VALUES[key]
    elif isinstance(old, bool):
        new = not old
    else:
        new = type(old)(old / 2)
    return key, str(new)


def training_so_far(*overrides):
    """Yield the log after each round, and then the weights' sums. Runs share buildings, and write no checkpoints."""
    with ExitStack() as stack:
        stack.enter_context(mock.patch.object(scenes, "generate", lambda *name: copy.deepcopy(generate_once(*name))))
        stack.enter_context(mock.patch.object(saving, "dump_config", return_value=""))
        save = stack.enter_context(mock.patch.object(CheckpointManager, "save"))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        trainer = stack.enter_context(open_run(load_config("occant_depth", [*BASE, *overrides]), folder))
        while not trainer.clock.finished:
            trainer.run_round()
            trainer.run_hooks()
            yield [
                {name: entry[name] for name in entry if not IGNORED_LOGS.search(name)} for entry in trainer.log.entries
            ]
        parts = save.call_args.args[0].weights.values()
        yield [tensor.double().sum().item() for part in parts for tensor in part.values()]


@functools.cache
def whole_training(*overrides):
    return list(training_so_far(*overrides))


def changes_training(change, needs=()):
    """Return whether an override changes a run. There are hundreds of keys, so it stops at the first difference."""
    plain = whole_training(*needs)
    with closing(training_so_far(*needs, *change)) as other:
        return any(before != after for before, after in itertools.zip_longest(plain, other))


def test_the_same_seed_gives_the_same_run():
    assert not changes_training(["SEED", 0])


@pytest.mark.parametrize(
    "key", [key for key in KEYS if key not in TESTED_BELOW | TESTED_ELSEWHERE and not key.startswith("EVAL.")]
)
def test_the_key_changes_training(key):
    needs = NEEDS.get(key, ())
    assert changes_training(changed(key, load_config("occant_depth", [*BASE, *needs])), needs)


@pytest.mark.parametrize("key", [key for key in KEYS if key.startswith("EVAL.") and key not in TESTED_ELSEWHERE])
def test_the_key_changes_evaluation(key, tiny_run):
    few = ["EVAL.EPISODE_STEPS", 10, "ENV.SCENES", "generated:val/0"]

    def outcome(*overrides):
        config, agent = open_agent(str(tiny_run), [*few, *overrides])
        scorer = Scorer()
        run_episodes(config, agent, plan_episodes(config), [scorer])
        return config, [metrics["explored_m2"] for metrics in scorer.metrics.values()]

    config, plain = outcome()
    assert outcome(*changed(key, config))[1] != plain


def test_sensors_adds_images_to_the_observation():
    config = load_config("frontier", [*TINY, "ENV.SENSORS", "[semantic]"])
    envs = environment_builders.build_environments(config, EpisodeQueue(plan_episodes(config)), 5)
    assert set(envs.reset().observation) == {"depth", "odometry", "elevation_m", "semantic"}


def test_threads_caps_torch(tmp_path):
    train(load_config("occant_depth", [*TINY, "THREADS", 2]), tmp_path)
    assert torch.get_num_threads() == 2


def test_device_picks_cuda_where_there_is_one_and_is_refused_where_there_is_none(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)
    with pytest.raises(InputError, match="DEVICE must be auto or cpu on this machine"):
        builders.build_agent(load_config("ans_depth", ["DEVICE", "cuda"]))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    assert (builders.pick_device("auto").type, builders.pick_device("cpu").type) == ("cuda", "cpu")


def test_the_backend_is_looked_up_in_its_registry(monkeypatch, tmp_path):
    built = []

    def build_mine(config, sensors):
        built.append(config.ENV.BACKEND)
        return environment_builders.BACKENDS["embedded"](config, sensors)

    monkeypatch.setitem(environment_builders.BACKENDS, "mine", build_mine)
    train(load_config("occant_depth", [*TINY, "ENV.BACKEND", "mine"]), tmp_path)
    assert built == ["mine"]


def test_checkpoints_are_written_at_the_start_on_their_period_and_at_the_end(monkeypatch, tmp_path):
    steps = []
    monkeypatch.setattr(Checkpoint, "save", lambda self: steps.append((self.path.name, self.training["steps"])))
    train(load_config("occant_depth", [*TINY, "TRAIN.CHECKPOINT_PERIOD", 3]), tmp_path)
    assert [step for name, step in steps if name == "latest.pt"] == [0, 60, 80]


def test_weights_are_compared_on_their_period_and_at_the_end(monkeypatch, tmp_path):
    checks = []
    monkeypatch.setattr(Workers, "check_equal", lambda self, networks: checks.append(list(networks)))
    train(load_config("occant_depth", [*TINY, "WORKERS.CHECK_PERIOD", 3]), tmp_path)
    assert checks == [["mapper", "local", "global"]] * 2


def test_initial_weights_stay_in_a_frozen_part_which_has_no_store(tiny_run, tmp_path):
    train(load_config("occant_depth", [*TINY, "TRAIN.INITIAL_WEIGHTS", tiny_run, "MAPPER.FROZEN", True]), tmp_path)
    before = load_checkpoint(tiny_run)
    after = load_checkpoint(tmp_path)
    same = {
        part: all(map(torch.equal, weights.values(), after.weights[part].values()))
        for part, weights in before.weights.items()
    }
    assert same == {"mapper": True, "local": False, "global": False}
    assert list(after.training["optimisers"]) == ["local", "global"]
