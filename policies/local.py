"""Local policies, which choose the action that takes each robot towards its waypoint.

A `LocalPolicy` is given a `LocalSituation`. `Follower` is a fixed rule, and `LearnedLocalPolicy` uses a network.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from mapper.robot import FORWARD, LEFT, RIGHT, Robot
from policies.networks.actor_critic import ActorCritic, PolicyOutput, Prediction
from policies.networks.distributions import ArraySpec, Categorical
from policies.networks.recurrent import Recurrent
from policies.networks.thumbnails import inverse_depth, sample_pixels
from policies.planning.planner import Waypoints

#: The actions of a learned local policy, in the order of its logits. It never stops the robot.
MOVES = np.array([FORWARD, LEFT, RIGHT])

# Turning costs a step each time, so the follower lets the bearing drift to almost a full turn. Anything over a half
# rules out turning back and forth.
_TOLERANCE_TURNS = 0.9
_IMAGE_CHANNELS = 16
_TASK_INPUTS = 3  # the waypoint's range in metres, its bearing, and the episode's step
_TASK_FEATURES = 7  # what `_task_features` makes of those


@dataclass(frozen=True)
class LocalSituation:
    """All that a local policy may use. Arrays cover the whole batch.

    Attributes:
        observation: The latest sensor readings, by name.
        waypoints: Where the planner wants each robot to go next.
        steps: How many steps each robot has taken in its episode.
        memory: The recurrent state of the policy's network, [robot, memory_size].
        rngs: Each robot's random stream, or None if a network is to take its likeliest action.
    """

    observation: Mapping[str, np.ndarray]
    waypoints: Waypoints
    steps: np.ndarray
    memory: np.ndarray
    rngs: Sequence[np.random.Generator] | None


class LocalPolicy(Protocol):
    """Chooses actions that lead to the planner's waypoints."""

    @property
    def network(self) -> ActorCritic | None:
        """The network to train and to save, or None if the policy has nothing to learn."""
        ...

    @property
    def sensors(self) -> frozenset[str]:
        """The names of the images that the policy reads from the observation."""
        ...

    def act(self, situation: LocalSituation, rows: np.ndarray) -> tuple[np.ndarray, PolicyOutput | None]:
        """Choose the next action for some robots.

        Args:
            situation: What is known about the whole batch.
            rows: The batch rows that act in this step.

        Returns:
            An action from `mapper.robot` for each of `rows`, and what the network was shown and chose. The second is
            None for a policy without a network.
        """
        ...


@dataclass(frozen=True)
class Follower:
    """Turns until the robot faces its waypoint, and then drives.

    Attributes:
        robot: The robot's step and turn.
        network: None, because the policy has nothing to learn.
        sensors: Empty, because it reads no image.
    """

    robot: Robot
    network: None = None
    sensors: frozenset[str] = frozenset()

    def act(self, situation: LocalSituation, rows: np.ndarray) -> tuple[np.ndarray, None]:
        """Return the action for each of `rows`, and None in place of a network's output."""
        return self.towards(situation.waypoints.bearing[rows]), None

    def towards(self, bearings: np.ndarray) -> np.ndarray:
        """Return the actions for waypoints at these bearings, which are in radians and positive to the left."""
        facing = np.abs(bearings) <= _TOLERANCE_TURNS * self.robot.turn_rad
        turns = np.where(bearings > 0, LEFT, RIGHT)
        return np.where(facing, FORWARD, turns)


class LocalNetwork(ActorCritic):
    """A small CNN over the image, whose features join those of the waypoint and the time on their way into a GRU.

    Args:
        image_size: The side of the grey image that it reads, in pixels.
        hidden: The size of its hidden layers and of its memory.
    """

    def __init__(self, image_size: int = 32, hidden: int = 64) -> None:
        super().__init__(Categorical(len(MOVES)))
        self.memory_size = hidden
        self.input_spec = {
            "image": ArraySpec((image_size, image_size), np.uint8),
            "task": ArraySpec((_TASK_INPUTS,), np.float32),
        }
        size_after_convolutions = (image_size // 4 + 1) // 2
        self.image = nn.Sequential(
            nn.Conv2d(1, _IMAGE_CHANNELS, kernel_size=4, stride=4),
            nn.ReLU(),
            nn.Conv2d(_IMAGE_CHANNELS, _IMAGE_CHANNELS, kernel_size=3, stride=2, padding=1),
            nn.ReLU(),
            nn.Flatten(),
            nn.Linear(_IMAGE_CHANNELS * size_after_convolutions**2, hidden),
            nn.ReLU(),
        )
        self.task = nn.Sequential(nn.Linear(_TASK_FEATURES, hidden), nn.ReLU())
        self.recurrent = Recurrent(2 * hidden, hidden)
        self.actor = nn.Linear(2 * hidden, len(MOVES))
        self.critic = nn.Linear(2 * hidden, 1)
        self.actor.weight.data *= 0.01  # so that the untrained policy is nearly uniform

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        """Return the logits of `MOVES`, the values and the new memory, for inputs [time, batch, ...]."""
        image = self.image(inputs["image"].flatten(0, 1)[:, None] / 128).unflatten(0, starts.shape)
        task = self.task(_task_features(inputs["task"]))
        recurrent_outputs, memory = self.recurrent(torch.cat([image, task], dim=-1), memory, starts)
        summary = torch.cat([recurrent_outputs, task], dim=-1)
        return Prediction(self.actor(summary), self.critic(summary)[..., 0], memory)


def _task_features(task: Tensor) -> Tensor:
    """Expand the input "task" [..., (range_m, bearing, steps)] into features of about unit size."""
    range_m, bearing, steps = task.unbind(-1)
    features = [
        range_m,
        steps.log1p() / 7,
        bearing.sin(),
        bearing.cos(),
        # The bearing comes at several scales, since a few degrees decide between turning and driving.
        (2 * bearing).tanh(),
        (6 * bearing).tanh(),
        (36 * bearing**2).tanh(),
    ]
    return torch.stack(features, dim=-1)


@dataclass(frozen=True)
class LearnedLocalPolicy:
    """Takes the action that a `LocalNetwork` picks.

    Attributes:
        network: Picks the action.
        sensor: The image that the network sees: "depth", or "rgb" as grey.
        range_scale: The factor on a waypoint's range before the network reads it.
        bearing_scale: The same for its bearing.
    """

    network: LocalNetwork
    sensor: str = "depth"
    range_scale: float = 1.0
    bearing_scale: float = 1.0

    @property
    def sensors(self) -> frozenset[str]:
        """The name of the one image that the policy reads."""
        return frozenset([self.sensor])

    def transferred(self, trained_on: Robot, robot: Robot) -> LearnedLocalPolicy:
        """Return this policy for a robot with another step or turn than the one that it was trained on.

        The network has learned how many turns and steps away a waypoint is, so it is shown the waypoint that is as
        many away for its own robot.
        """
        return replace(
            self,
            range_scale=trained_on.forward_m / robot.forward_m,
            bearing_scale=trained_on.turn_rad / robot.turn_rad,
        )

    def act(self, situation: LocalSituation, rows: np.ndarray) -> tuple[np.ndarray, PolicyOutput]:
        """Return the action for each of `rows`, and what the network was shown and chose."""
        range_m = self.range_scale * situation.waypoints.range_m
        bearing = (self.bearing_scale * situation.waypoints.bearing).clip(-np.pi, np.pi)
        task = np.array([range_m, bearing, situation.steps], np.float32).T
        inputs = {"image": self._thumbnails(situation.observation[self.sensor], rows), "task": task[rows]}
        policy_output = self.network.choose(rows, inputs, situation.memory[rows], situation.rngs)
        return MOVES[policy_output.actions], policy_output

    def _thumbnails(self, images: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Return the images of `rows` at the network's size, as uint8 [row, y, x]."""
        y, x = sample_pixels(images.shape[1:3], self.network.input_spec["image"].shape)
        if self.sensor == "rgb":
            return images[rows[:, None, None], y[:, None], x].mean(axis=-1).astype(np.uint8)
        return inverse_depth(images, rows, y, x)
