"""Building the agent that a worker trains, on the worker's device."""

from __future__ import annotations

import torch
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.flat import FlatAgent
from exploration.agents.gym import GymAgent
from exploration.builders.agents import build_agent, pick_device
from exploration.config.tasks import has_own_metrics
from exploration.distributed.workers import Workers
from exploration.training.algorithms.optimiser import UpdateHardware
from exploration.training.builders.learners import build_learners
from exploration.training.builders.rewards import build_reward, check_reward_names
from exploration.training.compute import check_compiler, compile_convolutions
from exploration.training.learners.interface import Learner
from mapper.devices import HOST
from mapper.errors import InputError
from policies.networks.actor_critic import ActorCritic


def build_agent_and_learners(config: CfgNode, workers: Workers) -> tuple[Actor, list[Learner]]:
    """Return an agent on this worker's device, and a learner for each part that has weights and is not frozen."""
    check_reward_names(config)
    device = worker_device(config, workers.place.local_rank)
    workers.use_device(device)
    acts_on_cpu = config.COMPUTE.ACT_ON_CPU
    agent = _build_training_agent(config, acting_device="cpu" if acts_on_cpu else str(device))
    _check_best_metric(config, agent)

    hardware = UpdateHardware(
        device=device if acts_on_cpu else None,
        mixed_precision=config.COMPUTE.MIXED_PRECISION,
        storage_device=device if config.COMPUTE.STORE_ON_DEVICE and device != HOST else None,
    )
    learners = build_learners(config, agent, workers, hardware)
    if config.COMPUTE.COMPILE:
        check_compiler()
        for network in agent.networks.values():
            compile_convolutions(network)
    if config.COMPUTE.CUDA_GRAPHS:
        _act_by_cuda_graphs(agent)
    return agent, learners


def _act_by_cuda_graphs(agent: Actor) -> None:
    """Capture those policies that act at every step, if they do so on a GPU."""
    for part in ("flat", "local"):
        network = agent.networks.get(part)
        if isinstance(network, ActorCritic) and network.device.type == "cuda":
            network.act_by_cuda_graph()


def worker_device(config: CfgNode, local_rank: int) -> torch.device:
    """Return the device of the worker that has this rank on its host.

    The workers take the GPUs of WORKERS.GPUS in turn. Without that list they take the GPU that DEVICE names, or all
    the host's GPUs in turn if it names none in particular.
    """
    device = pick_device(config.DEVICE)
    num_gpus = torch.cuda.device_count()
    listed_gpus = config.WORKERS.GPUS
    if listed_gpus:
        if device.type != "cuda" or max(listed_gpus) >= num_gpus:
            raise InputError(
                f"WORKERS.GPUS is {listed_gpus}, but DEVICE is {device} and this machine has {num_gpus} GPUs."
            )
        return torch.device("cuda", listed_gpus[local_rank % len(listed_gpus)])
    if device.type == "cuda" and device.index is None:
        return torch.device("cuda", local_rank % num_gpus)
    return device


def _build_training_agent(config: CfgNode, acting_device: str) -> Actor:
    worker_config = config.clone()
    worker_config.defrost()
    worker_config.DEVICE = acting_device
    agent = build_agent(worker_config, may_climb=False)
    if "learned" in config.MAPPER.POSE and "pose" not in agent.networks:
        raise InputError(f"MAPPER.POSE {config.MAPPER.POSE} has no errors to learn from. Set ENV.NOISE rough.")
    if isinstance(agent, FlatAgent) and agent.mapper:
        # A flat policy never reads the map, and nobody looks at training's maps.
        learns_or_corrects_pose = agent.mapper.networks or agent.mapper.tracker.scanner
        if not learns_or_corrects_pose and not build_reward(config, "FLAT.REWARD").needs_map:
            agent.mapper = None
    return agent


def _check_best_metric(config: CfgNode, agent: Actor) -> None:
    """Raise an InputError if the metric that chooses the best checkpoint will not be measured in this run."""
    metric = config.TRAIN.BEST_METRIC
    if isinstance(agent, GymAgent):
        if metric not in ("return", "success"):
            raise InputError(f"TRAIN.BEST_METRIC {metric} is not measured in Gymnasium. Set it to return or success.")
    elif metric in ("success", "spl", "soft_spl") and not has_own_metrics(config):
        raise InputError(
            f"TRAIN.BEST_METRIC {metric} is not measured when ENV.TASK is {config.ENV.TASK}. Set it to return."
        )
    if metric == "map_accuracy_m2" and agent.mapper is None:
        raise InputError(f"TRAIN.BEST_METRIC {metric} needs a map, and a flat agent trains without one.")
