"""Importing habitat-lab, and turning our settings into its Hydra config."""

from __future__ import annotations

import importlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from exploration.envs.sensors import Sensors
from mapper.errors import InputError
from mapper.robot import Robot

logger = logging.getLogger(__name__)

_INSTALL_SIM = "https://github.com/facebookresearch/habitat-sim#installation"


@dataclass(frozen=True)
class HabitatSettings:
    """Rows take the `gpus` in turn; -1 renders in software. `overrides` are `habitat.KEY=VALUE`."""

    gpus: Sequence[int] = (-1,)
    robot_height_m: float = 1.5
    sliding: bool = True
    #: The radius of success; None if there are no goals.
    success_m: float | None = None
    overrides: Sequence[str] = ()
    finds_objects: bool = False


def import_habitat() -> Any:
    try:
        return importlib.import_module("habitat")
    except ImportError as error:
        if error.name == "habitat":
            raise InputError(
                'ENV.BACKEND habitat needs habitat-lab (`pip install ".[habitat]"`) and habitat-sim: '
                f"{_INSTALL_SIM}. Or set ENV.BACKEND embedded."
            ) from None
        raise InputError(
            f"ENV.BACKEND habitat needs habitat-sim 0.3, which pip cannot install ({error}). Get it from conda, "
            f"or build it: {_INSTALL_SIM}. ENV.BACKEND embedded also runs Habitat's scenes and episodes."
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
    """Our task keeps the step budget and reads poses from the simulator, so Habitat's has no limit and no sensors."""
    habitat = import_habitat()
    from habitat.config.default_structured_configs import HabitatSimSemanticSensorConfig
    from omegaconf import OmegaConf, errors

    config, camera = habitat.get_config("benchmark/nav/pointnav/pointnav_base.yaml").habitat, sensors.camera
    with habitat.config.read_write(config):
        simulator, agent, task = config.simulator, config.simulator.agents.main_agent, config.task
        config.environment.max_episode_steps = config.environment.max_episode_seconds = 0
        simulator.forward_step_size, simulator.turn_angle = robot.forward_m, _whole("ROBOT.TURN_DEG", robot.turn_deg)
        simulator.habitat_sim_v0.allow_sliding = settings.sliding
        agent.radius, agent.height = robot.radius_m, settings.robot_height_m
        if "rgb" not in sensors.names:
            del agent.sim_sensors["rgb_sensor"]
        if "semantic" in sensors.names:
            agent.sim_sensors.semantic_sensor = HabitatSimSemanticSensorConfig()
        for sensor in agent.sim_sensors.values():
            sensor.width, sensor.height, sensor.position = (
                camera.width,
                camera.height,
                [0.0, camera.mount_height_m, 0.0],
            )
            sensor.hfov = _whole("CAMERA.HFOV_DEG", camera.hfov_deg)
        depth = agent.sim_sensors.depth_sensor
        depth.min_depth, depth.max_depth, depth.normalize_depth = 0.0, camera.max_depth_m, False
        task.lab_sensors = {}
        task.measurements = {} if settings.success_m is None else _navigation_measures(settings.success_m)
    with habitat.config.read_write(config):
        OmegaConf.set_struct(config, True)
        for override in settings.overrides:
            key, _, value = override.removeprefix("habitat.").partition("=")
            try:
                OmegaConf.update(config, key, OmegaConf.from_dotlist([f"value={value}"]).value)
            except errors.OmegaConfBaseException as error:
                raise InputError(f"HABITAT.OVERRIDES {override}: {str(error).splitlines()[0]}.") from None
    return config


def _navigation_measures(success_m: float) -> dict[str, Any]:
    from habitat.config import default_structured_configs as theirs

    return {
        "distance_to_goal": theirs.DistanceToGoalMeasurementConfig(),
        "success": theirs.SuccessMeasurementConfig(success_distance=success_m),
        "spl": theirs.SPLMeasurementConfig(),
        "soft_spl": theirs.SoftSPLMeasurementConfig(),
    }


def _whole(key: str, degrees: float) -> int:
    if abs(degrees - round(degrees)) > 1e-6:
        raise InputError(f"{key} must be a whole number in Habitat, not {degrees:g}.")
    return round(degrees)
