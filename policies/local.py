"""Local policies: waypoints to actions."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np
import torch
from einops import rearrange
from torch import Tensor, nn

from mapper.robot import FORWARD, LEFT, RIGHT, Robot
from policies.networks.actor_critic import ActorCritic, PolicyOutput, Prediction
from policies.networks.distributions import ArraySpec, Categorical
from policies.networks.recurrent import Recurrent
from policies.networks.thumbnails import inverse_depth, sample_pixels
from policies.planning.planner import Waypoints

# Turning costs a step each time, so the follower lets the bearing drift to almost a full turn. Anything over a half
# rules out turning back and forth.
_TOLERANCE_TURNS = 0.9
MOVES = np.array([FORWARD, LEFT, RIGHT])


@dataclass(frozen=True)
class LocalSituation:
    """What a local policy may use, for the whole batch. `steps` counts from the episode's start."""

    observation: Mapping[str, np.ndarray]
    waypoints: Waypoints
    steps: np.ndarray
    memory: np.ndarray
    rngs: Sequence[np.random.Generator] | None


class LocalPolicy(Protocol):
    @property
    def network(self) -> ActorCritic | None: ...

    @property
    def sensors(self) -> frozenset[str]:
        """The images that it reads."""
        ...

    def act(self, situation: LocalSituation, rows: np.ndarray) -> tuple[np.ndarray, PolicyOutput | None]:
        """An action for each of `rows`, and the network's part in it."""
        ...


@dataclass(frozen=True)
class Follower:
    """Turns until it faces the waypoint, then drives."""

    robot: Robot
    network: None = None
    sensors: frozenset[str] = frozenset()

    def act(self, situation: LocalSituation, rows: np.ndarray) -> tuple[np.ndarray, None]:
        return self.towards(situation.waypoints.bearing[rows]), None

    def towards(self, bearings: np.ndarray) -> np.ndarray:
        facing = np.abs(bearings) <= _TOLERANCE_TURNS * self.robot.turn_rad
        return np.where(facing, FORWARD, np.where(bearings > 0, LEFT, RIGHT))


class LocalNetwork(ActorCritic):
    """A small CNN over the image, joined with the waypoint and the time, into a GRU."""

    def __init__(self, image_size: int = 32, hidden: int = 64) -> None:
        super().__init__(Categorical(len(MOVES)))
        self.memory_size = hidden
        self.input_spec = {
            "image": ArraySpec((image_size, image_size), np.uint8),
            "task": ArraySpec((3,), np.float32),  # range in metres, bearing, steps
        }
        self.image = nn.Sequential(
            *(nn.Conv2d(1, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 16, 3, 2, 1), nn.ReLU(), nn.Flatten()),
            *(nn.Linear(16 * ((image_size // 4 + 1) // 2) ** 2, hidden), nn.ReLU()),
        )
        self.task = nn.Sequential(nn.Linear(7, hidden), nn.ReLU())
        self.recurrent = Recurrent(2 * hidden, hidden)
        self.actor, self.critic = nn.Linear(2 * hidden, len(MOVES)), nn.Linear(2 * hidden, 1)
        self.actor.weight.data *= 0.01

    def forward(self, inputs: Mapping[str, Tensor], memory: Tensor, starts: Tensor) -> Prediction:
        image = self.image(rearrange(inputs["image"], "time batch y x -> (time batch) 1 y x") / 128)
        range_m, bearing, steps = inputs["task"].unbind(-1)
        # The bearing comes at several scales, since a few degrees decide between turning and driving.
        angles = [bearing.sin(), bearing.cos(), (2 * bearing).tanh(), (6 * bearing).tanh(), (36 * bearing**2).tanh()]
        task = self.task(torch.stack([range_m, steps.log1p() / 7, *angles], dim=-1))
        features = torch.cat([rearrange(image, "(time batch) f -> time batch f", time=len(task)), task], dim=-1)
        outputs, memory = self.recurrent(features, memory, starts)
        summary = torch.cat([outputs, task], dim=-1)
        return Prediction(self.actor(summary), self.critic(summary)[..., 0], memory)


@dataclass(frozen=True)
class LearnedLocalPolicy:
    network: LocalNetwork
    #: The image that it sees: "depth", or "rgb" as grey.
    sensor: str = "depth"
    #: What a waypoint's range and bearing are multiplied by before the network reads them.
    range_scale: float = 1.0
    bearing_scale: float = 1.0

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

    @property
    def sensors(self) -> frozenset[str]:
        return frozenset([self.sensor])

    def act(self, situation: LocalSituation, rows: np.ndarray) -> tuple[np.ndarray, PolicyOutput]:
        images = situation.observation[self.sensor]
        y, x = sample_pixels(images.shape[1:3], self.network.input_spec["image"].shape)
        if self.sensor == "rgb":
            grey = images[rows[:, None, None], y[:, None], x].mean(axis=-1).astype(np.uint8)
        else:
            grey = inverse_depth(images, rows, y, x)
        range_m = self.range_scale * situation.waypoints.range_m
        bearing = np.clip(self.bearing_scale * situation.waypoints.bearing, -np.pi, np.pi)
        task = np.column_stack([range_m, bearing, situation.steps])
        inputs = {"image": grey, "task": task[rows].astype(np.float32)}
        policy_output = self.network.choose(rows, inputs, situation.memory[rows], situation.rngs)
        return MOVES[policy_output.actions], policy_output
