"""Building the shipped anticipators, which predict the map beyond what was seen. `agents.ANTICIPATORS` names them."""

from __future__ import annotations

from functools import partial
from typing import Callable

from yacs.config import CfgNode

from exploration.builders.environments import build_camera, ego_cells
from mapper.anticipation.encoders import (
    ImageEncoder,
    edge_encoder,
    frozen_resnet_encoder,
    resnet_encoder,
    small_encoder,
)
from mapper.anticipation.images import ImageToMap
from mapper.anticipation.unet import UNet
from mapper.anticipation.variants import DepthAnticipator, DilatingAnticipator, RgbAnticipator
from mapper.completion import Completer
from mapper.completion.layout import LayoutPredictor
from mapper.completion.network import CompletionNetwork

_EGO_MAPS_PER_TILE = 4  # along each side of a tile that the completer reads


def build_completer(config: CfgNode) -> Completer:
    """Return a network that completes the registered map, one tile at a time."""
    section = config.MAPPER
    ego_map_cells = ego_cells(config)
    if config.ENV.RANGE_SENSOR == "lidar":
        ego_map_cells *= 2  # a lidar's egocentric map reaches as far behind the robot as ahead
    patches_per_side = _EGO_MAPS_PER_TILE * ego_map_cells // section.PATCH
    network = CompletionNetwork(section.WIDTH, section.PATCH, section.LEVELS)
    return Completer(network, patches_per_side * section.PATCH, section.CAUTION)


def build_layout_predictor(config: CfgNode) -> LayoutPredictor:
    """Return a network that predicts the layout around the robot, for a policy to plan on."""
    section = config.MAPPER
    return LayoutPredictor(CompletionNetwork(section.WIDTH, section.PATCH, section.LEVELS), section.LAYOUT_CELL_M)


def build_depth_anticipator(config: CfgNode) -> DepthAnticipator:
    """Return a U-Net that anticipates the egocentric map from the projection of a depth image."""
    return DepthAnticipator(_build_unet(config))


def build_rgbd_anticipator(config: CfgNode) -> DepthAnticipator:
    """Return a U-Net that anticipates the egocentric map from the depth image's projection and the RGB image."""
    return DepthAnticipator(_build_unet(config), _build_image_to_map(config))


def build_rgb_anticipator(config: CfgNode) -> RgbAnticipator:
    """Return a network that estimates the visible map from an RGB image, and then anticipates the rest."""
    return _build_rgb_network(config, _build_unet(config))


def build_rgb_visible_estimator(config: CfgNode) -> RgbAnticipator:
    """Return a network that estimates the visible map from an RGB image, and anticipates nothing."""
    return _build_rgb_network(config, unet=None)


def build_dilating_anticipator(config: CfgNode) -> DilatingAnticipator:
    """Return the baseline that grows what was seen by MAPPER.GROW_M, and has no weights."""
    return DilatingAnticipator(round(config.MAPPER.GROW_M / config.MAPPER.CELL_SIZE_M))


def _build_unet(config: CfgNode) -> UNet:
    return UNet(config.MAPPER.WIDTH, config.MAPPER.PATCH, config.MAPPER.LEVELS)


def _build_image_to_map(config: CfgNode) -> ImageToMap:
    section = config.MAPPER
    half_width_slope = build_camera(config).half_width_slope
    encoders: dict[str, Callable[[], ImageEncoder]] = {
        "small": partial(small_encoder, section.WIDTH),
        "edges": edge_encoder,
        "resnet18": resnet_encoder,
        "frozen_resnet18": frozen_resnet_encoder,
    }
    encoder = encoders[section.IMAGE_ENCODER]()
    return ImageToMap(encoder, section.WIDTH, ego_cells(config), section.PATCH, half_width_slope)


def _build_rgb_network(config: CfgNode, unet: UNet | None) -> RgbAnticipator:
    section = config.MAPPER
    return RgbAnticipator(_build_image_to_map(config), section.WIDTH, ego_cells(config), section.PATCH, unet)
