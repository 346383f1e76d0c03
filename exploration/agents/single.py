"""An agent for one robot: what `load_agent` returns."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from exploration.agents.acting import Actor
from exploration.runtime.stopwatch import Stopwatch
from mapper.errors import InputError, did_you_mean
from mapper.grid.occupancy import FREE, OccupancyMap
from mapper.robot import LEFT, RIGHT, STOP
from mapper.sensors.camera import has_readings
from mapper.sensors.lidar import Lidar
from mapper.sensors.mounting import MountingCheck
from mapper.sensors.projection import Projector
from mapper.sensors.readings import blind_share, reading_shares

logger = logging.getLogger(__name__)

_MAX_BLIND_STEPS = 12  # in a row; after more, the sensor may have failed
_BLANK_SHARE = 0.002  # so few readings are stray pixels, and no object
_LEAST_EXPLORED_M2 = 1.0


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
        self._mounting_check = None
        projector = self._projector
        if isinstance(projector, Projector) and "depth" in self._agent.sensors:
            reach_m = projector.cells * projector.cell_m
            self._mounting_check = MountingCheck(projector.camera, reach_m, projector.obstacle_band_m[0])

    def act(self, observation: Mapping[str, Any]) -> int:
        """0 stop, 1 forward, 2 left or 3 right, from "depth" [height, width] in metres and "odometry" (x, y, yaw)."""
        batch = {name: array[None] for name, array in self._checked(observation).items()}
        sensor = self._projector.camera
        blank = "depth" in self._agent.sensors and self._is_blank(batch["depth"])
        if isinstance(sensor, Lidar):
            batch["depth"] = batch["depth"].clip(max=sensor.max_depth_m)
        blind = "depth" in self._agent.sensors and reading_shares(batch["depth"], sensor)[0] <= blind_share(sensor)
        self._blind_steps = self._blind_steps + 1 if blind else 0
        self._agent.perceive(self._state, batch, self._rows)
        if self._blind_steps > _MAX_BLIND_STEPS:
            logger.warning("The depth image has no reading, or next to none.")
            if blank:
                return self._wait_for_sight()
        action = int(self._agent.decide(self._state, batch, self._rows, self._watch).actions[0])
        if self._mounting_check and not blank:
            self._mounting_check.add(batch["depth"][0], batch["odometry"][0], stopping=action == STOP)
        if action == STOP and np.isnan(self._goal).all() and not self._target:
            self._check_that_floor_was_found()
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

    def _is_blank(self, depth_m: np.ndarray) -> bool:
        """Return whether a frame has no readings but stray ones. Depth in millimetres is refused."""
        sensor = self._projector.camera
        in_range = has_readings(depth_m, sensor.max_depth_m)
        if isinstance(sensor, Lidar):  # to which a beam without an echo is a reading too
            return int(np.count_nonzero(depth_m > 0)) <= max(_BLANK_SHARE * depth_m.size, 1)
        readings = int(np.count_nonzero((depth_m > 0) & (depth_m < sensor.max_depth_m))) if in_range else 0
        return readings <= max(_BLANK_SHARE * depth_m.size, 1)

    def _check_that_floor_was_found(self) -> None:
        """An explorer that is done before it has seen any room has been misled by its sensor."""
        floor_m2 = np.count_nonzero(self.map.cells == FREE) * self.map.cell_m**2
        if floor_m2 < _LEAST_EXPLORED_M2:
            raise InputError(
                f"The agent finds nothing to explore, but has mapped only {floor_m2:.1f} m² of floor. Unless the robot "
                f"is shut in, check that depth is in metres and not scaled from 0 to 1, that the sensor is as declared "
                f"({self._projector.camera}), and that it sees the floor within MAPPER.EGO_SIZE_M."
            )

    def _wait_for_sight(self) -> int:
        """Turn on the spot, which is safe if the sensor has failed, and brings something into view if it has not."""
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
