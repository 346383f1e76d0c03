"""Putting trained networks on a robot that differs from the one that they were trained on."""

from __future__ import annotations

from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.agents.hierarchical import Agent
from exploration.builders.environments import build_robot
from policies.local import LearnedLocalPolicy


def fit_to_robot(agent: Actor, name: str, trained_with: CfgNode, config: CfgNode) -> None:
    """Adapt an agent that was trained under one config to the robot of another."""
    if isinstance(agent, Agent) and isinstance(agent.local_policy, LearnedLocalPolicy):
        agent.local_policy = agent.local_policy.transferred(build_robot(trained_with), build_robot(config))
