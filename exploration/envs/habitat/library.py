"""Importing habitat-lab, and turning this project's settings into its Hydra config."""

from __future__ import annotations

import importlib
import logging
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from exploration.envs.sensors import Sensors
from mapper.errors import InputError
from mapper.robot import Robot
from mapper.sensors.camera import Camera

logger = logging.getLogger(__name__)

_INSTALL_SIM_URL = "https://github.com/facebookresearch/habitat-sim#installation"
_WHOLE_NUMBER_TOLERANCE = 1e-6


@dataclass(frozen=True)
class HabitatSettings:
    """The settings of the Habitat backend, other than those of the robot's motion, the sensors and the noise.

    Attributes:
        gpus: The GPUs that the rows of the batch take in turn. -1 renders in software.
        robot_height_m: The robot's height, for the navigation mesh.
        sliding: Whether the robot slides along what it hits.
        success_m: How close to its goal the robot must stop, or None if the task has no goals.
        overrides: Changes to habitat-lab's config, each written as `habitat.KEY=VALUE`.
        finds_objects: Whether the goal is an object, which is reached at any of its view points.
    """

    gpus: Sequence[int] = (-1,)
    robot_height_m: float = 1.5
    sliding: bool = True
    success_m: float | None = None
    overrides: Sequence[str] = ()
    finds_objects: bool = False


def import_habitat() -> Any:
    """Return the `habitat` module, or raise an `InputError` that says what to install."""
    try:
        return importlib.import_module("habitat")
    except ImportError as error:
        if error.name == "habitat":
            raise InputError(
                'ENV.BACKEND habitat needs habitat-lab (`pip install ".[habitat]"`) and habitat-sim: '
                f"{_INSTALL_SIM_URL}. Or set ENV.BACKEND embedded."
            ) from None
        raise InputError(
            f"ENV.BACKEND habitat needs habitat-sim 0.3, which pip cannot install ({error}). Get it from conda, "
            f"or build it: {_INSTALL_SIM_URL}. ENV.BACKEND embedded also runs Habitat's scenes and episodes."
        ) from None


def usable_gpus(gpus: Sequence[int]) -> Sequence[int]:
    """Return the devices to give to habitat-sim in place of `gpus`.

    Only a build that renders through EGL can choose a GPU, or do without one. One that renders through the display
    (GLX) aborts on any device but 0.
    """
    if importlib.import_module("magnum").TARGET_EGL:
        return gpus
    if max(gpus) > 0:
        logger.warning("This habitat-sim was built without EGL, so all its simulators render on the display's GPU.")
    return [0]


def hydra_config(robot: Robot, sensors: Sensors, settings: HabitatSettings) -> Any:
    """Return the `habitat` node of a Hydra config for this robot and these sensors.

    Habitat's own task gets no step limit and no sensors, because this project's task counts the steps and reads poses
    straight from the simulator.

    Raises:
        InputError: If an angle is not a whole number of degrees, or an override is not valid.
    """
    habitat = import_habitat()
    config = habitat.get_config("benchmark/nav/pointnav/pointnav_base.yaml").habitat
    with habitat.config.read_write(config):
        config.environment.max_episode_steps = 0
        config.environment.max_episode_seconds = 0
        _set_robot(config.simulator, robot, settings)
        _set_cameras(config.simulator.agents.main_agent.sim_sensors, sensors)
        config.task.lab_sensors = {}
        config.task.measurements = {} if settings.success_m is None else _navigation_measures(settings.success_m)
    with habitat.config.read_write(config):
        _apply_overrides(config, settings.overrides)
    return config


def _set_robot(simulator: Any, robot: Robot, settings: HabitatSettings) -> None:
    simulator.forward_step_size = robot.forward_m
    simulator.turn_angle = _whole_degrees("ROBOT.TURN_DEG", robot.turn_deg)
    simulator.habitat_sim_v0.allow_sliding = settings.sliding
    simulator.agents.main_agent.radius = robot.radius_m
    simulator.agents.main_agent.height = settings.robot_height_m


def _set_cameras(sim_sensors: Any, sensors: Sensors) -> None:
    """Leave Habitat with a sensor for each image that is wanted, and give them all the same view."""
    from habitat.config.default_structured_configs import HabitatSimSemanticSensorConfig

    camera = sensors.camera
    assert isinstance(camera, Camera)
    if "rgb" not in sensors.names:
        del sim_sensors["rgb_sensor"]
    if "semantic" in sensors.names:
        sim_sensors.semantic_sensor = HabitatSimSemanticSensorConfig()
    for sensor in sim_sensors.values():
        sensor.width = camera.width
        sensor.height = camera.height
        sensor.position = [0.0, camera.mount_height_m, 0.0]
        # These are turns about Habitat's x, y and z. Its x points to the right, so a positive first one looks up.
        sensor.orientation = [-math.radians(camera.pitch_down_deg), 0.0, 0.0]
        sensor.hfov = _whole_degrees("CAMERA.HFOV_DEG", camera.hfov_deg)
    # The minimum depth is applied later, by the code that both backends share.
    sim_sensors.depth_sensor.min_depth = 0.0
    sim_sensors.depth_sensor.max_depth = camera.max_depth_m
    sim_sensors.depth_sensor.normalize_depth = False


def _navigation_measures(success_m: float) -> dict[str, Any]:
    """Return the configs of habitat-lab's measures for a task with a goal."""
    from habitat.config import default_structured_configs as configs

    return {
        "distance_to_goal": configs.DistanceToGoalMeasurementConfig(),
        "success": configs.SuccessMeasurementConfig(success_distance=success_m),
        "spl": configs.SPLMeasurementConfig(),
        "soft_spl": configs.SoftSPLMeasurementConfig(),
    }


def _apply_overrides(config: Any, overrides: Sequence[str]) -> None:
    from omegaconf import OmegaConf, errors

    OmegaConf.set_struct(config, True)  # A misspelt key is then an error, and not a new key.
    for override in overrides:
        key, _, text = override.removeprefix("habitat.").partition("=")
        try:
            value = OmegaConf.from_dotlist([f"value={text}"]).value
            OmegaConf.update(config, key, value)
        except errors.OmegaConfBaseException as error:
            raise InputError(f"HABITAT.OVERRIDES {override}: {str(error).splitlines()[0]}.") from None


def _whole_degrees(key: str, degrees: float) -> int:
    """Return an angle as the integer that Habitat's config needs. `key` names it in the error."""
    if abs(degrees - round(degrees)) > _WHOLE_NUMBER_TOLERANCE:
        raise InputError(f"{key} must be a whole number in Habitat, not {degrees:g}.")
    return round(degrees)
