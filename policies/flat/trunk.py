"""What all flat policies share: from embeddings, through a belief, to an action and a value."""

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

ELAPSED = "elapsed time"


class Trunk(ActorCritic):
    """A subclass adds its senses and their `input_spec`, and then calls `_add_trunk`."""

    def __init__(self, settings: FlatSettings, distribution: Distribution) -> None:
        super().__init__(distribution)
        self.settings = settings
        #: The inputs that hold the last `stacked_frames` frames, oldest first, along an axis after the batch's.
        self.stacked: dict[str, ArraySpec] = {}
        self.input_spec = {ELAPSED: ArraySpec((), np.float32)} if settings.time_budget else {}
        #: Those of the inputs that are normalised, and of the discounted return.
        self.input_moments: dict[str, RunningMeanStd] = {}
        self.return_moments = RunningMeanStd(()) if settings.normalise_returns else None

    def _add_stacked(self, name: str, frame: ArraySpec) -> ArraySpec:
        count = self.settings.stacked_frames
        if count > 1:
            frame = self.stacked[name] = ArraySpec((count, *frame.shape), frame.dtype)
        return frame

    def _add_trunk(self, width: int, seen_width: int, critic_width: int = 0) -> None:
        """The widths are those of `_predict`'s arguments."""
        settings, tasks = self.settings, self.settings.auxiliary_tasks
        width += bool(settings.time_budget)
        self.recurrent: Recurrent | FusedBeliefs | None = None
        if settings.recurrence != "none":
            cells = [
                Recurrent(width, settings.hidden, settings.recurrence, settings.layers)
                for _ in (tasks if tasks and settings.fusion != "single" else [None])
            ]
            self.recurrent = cells[0] if len(cells) == 1 else FusedBeliefs(cells, settings.fusion, seen_width)
            self.memory_size, width = self.recurrent.memory_size, settings.hidden
        self.actor_layers, actor_width = layers(width, settings.head_layers, settings)
        self.critic_layers, critic_width = layers(width + critic_width, settings.head_layers, settings)
        self.actor = nn.Linear(actor_width, self.distribution.outputs)
        self.critic = nn.Linear(critic_width, settings.value_bins or 1)
        self.actor.weight.data *= 0.01
        self.actor.bias.data.zero_()
        self.histogram = ValueHistogram(settings.value_bins, *settings.value_range) if settings.value_bins else None
        self.auxiliary = nn.ModuleList(auxiliary_task(name, width, seen_width, self.distribution) for name in tasks)

    def _predict(
        self,
        inputs: Mapping[str, Tensor],
        parts: Sequence[Tensor],
        seen: Tensor,
        memory: Tensor,
        starts: Tensor,
        for_critic: Sequence[Tensor] = (),
    ) -> Prediction:
        """`parts` are the embeddings. `seen` is that of the images, or else of all that is observed."""
        summary, beliefs = joined([*parts, *([inputs[ELAPSED][..., None]] if ELAPSED in inputs else [])]), None
        if isinstance(self.recurrent, FusedBeliefs):
            summary, memory, beliefs = self.recurrent(summary, seen, memory, starts)
        elif self.recurrent is not None:
            summary, memory = self.recurrent(summary, memory, starts)
            beliefs = Beliefs([summary] * len(self.auxiliary), seen)
        outputs, worths = (
            self.actor(self.actor_layers(summary)),
            self.critic(self.critic_layers(joined([summary, *for_critic]))),
        )
        values = worths.squeeze(-1) if self.histogram is None else self.histogram.mean(worths)
        return Prediction(outputs, values, memory, None if self.histogram is None else worths, beliefs)

    def value_errors(self, value_logits: Tensor, returns: Tensor) -> Tensor:
        assert self.histogram is not None
        return self.histogram.cross_entropy(value_logits, returns)


def joined(parts: Sequence[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else torch.cat(list(parts), dim=-1)


def layers(width: int, sizes: Sequence[int], settings: FlatSettings) -> tuple[nn.Sequential, int]:
    """An MLP, and the width of its output."""
    network = nn.Sequential()
    for size in sizes:
        linear, width = nn.Linear(width, size), size
        nn.init.orthogonal_(linear.weight, 2**0.5)
        nn.init.zeros_(linear.bias)
        activation = nn.Tanh() if settings.activation == "tanh" else nn.ReLU()
        network.extend([linear, *([nn.LayerNorm(size)] if settings.layer_norm else []), activation])
    return network, width
