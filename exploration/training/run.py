"""A run folder: starting it, resuming it, and keeping its checkpoint."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from tabulate import tabulate
from yacs.config import CfgNode

from exploration.agent import Agent
from exploration.builders import build_agent, build_environments, limit_threads
from exploration.config import config_differences, config_from_text, dump_config
from exploration.envs.episodes import TrainingEpisodes, check_scenes, find_scenes
from exploration.files import write_atomically
from exploration.rollout import Rollout
from exploration.stopwatch import Stopwatch
from exploration.training.builders import build_learners, learner_of
from exploration.training.checkpoints import LATEST, Checkpoint, load_checkpoint
from exploration.training.learner import Learner
from exploration.training.log import TrainingLog
from exploration.training.trainer import Clock, Trainer
from mapper.anticipation.resnet import ResNet18
from mapper.errors import InputError
from mapper.yaml_files import user_path

logger = logging.getLogger(__name__)

_MAY_CHANGE = ("TRAIN.TOTAL_STEPS", "TRAIN.LOG_PERIOD", "TRAIN.CHECKPOINT_PERIOD", "DEVICE", "THREADS")


def train(config: CfgNode, run: Path) -> None:
    """Train into the folder `run`, from its checkpoint if it has one."""
    with open_run(config, run) as trainer:
        trainer.train()
    for learner in trainer.learners:
        if trainer.clock.rounds and not learner.optimiser.steps:
            logger.warning("The run was shorter than %s.PERIOD, so that part has not learned.", learner.name.upper())
    logger.info("%s has been trained for %s steps.", run, f"{trainer.clock.steps:,}")


@contextmanager
def open_run(config: CfgNode, run: Path) -> Iterator[Trainer]:
    """A trainer at the point where `run` stands. Nothing is written until all input has been checked."""
    limit_threads(config.THREADS)
    checkpoint, agent = _checkpoint_to_resume(config, run), build_agent(config)
    learners = build_learners(config, agent)
    if not learners:
        raise InputError(
            "This config has nothing to learn: no part has weights that are not frozen. Try `explore eval`."
        )
    if "learned" in config.MAPPER.POSE and "pose" not in agent.networks:
        raise InputError(f"MAPPER.POSE {config.MAPPER.POSE} has no errors to learn from. Set ENV.NOISE rough.")
    scenes = find_scenes(config.ENV.SCENES)
    check_scenes(scenes, config.ROBOT.RADIUS_M)
    clock, episodes = Clock(config.TRAIN.TOTAL_STEPS), TrainingEpisodes(scenes, config.SEED)

    def save_checkpoint() -> None:
        weights = {part: network.state_dict() for part, network in agent.networks.items()}
        optimisers = {learner.name: learner.optimiser.state_dict() for learner in learners}
        counters = {"rounds": clock.rounds, "steps": clock.steps, "episodes": episodes.count}
        Checkpoint(run / LATEST, dump_config(config), weights, {**counters, "optimisers": optimisers}).save()

    if checkpoint is None:
        _load_initial_weights(config, agent)
        save_checkpoint()
    else:
        state = checkpoint.training
        checkpoint.restore_weights(agent.networks)
        clock.rounds, clock.steps, episodes.count = state["rounds"], state["steps"], state["episodes"]
        for learner in learners:
            learner.optimiser.load_state_dict(state["optimisers"][learner.name])
        logger.info("Resuming %s at step %s.", run, f"{clock.steps:,}")
    write_atomically(run / "config.yaml", dump_config(config))
    logger.info("%s", _table_of_parts(agent, learners, config.TRAIN.ROUND_STEPS))
    watch, settings = Stopwatch(), config.TRAIN
    with closing(TrainingLog(run, clock.steps, clock.total_steps, watch)) as log:
        rollout = Rollout(
            agent, build_environments(config, episodes, settings.EPISODE_STEPS, agent.sensors), [*learners, log], watch
        )
        periods = (settings.ROUND_STEPS, settings.LOG_PERIOD, settings.CHECKPOINT_PERIOD)
        yield Trainer(rollout, learners, clock, log, watch, save_checkpoint, *periods)


def _checkpoint_to_resume(config: CfgNode, run: Path) -> Checkpoint | None:
    if not (run / LATEST).exists():
        for name in ("config.yaml", "metrics.jsonl"):
            if (run / name).exists():
                raise InputError(f"{run} has a {name} but no checkpoint to resume from. Choose another --out.")
        return None
    checkpoint = load_checkpoint(run)
    if not checkpoint.training["steps"]:
        return None  # nothing to lose, so a command that failed at the start may be corrected
    differences = config_differences(config_from_text(checkpoint.config_text, str(checkpoint.path)), config)
    lines = {key: f"{key} was {old} and is now {new}" for key, (old, new) in differences.items()}
    refused = [line for key, line in lines.items() if key not in _MAY_CHANGE and not key.startswith("EVAL.")]
    if refused:
        raise InputError(
            f"{run} was started with another config: {'; '.join(refused)}. Repeat the first command to resume it, "
            "or choose another --out."
        )
    for line in lines.values():
        logger.info("%s.", line)
    return checkpoint


def _load_initial_weights(config: CfgNode, agent: Agent) -> None:
    loaded: set[str] = set()
    for source in (load_checkpoint(user_path(name)) for name in config.TRAIN.INITIAL_WEIGHTS):
        shared = {part: network for part, network in agent.networks.items() if part in source.weights}
        source.restore_weights(shared)
        loaded.update(shared)
        logger.info("Weights taken from %s: %s.", source.path, ", ".join(shared) or "none")
    if config.MAPPER.IMAGE_WEIGHTS and "mapper" not in loaded:
        modules = agent.mapper.anticipator.modules() if agent.mapper.anticipator else ()
        encoders = [module for module in modules if isinstance(module, ResNet18)]
        if not encoders:
            raise InputError(
                "MAPPER.IMAGE_WEIGHTS needs MAPPER.IMAGE_ENCODER resnet18 and an anticipator that reads RGB."
            )
        encoders[0].load_pretrained(config.MAPPER.IMAGE_WEIGHTS)
    for part in agent.networks:
        if config[learner_of(part).upper()].FROZEN and part not in loaded:
            logger.warning("The %s network is frozen with random weights; TRAIN.INITIAL_WEIGHTS gives it others.", part)


def _table_of_parts(agent: Agent, learners: Sequence[Learner], round_steps: int) -> str:
    stores = {one.name: (f"{one.store_bytes / 1e6:,.1f} MB", f"{one.period * round_steps} steps") for one in learners}
    rows = [
        (
            part,
            f"{sum(weights.numel() for weights in network.parameters()):,}",
            *stores.get(learner_of(part), ("none", "frozen")),
        )
        for part, network in agent.networks.items()
    ]
    return tabulate(rows, ["part", "weights", "store", "updated every"], disable_numparse=True)
