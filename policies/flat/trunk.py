"""What all flat policies share: from the inputs' embeddings, through a recurrent layer, to an action and a value."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from policies.flat.auxiliary import auxiliary_task
from policies.flat.beliefs import FusedBeliefs
from policies.flat.moments import RunningMeanStd
from policies.flat.settings import FlatSettings
from policies.flat.values import ValueHistogram
from policies.networks.actor_critic import ActorCritic, Beliefs, Prediction
from policies.networks.distributions import ArraySpec, Distribution
from policies.networks.recurrent import Recurrent

#: The name of the input that holds the fraction of the time budget that has passed.
ELAPSED_TIME = "elapsed time"

_INITIAL_ACTOR_SCALE = 0.01  # small weights make the untrained policy nearly uniform
_ORTHOGONAL_GAIN = 2**0.5


class Trunk(ActorCritic):
    """The recurrent layer, the actor and the critic of a flat policy.

    A subclass's constructor adds its input encoders and their `input_spec`, and then calls `_add_trunk`. Its `forward`
    embeds the inputs, and passes the embeddings to `_predict`.

    Args:
        settings: The architecture.
        distribution: Turns the actor's outputs into actions.

    Attributes:
        stacked_spec: The inputs that hold several frames, oldest first, along the first axis of their shape.
        input_moments: The running statistics of each input that is normalised.
        return_moments: The running statistics of the discounted return, if rewards are normalised.
    """

    def __init__(self, settings: FlatSettings, distribution: Distribution) -> None:
        super().__init__(distribution)
        self.settings = settings
        self.input_spec = {}
        if settings.time_budget:
            self.input_spec[ELAPSED_TIME] = ArraySpec((), np.float32)
        self.stacked_spec: dict[str, ArraySpec] = {}
        self.input_moments: dict[str, RunningMeanStd] = {}
        self.return_moments = RunningMeanStd(()) if settings.normalise_returns else None

    def value_errors(self, value_logits: Tensor, returns: Tensor) -> Tensor:
        """Return the cross-entropy of each value histogram against its return."""
        assert self.histogram is not None
        return self.histogram.cross_entropy(value_logits, returns)

    def _add_frame_input(self, name: str, frame_spec: ArraySpec) -> None:
        """Add an input to `input_spec`, as a stack of frames if the settings ask for that."""
        num_frames = self.settings.stacked_frames
        if num_frames > 1:
            self.stacked_spec[name] = ArraySpec((num_frames, *frame_spec.shape), frame_spec.dtype)
        self.input_spec[name] = self.stacked_spec.get(name, frame_spec)

    def _add_trunk(self, input_width: int, observation_width: int, critic_only_width: int = 0) -> None:
        """Create the layers. The widths are the total sizes of `_predict`'s three kinds of embeddings."""
        settings = self.settings
        if settings.time_budget:
            input_width += 1
        self.recurrent = self._build_recurrent(input_width, observation_width)
        belief_width = input_width
        if self.recurrent is not None:
            self.memory_size = self.recurrent.memory_size
            belief_width = settings.hidden

        self.actor_layers, actor_width = build_mlp(belief_width, settings.head_layers, settings)
        self.critic_layers, critic_width = build_mlp(belief_width + critic_only_width, settings.head_layers, settings)
        self.actor = nn.Linear(actor_width, self.distribution.outputs)
        self.critic = nn.Linear(critic_width, settings.value_bins or 1)
        self.actor.weight.data *= _INITIAL_ACTOR_SCALE
        self.actor.bias.data.zero_()

        low, high = settings.value_range
        self.histogram = ValueHistogram(settings.value_bins, low, high) if settings.value_bins else None
        self.auxiliary = nn.ModuleList(
            auxiliary_task(name, belief_width, observation_width, self.distribution)
            for name in settings.auxiliary_tasks
        )

    def _build_recurrent(self, input_width: int, observation_width: int) -> Recurrent | FusedBeliefs | None:
        """Return one recurrent layer, one for each auxiliary task, or none."""
        settings = self.settings
        if settings.recurrence == "none":
            return None
        num_beliefs = 1 if settings.fusion == "single" else max(len(settings.auxiliary_tasks), 1)
        cells = [
            Recurrent(input_width, settings.hidden, settings.recurrence, settings.layers) for _ in range(num_beliefs)
        ]
        if num_beliefs == 1:
            return cells[0]
        return FusedBeliefs(cells, settings.fusion, observation_width)

    def _predict(
        self,
        inputs: Mapping[str, Tensor],
        embeddings: Sequence[Tensor],
        observation_embedding: Tensor,
        memory: Tensor,
        starts: Tensor,
        critic_only_embeddings: Sequence[Tensor] = (),
    ) -> Prediction:
        """Finish a forward pass. Every embedding is [time, batch, width].

        Args:
            inputs: The inputs of `forward`, from which only the elapsed time is read.
            embeddings: The embeddings that both the actor and the critic read.
            observation_embedding: What auxiliary tasks and attention take for the observation. It is the embedding of
                the images if there are any.
            memory: The recurrent hidden state before the first step.
            starts: Booleans [time, batch] that mark an episode's first step.
            critic_only_embeddings: The embeddings that bypass the recurrent layer and go to the critic alone.
        """
        if ELAPSED_TIME in inputs:
            embeddings = [*embeddings, inputs[ELAPSED_TIME][..., None]]
        features = concatenate(embeddings)
        beliefs = None
        if isinstance(self.recurrent, FusedBeliefs):
            features, memory, beliefs = self.recurrent(features, observation_embedding, memory, starts)
        elif self.recurrent is not None:
            features, memory = self.recurrent(features, memory, starts)
            beliefs = Beliefs(per_task=[features] * len(self.auxiliary), embeddings=observation_embedding)

        logits = self.actor(self.actor_layers(features))
        critic_outputs = self.critic(self.critic_layers(concatenate([features, *critic_only_embeddings])))
        if self.histogram is None:
            return Prediction(logits, values=critic_outputs.squeeze(-1), memory=memory, beliefs=beliefs)
        values = self.histogram.mean(critic_outputs)
        return Prediction(logits, values=values, memory=memory, value_logits=critic_outputs, beliefs=beliefs)


def concatenate(tensors: Sequence[Tensor]) -> Tensor:
    """Concatenate tensors along their last axis. A single tensor is returned as it is, without a copy."""
    return tensors[0] if len(tensors) == 1 else torch.cat(list(tensors), dim=-1)


def build_mlp(input_width: int, hidden_sizes: Sequence[int], settings: FlatSettings) -> tuple[nn.Sequential, int]:
    """Return an MLP with orthogonal initial weights, and the width of its output. With no sizes, it is the identity."""
    mlp = nn.Sequential()
    width = input_width
    for size in hidden_sizes:
        linear = nn.Linear(width, size)
        nn.init.orthogonal_(linear.weight, _ORTHOGONAL_GAIN)
        nn.init.zeros_(linear.bias)
        mlp.append(linear)
        if settings.layer_norm:
            mlp.append(nn.LayerNorm(size))
        mlp.append(nn.Tanh() if settings.activation == "tanh" else nn.ReLU())
        width = size
    return mlp, width
