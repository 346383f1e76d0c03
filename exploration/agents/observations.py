"""Checking the observations that a user's program passes to a loaded agent."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from exploration.agents.dropouts import DropoutFilter
from mapper.errors import InputError, did_you_mean
from mapper.mapping import Mapper
from mapper.sensors.camera import has_readings
from mapper.sensors.lidar import Lidar


class _ArrayFormat(NamedTuple):
    """What one entry of an observation must be.

    Attributes:
        shape: Its shape.
        kinds: The NumPy type kinds that it may have: "f" float, "i" signed, "u" unsigned, "b" boolean.
        description: Its type in words, for an error message.
    """

    shape: tuple[int, ...]
    kinds: str
    description: str

    def accepts(self, array: np.ndarray) -> bool:
        """Return whether an array has this format. It may have an extra last axis of length 1, as in Habitat."""
        shapes = [self.shape, (*self.shape, 1)]
        if self.shape[0] == 1:  # a lidar's scan is an image of one row, and may be given as a plain vector
            shapes.append(self.shape[1:])
        return array.shape in shapes and array.dtype.kind in self.kinds


class ObservationChecker:
    """Checks one robot's observations, and converts them to the arrays that an agent expects.

    It also makes sure that the goal and the target stay the same throughout an episode.

    Args:
        mapper: The agent's mapper, which determines the images' size.
        sensors: The names of the readings that the agent needs.
        class_names: The object classes that a "target" may name.
        second_lidar: The lidar whose ranges are the "scan", if `sensors` has that.

    Attributes:
        goal: The episode's "goal" (x, y) relative to the start, or None.
        target: The label of the episode's "target", or None.
    """

    def __init__(
        self, mapper: Mapper, sensors: frozenset[str], class_names: Sequence[str], second_lidar: Lidar | None = None
    ) -> None:
        projector = mapper.projector
        self._image_shape = (projector.sensor.height, projector.sensor.width)
        self._formats = {
            "depth": _ArrayFormat(self._image_shape, "f", "floats in metres"),
            "odometry": _ArrayFormat((3,), "fiu", "numbers (x, y, yaw)"),
            "goal": _ArrayFormat((2,), "fiu", "numbers (x, y)"),
            "rgb": _ArrayFormat((*self._image_shape, 3), "u", "uint8"),
            "semantic": _ArrayFormat(self._image_shape, "iub", "whole numbers"),
            "true_layout": _ArrayFormat((projector.cells, projector.cells), "u", "uint8"),
        }
        self._second_lidar = second_lidar
        if second_lidar:
            self._formats["scan"] = _ArrayFormat((1, second_lidar.width), "f", "floats in metres")
        self._dropout_filters = {
            name: DropoutFilter(sensor.max_depth_m)
            for name, sensor in {"depth": projector.sensor, "scan": second_lidar}.items()
            if isinstance(sensor, Lidar) and name in sensors
        }
        self._robot_radius_m = mapper.robot_radius_m
        self._sensors = sensors
        self._other_images = sorted((sensors & self._formats.keys()) - {"depth"})
        self._class_mapper = mapper.classes
        self._class_names = list(class_names)
        self.goal: np.ndarray | None = None
        self.target: int | None = None

    def checked(self, observation: Mapping[str, Any], is_first: bool) -> dict[str, np.ndarray]:
        """Return the entries that the agent needs, as arrays without a batch axis.

        Args:
            observation: What the user passed to `act`.
            is_first: Whether this observation begins an episode.

        Raises:
            InputError: If an entry is missing or malformed, or the goal or the target has changed.
        """
        if is_first:
            self.goal = None
            self.target = None
            for dropout_filter in self._dropout_filters.values():
                dropout_filter.reset()
        if "depth" not in self._sensors:  # the mapper expects a depth image even where it makes no use of one
            observation = {"depth": np.zeros(self._image_shape, np.float32), **observation}
        arrays = {name: self._checked_array(observation, name) for name in ["depth", "odometry", *self._other_images]}
        if self._second_lidar and "scan" in arrays:
            has_readings(arrays["scan"], self._second_lidar.max_depth_m)  # This refuses millimetres.
        for name, dropout_filter in self._dropout_filters.items():
            # Scan matching would take the robot's own mast for a wall that moves along with it.
            ranges_m = np.where(arrays[name] < self._robot_radius_m, 0, arrays[name])
            arrays[name] = dropout_filter.filtered(ranges_m, arrays["odometry"])
        if "elevation_m" in self._sensors:
            arrays["elevation_m"] = _checked_height(observation, "elevation_m")
        if observation.get("goal") is not None:
            arrays["goal"] = self._checked_goal(observation, is_first)
            if "elevation_m" in self._sensors and is_first:  # by default, the goal is on the floor of the start
                heights_m = {"goal_elevation_m": arrays["elevation_m"], **observation}
                arrays["goal_elevation_m"] = _checked_height(heights_m, "goal_elevation_m")
        if self._class_mapper and "semantic" in arrays:
            self._class_mapper.check(arrays["semantic"], self._image_shape, '"semantic"')
        if "target" in self._sensors:
            arrays["target"] = np.array(self._checked_target(observation.get("target")))
        return arrays

    def _checked_array(self, observation: Mapping[str, Any], name: str) -> np.ndarray:
        if name not in observation:
            raise InputError(f'The observation has no "{name}"; its keys are {list(observation)}.')
        array = np.asarray(observation[name])
        expected = self._formats[name]
        if not expected.accepts(array):
            raise InputError(
                f'"{name}" must be {expected.shape} {expected.description}, not {array.dtype} of shape {array.shape}.'
            )
        array = array.reshape(expected.shape)
        is_coordinates = array.ndim == 1
        return array.astype(np.float64, copy=False) if is_coordinates else array

    def _checked_goal(self, observation: Mapping[str, Any], is_first: bool) -> np.ndarray:
        goal = self._checked_array(observation, "goal")
        if not np.isfinite(goal).all():
            raise InputError(f'"goal" must be finite, not {goal.tolist()}.')
        if is_first:
            self.goal = goal.copy()
        elif self.goal is None or not np.allclose(goal, self.goal):
            raise InputError(
                'A "goal" is relative to the start: give it with the first observation after reset(), and keep it.'
            )
        return goal

    def _checked_target(self, target: Any) -> int:
        """Return the label of a class's name or number. The target may be left out after the first observation."""
        if target is None and self.target is not None:
            return self.target
        label = self._label_of(target)
        if self.target is not None and label != self.target:
            raise InputError('To look for another "target", call reset() first.')
        self.target = label
        return label

    def _label_of(self, target: Any) -> int:
        names = self._class_names
        if isinstance(target, str) and target in names:
            return names.index(target) + 1
        number = np.asarray(target)
        if number.size == 1 and number.dtype.kind in "iu" and 1 <= number.item() <= len(names):
            return number.item()
        hint = did_you_mean(target, names) if isinstance(target, str) else ""
        raise InputError(f'"target" must be one of {", ".join(names)}, or its number from 1 on, not {target!r}.{hint}')


def _checked_height(observation: Mapping[str, Any], name: str) -> np.ndarray:
    """Return an entry that must be one finite number, as an array without axes."""
    if name not in observation:
        raise InputError(f'With ROBOT.STAIRS true, the observation needs "{name}"; its keys are {list(observation)}.')
    height_m = np.asarray(observation[name])
    if height_m.size != 1 or height_m.dtype.kind not in "fiu" or not np.isfinite(height_m).all():
        raise InputError(f'"{name}" must be one finite number, in metres, not {observation[name]!r}.')
    return height_m.astype(np.float64).reshape(())
