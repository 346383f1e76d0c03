"""One step of a flat policy as a single torch module, from raw readings to an action, so that it can be exported.

An agent prepares its network's inputs with NumPy and kernels. Here the same is done with tensors, for one robot. All
that the agent would remember is kept in one float32 vector, the *state*, which is all zeros at the start of an episode.
"""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mapper.robot import STOP
from policies.flat.arrays import ArrayNetwork, ObservationSpec
from policies.flat.robot import IMAGE_CHANNELS, FlatNetwork
from policies.flat.trunk import ELAPSED_TIME, Trunk
from policies.networks.distributions import ArraySpec, Categorical
from policies.networks.thumbnails import FINE_LEVELS, sample_pixels

#: The parts of the state, by name.
State = dict[str, Tensor]


class ActionFormat(NamedTuple):
    """How a Gymnasium environment takes its actions.

    Attributes:
        shape: The shape of one action, which is () for a discrete one.
        first: The number of the first discrete action.
    """

    shape: tuple[int, ...]
    first: int = 0


class StandalonePolicy(nn.Module):
    """What the policies for a robot and for Gymnasium share: the recurrent state, the frame stacks and the clock.

    Args:
        network: The trained network, on the CPU.
        own_state_sizes: The length of each part of the state that the subclass keeps.
        first_choices: For each reading that is a category, the number of its first value.

    Attributes:
        reading_spec: The shape and type of each reading, in the order in which `forward` takes them.
        state_size: The length of the state.
        output_names: The names of what `forward` returns.
    """

    reading_spec: dict[str, ArraySpec]

    def __init__(self, network: Trunk, own_state_sizes: Mapping[str, int], first_choices: Mapping[str, int]) -> None:
        super().__init__()
        self.network = network
        self._first_choices = first_choices
        self._state_sizes = {"steps": 1, **own_state_sizes}
        if network.memory_size:
            self._state_sizes["memory"] = network.memory_size
        for name, spec in network.stacked_spec.items():
            if name not in network.settings.critic_only:
                self._state_sizes[f"stack of {name}"] = math.prod(spec.shape)
        self.state_size = sum(self._state_sizes.values())
        self.output_names = ["action", "next_policy_state"]
        if isinstance(network.distribution, Categorical):
            self.output_names.append("probabilities")

    def forward(self, *readings_and_state: Tensor) -> tuple[Tensor, ...]:
        """Return the most likely action, the next state and, for discrete actions, their probabilities."""
        *readings, flat_state = readings_and_state
        state = dict(zip(self._state_sizes, flat_state.split(list(self._state_sizes.values()))))
        inputs = self._with_past(self._read(dict(zip(self.reading_spec, readings)), state), state)
        for name, spec in self.network.input_spec.items():
            if name not in inputs:  # Only the critic reads it, or it describes teammates, of whom there are none.
                inputs[name] = torch.from_numpy(np.zeros(spec.shape, spec.dtype))

        memory = state["memory"][None] if "memory" in state else torch.zeros(1, 0)
        one_step_of_one_robot = {name: tensor[None, None] for name, tensor in inputs.items()}
        prediction = self.network(one_step_of_one_robot, memory, torch.zeros(1, 1, dtype=torch.bool))
        action, *probabilities = self._act(prediction.logits[0], state)

        state.update(steps=state["steps"] + 1, memory=prediction.memory)
        next_state = torch.cat([state[name].float().reshape(-1) for name in self._state_sizes])
        return action, next_state, *probabilities

    def random_readings(self, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Return valid readings with which to try the policy out. A category has its first value."""
        readings: dict[str, np.ndarray] = {}
        for name, spec in self.reading_spec.items():
            highest = np.iinfo(np.uint8).max if spec.dtype == np.uint8 else 1
            values = self._first_choices[name] if name in self._first_choices else rng.uniform(0, highest, spec.shape)
            readings[name] = np.array(values, spec.dtype)
        return readings

    def _read(self, readings: Mapping[str, Tensor], state: State) -> dict[str, Tensor]:
        """Return the network's inputs from the present readings alone. The subclass's state may be updated."""
        raise NotImplementedError

    def _act(self, outputs: Tensor, state: State) -> list[Tensor]:
        """Return the action for the network's outputs [1, output], followed by the probabilities if there are any."""
        raise NotImplementedError

    def _with_past(self, current: Mapping[str, Tensor], state: State) -> dict[str, Tensor]:
        """Add the elapsed time and the earlier frames, as `History` does, and put the new stacks into the state."""
        settings = self.network.settings
        inputs = dict(current)
        if settings.time_budget:
            inputs[ELAPSED_TIME] = state["steps"][0] / settings.time_budget
        for name, spec in self.network.stacked_spec.items():
            if name in current:
                frame = current[name][None].float()
                earlier = torch.where(state["steps"][0] == 0, frame, state[f"stack of {name}"].reshape(spec.shape)[1:])
                state[f"stack of {name}"] = torch.cat([earlier, frame])
                inputs[name] = state[f"stack of {name}"].to(current[name].dtype)
        return inputs


class StandaloneRobotPolicy(StandalonePolicy):
    """The policy of a `FlatAgent` that trusts its odometry. Its readings are those of an observation.

    Args:
        network: The trained network, on the CPU.
        image_shape: The (height, width) of the sensor's images.
        max_reading_m: Longer depth readings are cut to this. A lidar reports a beam without an echo as infinite.
    """

    network: FlatNetwork

    def __init__(self, network: FlatNetwork, image_shape: tuple[int, int], max_reading_m: float = math.inf) -> None:
        super().__init__(network, own_state_sizes={"last_action": 1, "start": 3}, first_choices={"target": 1})
        settings = network.settings
        self._max_reading_m = max_reading_m
        self._pixels = [torch.from_numpy(pixels) for pixels in sample_pixels(image_shape, settings.image_shape)]
        image_specs = {
            "depth": ArraySpec(image_shape, np.float32),
            "rgb": ArraySpec((*image_shape, IMAGE_CHANNELS["rgb"]), np.uint8),
        }
        self.reading_spec = {name: image_specs[name] for name in settings.sensors}
        if "goal" in network.input_spec:
            self.reading_spec["odometry"] = ArraySpec((3,), np.float32)
        if settings.has_goal:
            self.reading_spec["goal"] = ArraySpec((2,), np.float32)
        if settings.num_classes:
            self.reading_spec["target"] = ArraySpec((), np.int64)

    def _read(self, readings: Mapping[str, Tensor], state: State) -> dict[str, Tensor]:
        inputs = {name: _sampled(readings[name], self._pixels).float() for name in self.network.settings.sensors}
        if "depth" in inputs:
            depth_m = inputs["depth"]
            levels = (FINE_LEVELS / (1 + depth_m.clamp(max=self._max_reading_m))).floor()
            inputs["depth"] = torch.where(depth_m > 0, levels, 0.0)
        if "features" in self.network.input_spec:
            features = self.network.encode({name: image[None] for name, image in inputs.items()})
            inputs = {"features": features[0].half().float()}  # Training stores them in half precision.

        is_first_step = state["steps"][0] == 0
        inputs["last_action"] = torch.where(is_first_step, float(STOP), state["last_action"][0]).long()
        if "odometry" in readings:
            state["start"] = torch.where(is_first_step, readings["odometry"], state["start"])
            # An object's position is unknown, so ObjectNav's policy is told where it started.
            goal = readings["goal"] if "goal" in readings else torch.zeros(2)
            inputs["goal"] = _range_and_bearing(goal, state["start"], readings["odometry"])
        if "target" in readings:
            inputs["target"] = readings["target"]
        return inputs

    def _act(self, outputs: Tensor, state: State) -> list[Tensor]:
        """Return the robot's action, and the probability of each of its four actions by their numbers."""
        distribution = self.network.distribution
        assert isinstance(distribution, Categorical)
        actions = torch.tensor(self.network.settings.actions)
        state["last_action"] = actions[distribution.best_actions(outputs)]
        output_to_action = torch.eye(self.network.last_action.num_embeddings)[actions]
        return [state["last_action"][0], (distribution.probabilities(outputs) @ output_to_action)[0]]


class StandaloneGymPolicy(StandalonePolicy):
    """The policy of a `GymAgent`. Its readings are the arrays of an observation that the actor reads.

    Args:
        network: The trained network, on the CPU.
        specs: The form of each array of an observation.
        first_choices: For each discrete array, the number of its first value.
        action_format: How the environment takes its actions.
    """

    def __init__(
        self,
        network: ArrayNetwork,
        specs: Mapping[str, ObservationSpec],
        first_choices: Mapping[str, int],
        action_format: ActionFormat,
    ) -> None:
        super().__init__(network, own_state_sizes={}, first_choices=first_choices)
        self._specs = specs
        self._action_format = action_format
        self.reading_spec = {
            name: ArraySpec(spec.shape, network.input_spec[name].dtype)
            for name, spec in specs.items()
            if name not in network.settings.critic_only
        }

    def _read(self, readings: Mapping[str, Tensor], state: State) -> dict[str, Tensor]:
        inputs = dict(readings)
        for name, reading in readings.items():
            spec = self._specs[name]
            if spec.choices:
                inputs[name] = reading - self._first_choices[name]
            elif spec.is_image:
                image = reading.permute(1, 2, 0) if spec.channels_first else reading.reshape(spec.image_shape)
                stored_height, stored_width, _ = self.network.input_spec[name].shape[-3:]
                pixels = sample_pixels(spec.image_shape[:2], (stored_height, stored_width))
                inputs[name] = _sampled(image, [torch.from_numpy(indices) for indices in pixels])
        return inputs

    def _act(self, outputs: Tensor, state: State) -> list[Tensor]:
        distribution = self.network.distribution
        action = distribution.best_actions(outputs)[0]
        if isinstance(distribution, Categorical):
            return [action + self._action_format.first, distribution.probabilities(outputs)[0]]
        return [action.reshape(self._action_format.shape)]


def _sampled(image: Tensor, pixels: list[Tensor]) -> Tensor:
    """Return an image [y, x, ...] at these rows and columns."""
    y, x = pixels
    return image.index_select(0, y).index_select(1, x)


def _range_and_bearing(goal: Tensor, start: Tensor, pose: Tensor) -> Tensor:
    """Return a goal's (range in metres, bearing in radians).

    Args:
        goal: Its (x, y), relative to the start.
        start: The odometry's (x, y, yaw) at the start.
        pose: The odometry's (x, y, yaw) now.
    """
    moved_x, moved_y, turned = (pose - start).unbind()
    cos, sin = start[2].cos(), start[2].sin()
    dx = goal[0] - (cos * moved_x + sin * moved_y)
    dy = goal[1] - (cos * moved_y - sin * moved_x)
    range_m = (dx * dx + dy * dy).sqrt()
    # ONNX has no atan2, and what exporters put in its place is NaN at the origin. This is its half-angle form.
    is_ahead = dx > 0
    numerator = torch.where(is_ahead, dy, range_m - dx)
    denominator = torch.where(is_ahead, range_m + dx, dy)
    direction = torch.where(range_m > 0, 2 * (numerator / denominator).atan(), 0.0)
    bearing = direction - turned
    whole_turns = (bearing / (2 * math.pi) + 0.5).floor()
    return torch.stack([range_m, bearing - 2 * math.pi * whole_turns])
