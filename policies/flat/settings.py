"""The architecture of a flat policy."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class FlatSettings:
    """How a flat policy's network is built. Most fields come from the config's FLAT section.

    The fields from `actions` to `num_teammates` describe a robot's network (`FlatNetwork`), and those from
    `max_image_side` to `normalised_limit` a network that reads any arrays (`ArrayNetwork`). The rest apply to both.

    Attributes:
        actions: The robot's action that each of the network's outputs stands for.
        sensors: The images that the network reads: "depth", "rgb", both or neither.
        image_shape: The (height, width) to which those images are shrunk.
        frozen_encoder: Whether the image encoder is left as it is, so that its features are stored in place of images.
        has_goal: Whether the task gives a point to go to.
        num_classes: How many object classes the robot may be asked to find; 0 in a task without a target.
        num_teammates: How many teammates the network is told of. None leaves out their encoder.
        max_image_side: Images with a longer side are shrunk to this many pixels; 0 leaves them as they are.
        mlp: The hidden sizes of the MLP that reads all inputs that are not images.
        critic_only: The names of the inputs that the critic reads and the actor does not.
        normalised_limit: Float inputs are normalised by running statistics and clipped to this; 0 leaves them alone.
        encoder: The name of the image encoder.
        coordinates: Whether each pixel's coordinates are added as two channels (CoordConv).
        stacked_frames: How many of the latest frames the network sees at once.
        time_budget: If above 0, the network is told the elapsed steps as a fraction of this number.
        hidden: The size of an image's embedding, and of the recurrent layer.
        recurrence: "gru", "lstm" or "none".
        layers: The number of recurrent layers.
        head_layers: The hidden sizes of the actor's MLP and of the critic's.
        activation: The MLPs' activation, "relu" or "tanh".
        layer_norm: Whether convolutions and hidden linear layers are followed by layer normalisation.
        value_bins: If above 0, the value is a histogram with this many bins (HL-Gauss).
        value_range: The lowest and the highest return that the histogram covers.
        normalise_returns: Whether the network keeps running statistics of the return, by which rewards are scaled.
        auxiliary_tasks: The names of the self-supervised tasks that train the recurrent layer.
        fusion: "single" if all those tasks train one recurrent layer. Otherwise each has a layer, and this names the
            way in which `FusedBeliefs` combines them.
    """

    actions: tuple[int, ...] = ()
    sensors: tuple[str, ...] = ("depth",)
    image_shape: tuple[int, int] = (32, 32)
    frozen_encoder: bool = False
    has_goal: bool = False
    num_classes: int = 0
    num_teammates: int | None = None

    max_image_side: int = 0
    mlp: tuple[int, ...] = ()
    critic_only: tuple[str, ...] = ()
    normalised_limit: float = 0.0

    encoder: str = "small"
    coordinates: bool = False
    stacked_frames: int = 1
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
