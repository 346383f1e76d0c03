"""Loading the pretrained weights that a new run starts from."""

from __future__ import annotations

import copy
import logging
from dataclasses import replace

from torch import nn
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.config import config_from_text
from exploration.runtime.checkpoints import Checkpoint, load_checkpoint
from exploration.training.learners.interface import learner_name_for
from mapper.anticipation.resnet import ResNet18
from mapper.errors import InputError
from mapper.io.paths import user_path
from policies.flat import FlatNetwork
from policies.flat.trunk import Trunk

logger = logging.getLogger(__name__)


def load_initial_weights(config: CfgNode, agent: Actor) -> None:
    """Load into a new agent the whole networks, and then the encoders, that the config names.

    It warns of anything that is frozen and still has its random weights.
    """
    flat_network = agent.networks.get("flat")
    critic = _flat_critic(flat_network)
    untrained_critic = copy.deepcopy(critic.state_dict())

    loaded_parts: set[str] = set()
    for name in config.TRAIN.INITIAL_WEIGHTS:
        loaded_parts.update(_load_networks(config, agent, load_checkpoint(user_path(name))))
    if config.MAPPER.IMAGE_WEIGHTS and "mapper" not in loaded_parts:
        _load_image_encoder(agent, config.MAPPER.IMAGE_WEIGHTS)
    if config.FLAT.RESET_CRITIC:
        critic.load_state_dict(untrained_critic)

    if isinstance(flat_network, FlatNetwork):
        if config.FLAT.ENCODER_WEIGHTS:
            _load_flat_encoder(flat_network, config.FLAT.ENCODER_WEIGHTS)
        elif config.FLAT.FROZEN_ENCODER and "flat" not in loaded_parts:
            logger.warning("The encoder is frozen with random weights; FLAT.ENCODER_WEIGHTS gives it others.")
    for part in agent.networks:
        section = config[learner_name_for(part).upper()]
        if section.FROZEN and part not in loaded_parts:
            logger.warning("The %s network is frozen with random weights; TRAIN.INITIAL_WEIGHTS gives it others.", part)


def _flat_critic(network: nn.Module | None) -> nn.Module:
    """Return the layers that only a flat policy's critic uses. There are none if the agent has no flat policy."""
    if isinstance(network, Trunk):
        return nn.ModuleList([network.critic_layers, network.critic])
    return nn.ModuleList()


def _load_networks(config: CfgNode, agent: Actor, source: Checkpoint) -> list[str]:
    """Load each network that both the agent and the checkpoint have, and return the names of those parts."""
    networks = {part: network for part, network in agent.networks.items() if part in source.weights}
    if not networks:
        raise InputError(f"{source.path} has none of this agent's networks ({', '.join(agent.networks)}).")
    source.restore_weights(networks)
    if "flat" in networks and config.FLAT.VALUE_BINS and not config.FLAT.RESET_CRITIC:
        # A critic that predicts a histogram has weights of the same shape for any range, but they mean other values.
        trained_range = config_from_text(source.config_text, str(source.path)).FLAT.VALUE_RANGE
        if trained_range != config.FLAT.VALUE_RANGE:
            raise InputError(f"{source.path} has FLAT.VALUE_RANGE {trained_range}. Keep it, or set FLAT.RESET_CRITIC.")
    logger.info("Weights taken from %s: %s.", source.path, ", ".join(networks))
    return list(networks)


def _load_image_encoder(agent: Actor, source: str) -> None:
    """Load pretrained weights into the ResNet with which the anticipator reads RGB images."""
    modules = agent.networks["mapper"].modules() if "mapper" in agent.networks else ()
    encoders = [module for module in modules if isinstance(module, ResNet18)]
    if not encoders:
        raise InputError(
            "MAPPER.IMAGE_WEIGHTS needs MAPPER.IMAGE_ENCODER resnet18 or frozen_resnet18, and an anticipator that "
            "reads RGB."
        )
    encoders[0].load_pretrained(source)


def _load_flat_encoder(network: FlatNetwork, name: str) -> None:
    """Load the visual encoder alone from the flat policy in a checkpoint."""
    if network.encoder is None:
        raise InputError("FLAT.ENCODER_WEIGHTS is set, but a policy with no FLAT.SENSORS has no encoder.")
    source = load_checkpoint(user_path(name))
    prefix = "encoder."
    policy_weights = source.weights.get("flat", {})
    weights = {key.removeprefix(prefix): tensor for key, tensor in policy_weights.items() if key.startswith(prefix)}
    # As a checkpoint of its own, the encoder gets the usual errors for a missing network or a wrong shape.
    encoder_checkpoint = replace(source, weights={"flat encoder": weights} if weights else {})
    encoder_checkpoint.restore_weights({"flat encoder": network.encoder})
