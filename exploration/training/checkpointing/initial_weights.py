"""The weights that a new run starts from."""

from __future__ import annotations

import copy
import logging
from dataclasses import replace

from torch import nn
from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.config import config_from_text
from exploration.runtime.checkpoints import load_checkpoint
from exploration.training.builders import learner_of
from mapper.anticipation.resnet import ResNet18
from mapper.errors import InputError
from mapper.io.paths import user_path
from policies.flat import FlatNetwork
from policies.flat.trunk import Trunk

logger = logging.getLogger(__name__)


def load_initial_weights(config: CfgNode, agent: Actor) -> None:
    flat = agent.networks.get("flat")
    loaded: set[str] = set()
    critic = nn.ModuleList([flat.critic_layers, flat.critic] if isinstance(flat, Trunk) else [])
    new_critic = copy.deepcopy(critic.state_dict())
    for source in (load_checkpoint(user_path(name)) for name in config.TRAIN.INITIAL_WEIGHTS):
        shared = {part: network for part, network in agent.networks.items() if part in source.weights}
        if not shared:
            raise InputError(f"{source.path} has none of this agent's networks ({', '.join(agent.networks)}).")
        source.restore_weights(shared)
        if "flat" in shared and config.FLAT.VALUE_BINS and not config.FLAT.RESET_CRITIC:
            trained_for = config_from_text(source.config_text, str(source.path)).FLAT.VALUE_RANGE
            if trained_for != config.FLAT.VALUE_RANGE:
                raise InputError(
                    f"{source.path} has FLAT.VALUE_RANGE {trained_for}. Keep it, or set FLAT.RESET_CRITIC."
                )
        loaded.update(shared)
        logger.info("Weights taken from %s: %s.", source.path, ", ".join(shared))
    if config.MAPPER.IMAGE_WEIGHTS and "mapper" not in loaded:
        _load_image_encoder(agent, config.MAPPER.IMAGE_WEIGHTS)
    if config.FLAT.RESET_CRITIC:
        critic.load_state_dict(new_critic)
    if isinstance(flat, FlatNetwork):
        if config.FLAT.ENCODER_WEIGHTS:
            _load_flat_encoder(flat, config.FLAT.ENCODER_WEIGHTS)
        elif config.FLAT.FROZEN_ENCODER and "flat" not in loaded:
            logger.warning("The encoder is frozen with random weights; FLAT.ENCODER_WEIGHTS gives it others.")
    for part in agent.networks:
        if config[learner_of(part).upper()].FROZEN and part not in loaded:
            logger.warning("The %s network is frozen with random weights; TRAIN.INITIAL_WEIGHTS gives it others.", part)


def _load_image_encoder(agent: Actor, source: str) -> None:
    modules = agent.networks["mapper"].modules() if "mapper" in agent.networks else ()
    encoders = [module for module in modules if isinstance(module, ResNet18)]
    if not encoders:
        raise InputError("MAPPER.IMAGE_WEIGHTS needs MAPPER.IMAGE_ENCODER resnet18 and an anticipator that reads RGB.")
    encoders[0].load_pretrained(source)


def _load_flat_encoder(network: FlatNetwork, name: str) -> None:
    if network.encoder is None:
        raise InputError("FLAT.ENCODER_WEIGHTS is set, but a policy with no FLAT.SENSORS has no encoder.")
    source = load_checkpoint(user_path(name))
    stored = source.weights.get("flat", {})
    weights = {key.removeprefix("encoder."): value for key, value in stored.items() if key.startswith("encoder.")}
    replace(source, weights={"flat encoder": weights} if weights else {}).restore_weights(
        {"flat encoder": network.encoder}
    )
