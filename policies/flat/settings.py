"""How a flat policy is built. docs/configuration.md explains each under FLAT."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class FlatSettings:
    # Of a robot's network: what it may do, what it sees, and the (height, width) that this is reduced to.
    actions: tuple[int, ...] = ()
    sensors: tuple[str, ...] = ("depth",)
    image: tuple[int, int] = (32, 32)
    frozen_encoder: bool = False
    has_goal: bool = False
    #: How many classes it may be asked to find.
    classes: int = 0
    #: How many teammates it is told of; None leaves out their encoder.
    teammates: int | None = None

    # Of a network that reads any arrays.
    most_image_side: int = 0
    mlp: tuple[int, ...] = ()
    critic_only: tuple[str, ...] = ()
    #: Floats are normalised, and clipped to this; 0 leaves them as they are.
    normalised_limit: float = 0.0

    encoder: str = "small"
    coordinates: bool = False
    stacked_frames: int = 1
    #: The steps that elapsed time is given as a share of; 0 does not give it.
    time_budget: int = 0
    hidden: int = 128
    recurrence: str = "gru"
    layers: int = 1
    head_layers: tuple[int, ...] = ()
    activation: str = "relu"
    layer_norm: bool = False
    value_bins: int = 0
    value_range: tuple[float, float] = (-10.0, 10.0)
    normalise_returns: bool = False
    auxiliary_tasks: tuple[str, ...] = ()
    fusion: str = "single"
