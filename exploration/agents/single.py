"""An agent for one robot: what `load_agent` returns."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exploration.agents.acting import Actor
from exploration.stopwatch import Stopwatch
from mapper.camera import Camera, has_readings
from mapper.errors import InputError, did_you_mean
from mapper.lidar import Lidar
from mapper.mounting import MountingCheck
from mapper.occupancy import OccupancyMap
from mapper.readings import BLIND_SHARE, reading_shares
from policies.robot import LEFT, RIGHT, STOP

logger = logging.getLogger(__name__)

_MAX_BLIND_STEPS = 12  # in a row; after more, the sensor may have failed


class SingleAgent:
    """An agent for one robot, which keeps its own state."""

    def __init__(self, agent: Actor, seed: int = 0, class_names: Sequence[str] = ()) -> None:
        if agent.mapper is None:
            raise InputError("A class of your own needs no load_agent: make an instance of it.")
        self._projector, self._classes = agent.mapper.projector, agent.mapper.classes
        self._agent, self._seed, self._class_names = agent, seed, list(class_names)
        self._state, self._rows, self._watch = agent.new_state(1), np.arange(1), Stopwatch()
        assert self._state.maps is not None
        self._maps, self._goal, self._target = self._state.maps, np.full(2, np.nan), 0
        self.reset()

    def reset(self) -> None:
        """Forget the map, and start a new episode."""
        self._agent.reset(self._state, self._rows, [np.random.default_rng(self._seed)])
        self._blind_steps = _MAX_BLIND_STEPS  # a sensor is not trusted until it has shown something
        sensor = self._projector.camera
        self._mounting_check = None
        if isinstance(sensor, Camera) and "depth" in self._agent.sensors:
            self._mounting_check = MountingCheck(sensor)

    def act(self, observation: Mapping[str, Any]) -> int:
        """0 stop, 1 forward, 2 left or 3 right, from "depth" [height, width] in metres and "odometry" (x, y, yaw)."""
        batch = {name: array[None] for name, array in self._checked(observation).items()}
        sensor = self._projector.camera
        if isinstance(sensor, Lidar):
            batch["depth"] = batch["depth"].clip(max=sensor.max_depth_m)
        blind = "depth" in self._agent.sensors and self._is_blind(batch["depth"])
        self._blind_steps = self._blind_steps + 1 if blind else 0
        self._agent.perceive(self._state, batch, self._rows)
        if self._blind_steps > _MAX_BLIND_STEPS:
            return self._wait_for_sight()
        action = int(self._agent.decide(self._state, batch, self._rows, self._watch).actions[0])
        if self._mounting_check and not blind:
            self._mounting_check.add(batch["depth"][0], batch["odometry"][0], stopping=action == STOP)
        return action

    @property
    def map(self) -> OccupancyMap:
        """The map so far, in the frame of the first odometry."""
        return self._maps.grids.snapshot(0)

    @property
    def objects(self) -> OccupancyMap:
        """In ObjectNav, a map like `map` whose cells hold the label of the class there, or 0."""
        if self._classes is None:
            raise InputError("Only a hierarchical agent with ENV.TASK objectnav maps objects.")
        return self._maps.grids.objects(0)

    @property
    def pose(self) -> np.ndarray:
        """Where on its map the robot stood at the last observation: (x, y, yaw)."""
        return self._state.poses[0].copy()

    def _is_blind(self, depth_m: np.ndarray) -> bool:
        sensor = self._projector.camera
        if isinstance(sensor, Camera) and not has_readings(depth_m, sensor.max_depth_m):  # which refuses millimetres
            return True
        return bool(reading_shares(depth_m, sensor)[0] < BLIND_SHARE)

    def _wait_for_sight(self) -> int:
        """Turn on the spot, which is safe if the sensor has failed, and brings something into view if it has not."""
        logger.warning("The depth image has no reading, or next to none; turning on the spot.")
        turn = RIGHT if self._state.last_actions[0] == RIGHT else LEFT
        self._state.last_actions[:] = turn
        return turn

    def _checked(self, observation: Mapping[str, Any]) -> dict[str, np.ndarray]:
        projector = self._projector
        image = (projector.camera.height, projector.camera.width)
        forms: dict[str, tuple[tuple[int, ...], str, str]] = {
            "depth": (image, "f", "floats in metres"),
            "odometry": ((3,), "fiu", "numbers (x, y, yaw)"),
            "goal": ((2,), "fiu", "numbers (x, y)"),
            "rgb": ((*image, 3), "u", "uint8"),
            "semantic": (image, "iub", "whole numbers"),
            "true_layout": ((projector.cells,) * 2, "u", "uint8"),
        }
        goal = ["goal"] if observation.get("goal") is not None else []
        if "depth" not in self._agent.sensors:
            observation = {"depth": np.zeros(image, np.float32), **observation}
        arrays = {}
        for name in ["depth", "odometry", *sorted(self._agent.sensors & forms.keys() - {"depth"}), *goal]:
            if name not in observation:
                raise InputError(f'The observation has no "{name}"; its keys are {list(observation)}.')
            array, (shape, kinds, wording) = np.asarray(observation[name]), forms[name]
            if (
                array.shape not in (shape, (*shape, 1), shape[1:] if shape[0] == 1 else shape)
                or array.dtype.kind not in kinds
            ):
                raise InputError(f'"{name}" must be {shape} {wording}, not {array.dtype} of shape {array.shape}.')
            if name == "goal" and not np.isfinite(array).all():
                raise InputError(f'"goal" must be finite, not {array.tolist()}.')
            arrays[name] = array.reshape(shape).astype(np.float64 if len(shape) == 1 else array.dtype, copy=False)
        if self._classes and "semantic" in arrays:
            self._classes.check(arrays["semantic"], image, '"semantic"')
        if "target" in self._agent.sensors:
            arrays["target"] = np.array(self._label_of(observation.get("target")))
        if not self._maps.started[0]:
            self._goal = arrays.get("goal", np.full(2, np.nan)).copy()
        elif goal and not np.allclose(arrays["goal"], self._goal):
            raise InputError(
                'A "goal" is relative to the start: give it with the first observation after reset(), and keep it.'
            )
        return arrays

    def _label_of(self, target: Any) -> int:
        """It may be left out after the first observation."""
        names, before = self._class_names, self._target if self._maps.started[0] else 0
        label = (
            before
            if target is None
            else names.index(target) + 1
            if isinstance(target, str) and target in names
            else target
        )
        if np.size(label) != 1 or np.asarray(label).dtype.kind not in "iu" or not 1 <= label <= len(names):
            hint = did_you_mean(target, names) if isinstance(target, str) else ""
            raise InputError(
                f'"target" must be one of {", ".join(names)}, or its number from 1 on, not {target!r}.{hint}'
            )
        if before and label != before:
            raise InputError('To look for another "target", call reset() first.')
        self._target = np.asarray(label).item()
        return self._target
