"""Print digests of short seeded runs, to show that a refactoring has changed no result.

Save the output before the change, and give that file to `--against` after it. Each record trains or evaluates one kind
of shipped config, and digests its weights, logs, trajectories, maps and pictures. Digests hold for one machine only.
"""

from __future__ import annotations

import argparse
import contextlib
import hashlib
import io
import json
import re
import sys
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Callable

import gymnasium
import numpy as np
import torch

import exploration
from exploration.cli import main as explore
from mapper.robot import STOP

_SHORT_EVALUATION = "--episodes 1 --steps 150 --workers 1 THREADS=1"
_BUILDINGS = "--scenes generated:val:3 generated:train_varied/5"
_HOMES = "--scenes generated:val_homes:4"
_SHORT_TRAINING = (
    "THREADS=1 DEVICE=cpu ENV.NUM_ENVS=2 TRAIN.TOTAL_STEPS=160 TRAIN.ROUND_STEPS=10 TRAIN.EPISODE_STEPS=27 "
    "TRAIN.LOG_PERIOD=1 MAPPER.PERIOD=2 MAPPER.BATCHES=1 MAPPER.BATCH_SIZE=2 MAPPER.WIDTH=4 MAPPER.REPLAY_SIZE=64 "
    "MAPPER.REPLAY_EVERY=4 MAPPER.ANTICIPATE_EVERY=4 GLOBAL.PERIOD=3 GLOBAL.GOAL_STEPS=5 GLOBAL.MIN_GOAL_STEPS=2 "
    "GLOBAL.WIDTH=4 GLOBAL.PPO.MINIBATCHES=2 FLAT.PPO.MINIBATCHES=2 FLAT.PPO.MINIBATCH_SIZE=0 FLAT.PPO.EPOCHS=2"
)
#: The agent, the scenes and the overrides of each evaluation.
EVALUATIONS = {
    "frontier": f"frontier {_BUILDINGS}",
    "frontier-window": f"frontier {_BUILDINGS} MAPPER.METHOD=window",
    "frontier-rough": f"frontier {_BUILDINGS} --seed 1 ENV.NOISE=rough ROBOT.SLIDING=false ROBOT.TURN_DEG=45",
    "lidar": f"frontier_lidar {_BUILDINGS} --seed 0 ENV.NOISE=rough",
    "random": f"random {_BUILDINGS}",
    "oracle": f"oracle {_BUILDINGS}",
    "occant-depth": f"occant_depth {_BUILDINGS} --seed 0 ENV.NOISE=locobot",
    "pointnav": f"frontier {_BUILDINGS} --seed 0 ENV.TASK=pointnav ENV.NOISE=locobot",
    "pointnav-flat": f"pointnav_ddppo {_BUILDINGS}",
    "objectnav": f"objectnav_semantic {_HOMES} --seed 0 NOISE.LABELS=0.1",
    "team": f"team {_BUILDINGS} --seed 0 TEAM.START=together",
    "team-apart": f"frontier {_BUILDINGS} --seed 0 ENV.NUM_AGENTS=2 TEAM.SHARED_MAP=false",
}
#: The config and the overrides of each training run.
TRAININGS = {
    "occant-depth": "occant_depth",
    "heat-map": "heat_map LOCAL.TRAINING=ppo",
    "occant-rgb": "occant_rgb NOISE.RGB=0.05",
    "resnet": "occant_rgbd MAPPER.IMAGE_ENCODER=resnet18",
    "pose": "mapper_only MAPPER.POSE=learned_and_scan ENV.NOISE=rough",
    "objectnav": "objectnav_semantic",
    "team": "team",
    "joint": "explore_flat ENV.NUM_AGENTS=2 TEAM.JOINT=true",
    "pointnav-aux": "pointnav_aux FLAT.AUX.FUSION=attention",
    "cartpole": "gym_cartpole",
    "pendulum": "gym_pendulum",
}
#: The logged numbers that measure time, and so differ from run to run.
_TIMED = re.compile("^time|^fps")


def digest(*parts: bytes) -> str:
    """Return a short digest of some bytes."""
    return hashlib.sha256(b"".join(parts)).hexdigest()[:12]


def run_command(words: list[str]) -> None:
    """Run an `explore` command in this process, and show its output only if it fails."""
    output = io.StringIO()
    with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
        status = explore(words)
    if status:
        raise SystemExit(f"explore {' '.join(words)} failed:\n{output.getvalue()}")


def files_digest(folder: Path, pattern: str) -> str:
    """Return the digest of the files that match a pattern."""
    return digest(*(path.read_bytes() for path in sorted(folder.glob(pattern))))


def record_evaluation(arguments: str, folder: Path) -> dict[str, str]:
    """Evaluate an agent, and digest what it wrote."""
    run_command(["eval", *arguments.split(), "--out", str(folder), *_SHORT_EVALUATION.split()])
    arrays = []
    for path in sorted(folder.glob("episodes/*/recording.npz")):
        with np.load(path) as recording:
            arrays += [name.encode() + recording[name].tobytes() for name in sorted(recording)]
    return {
        "trajectories": files_digest(folder, "episodes/*/trajectory.csv"),
        "maps": files_digest(folder, "episodes/*/map.*"),
        "metrics": files_digest(folder, "episodes/*/steps.csv"),
        "tables": files_digest(folder, "*.csv"),
        "recordings": digest(*arrays),
    }


def record_pictures(folder: Path) -> dict[str, str]:
    """Draw an evaluation, and digest its figures."""
    record_evaluation(EVALUATIONS["objectnav"], folder)
    run_command(["viz", str(folder), "--no-video"])
    return {"figures": files_digest(folder, "**/*.png")}


def record_training(arguments: str, folder: Path) -> dict[str, str]:
    """Train for a few rounds, and digest the weights and the log."""
    config, *overrides = arguments.split()
    run_command(["train", config, "--out", str(folder), *_SHORT_TRAINING.split(), *overrides])
    parts = torch.load(folder / "checkpoints" / "latest.pt", weights_only=True)["weights"]
    tensors = [name.encode() + tensor.numpy().tobytes() for part in parts.values() for name, tensor in part.items()]
    entries = [json.loads(line) for line in (folder / "metrics.jsonl").read_text(encoding="utf-8").splitlines()]
    logged = [sorted(item for item in entry.items() if not _TIMED.search(item[0])) for entry in entries]
    return {"weights": digest(*tensors), "log": digest(json.dumps(logged).encode())}


def record_loaded_agent(folder: Path) -> dict[str, str]:
    """Let `load_agent` drive our Gymnasium environment, with a camera that is blind up close."""
    keys = ["ENV.SCENES", "generated:val/2", "ENV.NOISE", "locobot", "ROBOT.SLIDING", False, "CAMERA.MIN_DEPTH_M", 0.8]
    world = gymnasium.make("exploration.gym:exploration/Explore-v0", overrides=keys)
    agent = exploration.load_agent("occant_depth")
    observation = world.reset(seed=0)[0]
    actions: list[int] = []
    for _ in range(300):
        action = agent.act(observation)
        if action == STOP:
            break
        actions.append(action)
        observation = world.step(action - 1)[0]  # Explore-v0 has no stop action, so its numbers are one lower.
    return {"actions": digest(bytes(actions)), "map": digest(agent.map.cells.tobytes())}


RECORDS: dict[str, Callable[[Path], dict[str, str]]] = {
    **{f"eval/{name}": partial(record_evaluation, arguments) for name, arguments in EVALUATIONS.items()},
    **{f"train/{name}": partial(record_training, arguments) for name, arguments in TRAININGS.items()},
    "pictures": record_pictures,
    "load-agent": record_loaded_agent,
}


def record_lines(pattern: str) -> Iterator[str]:
    """Yield a line of digests for each record whose name matches."""
    for name, record in RECORDS.items():
        if re.search(pattern, name):
            with tempfile.TemporaryDirectory() as folder:
                digests = record(Path(folder) / "out")
            yield " ".join([name, *(f"{part}={value}" for part, value in digests.items())])


def main() -> int:
    """Print the records, and return 1 if any differs from the earlier ones."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="make only the records whose names match")
    parser.add_argument("--against", type=Path, metavar="FILE", help="the output of an earlier run")
    arguments = parser.parse_args()
    earlier = arguments.against.read_text(encoding="utf-8").splitlines() if arguments.against else None
    any_changed = False
    for line in record_lines(arguments.pattern):
        differs = earlier is not None and line not in earlier
        print(f"CHANGED {line}" if differs else line, flush=True)
        any_changed = any_changed or differs
    return 1 if any_changed else 0


if __name__ == "__main__":
    sys.exit(main())
