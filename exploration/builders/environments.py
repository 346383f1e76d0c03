"""Build the robot, its sensors, and a batch of environments from a config.

To add a task or a backend, put a function into `TASKS` or `BACKENDS`. See examples/own_task.py and own_backend.py.
"""

from __future__ import annotations

import logging
import math
from dataclasses import dataclass
from typing import Callable

import numpy as np
from yacs.config import CfgNode

from exploration.builders.gym import build_gym_environments, gym_steps
from exploration.config.defaults import is_objectnav_benchmark
from exploration.config.tasks import TASKS, task_needs
from exploration.distributed.placement import Placement, find_placement
from exploration.envs.capabilities import BackendOffers
from exploration.envs.datasets.episodes import Episode, EpisodeSource
from exploration.envs.embedded import EMBEDDED_OFFERS, EmbeddedBackend
from exploration.envs.explore import Explore
from exploration.envs.habitat.backend import HabitatBackend
from exploration.envs.habitat.library import HabitatSettings, import_habitat
from exploration.envs.objectives import Objective, TeamRules
from exploration.envs.records import Backend, Environments
from exploration.envs.sensors import Sensors
from exploration.envs.task import Task
from exploration.envs.tasks.coverage import View
from exploration.sim.noise import Disturbances, Noise
from mapper.errors import InputError
from mapper.robot import Robot
from mapper.sensors.camera import Camera
from mapper.sensors.lidar import Lidar

logger = logging.getLogger(__name__)

#: The step budget of a training episode in our own tasks, unless TRAIN.EPISODE_STEPS sets another.
_DEFAULT_TRAINING_STEPS = 500

#: Builds a backend, given the config and the names of the sensors that are wanted beside depth and odometry.
BackendBuilder = Callable[[CfgNode, frozenset[str]], Backend]


def build_robot(config: CfgNode) -> Robot:
    """Return the robot's size and the lengths of its step and its turn."""
    return Robot(config.ROBOT.RADIUS_M, config.ROBOT.FORWARD_M, math.radians(config.ROBOT.TURN_DEG))


def build_camera(config: CfgNode) -> Camera:
    """Return the camera that the CAMERA section describes."""
    section = config.CAMERA
    return Camera(
        width=section.WIDTH,
        height=section.HEIGHT,
        hfov_deg=section.HFOV_DEG,
        mount_height_m=section.MOUNT_HEIGHT_M,
        max_depth_m=section.MAX_DEPTH_M,
        pitch_down_deg=section.PITCH_DOWN_DEG,
    )


def build_lidar(config: CfgNode) -> Lidar:
    """Return the lidar that the LIDAR section describes."""
    section = config.LIDAR
    return Lidar(section.BEAMS, section.FOV_DEG, section.HEIGHT_M, section.RANGE_M)


def build_range_sensor(config: CfgNode) -> Camera | Lidar:
    """Return the sensor whose reading is an observation's "depth": the camera, or the lidar if there is no camera."""
    return build_lidar(config) if config.ENV.RANGE_SENSOR == "lidar" else build_camera(config)


def build_second_lidar(config: CfgNode) -> Lidar | None:
    """Return the lidar whose reading is an observation's "scan", if the robot has one beside its camera."""
    return build_lidar(config) if config.ENV.RANGE_SENSOR == "camera_and_lidar" else None


def batch_rows(config: CfgNode) -> int:
    """Return the number of rows in a worker's batch: one for each robot of each environment."""
    return config.ENV.NUM_ENVS * config.ENV.NUM_AGENTS


def ego_cells(config: CfgNode) -> int:
    """Return the side of the egocentric map, in cells."""
    return round(config.MAPPER.EGO_SIZE_M / config.MAPPER.CELL_SIZE_M)


def maps_by_rays(config: CfgNode) -> bool:
    """Return whether readings go into the map as rays. An anticipator of one frame needs the egocentric window."""
    return config.MAPPER.METHOD == "rays" and config.MAPPER.ANTICIPATOR in ("none", "completion", "layout")


def build_view(config: CfgNode) -> View:
    """Return the region around the robot that the coverage metrics count as seen."""
    section = config.METRICS
    if section.VIEW == "window":
        return View(
            fov_deg=section.FOV_DEG, ahead_m=section.AHEAD_M, side_m=section.SIDE_M, eye_height_m=section.EYE_HEIGHT_M
        )
    if config.ENV.RANGE_SENSOR == "camera":
        camera = build_camera(config)
        side_m = camera.max_depth_m * math.tan(math.radians(camera.hfov_deg) / 2)
        return View(camera.hfov_deg, camera.max_depth_m, side_m, eye_height_m=camera.mount_height_m)
    lidar = config.LIDAR
    return View(lidar.FOV_DEG, lidar.RANGE_M, lidar.RANGE_M, eye_height_m=lidar.HEIGHT_M, is_round=True)


def path_per_step_m(config: CfgNode) -> float:
    """Return the most that one step adds to the metric `path_m`, which is summed over a team."""
    return config.ROBOT.FORWARD_M * config.ENV.NUM_AGENTS


def build_noise(config: CfgNode) -> Noise:
    """Return the strength of each kind of noise. ENV.NOISE switches kinds on, and the NOISE section scales them."""
    section = config.NOISE
    has_motion_noise = config.ENV.NOISE != "none"
    is_rough = config.ENV.NOISE == "rough"
    has_depth_noise = is_rough or section.ALWAYS_DEPTH
    return Noise(
        actuation=section.ACTUATION if has_motion_noise else 0.0,
        odometry=section.ODOMETRY if has_motion_noise else 0.0,
        rough=is_rough,
        depth=section.DEPTH if has_depth_noise else 0.0,
        rgb=section.RGB,
        controller=section.CONTROLLER,
        labels=section.LABELS,
        disturbances=Disturbances(
            num_people=config.ENV.PEOPLE,
            person_step_m=config.ENV.PEOPLE_STEP_M,
            dark_share=config.ENV.DARK_SHARE,
            glass_share=config.ENV.GLASS_SHARE,
            decorated_share=config.ENV.DECORATED_SHARE,
        ),
    )


def build_sensors(config: CfgNode, names: frozenset[str]) -> Sensors:
    """Return the robot's sensors.

    Args:
        config: Describes the camera, the lidar or both.
        names: The sensors that are wanted beside depth and odometry, as a backend's builder is given them.
    """
    range_sensor = build_range_sensor(config)
    has_lidar = config.ENV.RANGE_SENSOR == "lidar"
    images = sorted(names & {"rgb", "semantic"})
    if has_lidar and images:
        raise InputError(
            f"ENV.RANGE_SENSOR lidar takes the camera's place, and this config needs {images[0]} images. "
            "Set ENV.RANGE_SENSOR camera_and_lidar."
        )
    return Sensors(
        camera=range_sensor,
        names=names,
        ego_cells=ego_cells(config),
        ego_cell_m=config.MAPPER.CELL_SIZE_M,
        min_depth_m=0.0 if has_lidar else config.CAMERA.MIN_DEPTH_M,
        classes=tuple(config.SEMANTIC.CLASSES),
        second_lidar=build_second_lidar(config),
    )


@dataclass(frozen=True)
class DeclaredBackend:
    """An entry of `BACKENDS` that says what its backend offers, so that this is known before a simulator starts.

    Attributes:
        build: Builds the backend. It is None unless `offers.has_scenes`, since our tasks need scenes to run in.
        offers: What the backend can do.
        check_installed: Raises an InputError if the simulator is missing. It is called before any scene is read.
    """

    build: BackendBuilder | None
    offers: BackendOffers
    check_installed: Callable[[], object] | None = None

    def __call__(self, config: CfgNode, sensors: frozenset[str]) -> Backend:
        """Build the backend, as an entry that is a plain function does."""
        assert self.build is not None, "A backend without scenes brings its own environments."
        return self.build(config, sensors)


def _embedded_backend(config: CfgNode, sensors: frozenset[str]) -> Backend:
    return EmbeddedBackend(
        rows=batch_rows(config),
        robot=build_robot(config),
        sensors=build_sensors(config, sensors),
        noise=build_noise(config),
        sliding=config.ROBOT.SLIDING,
        team_size=config.ENV.NUM_AGENTS,
    )


def _habitat_backend(config: CfgNode, sensors: frozenset[str]) -> Backend:
    needs = task_needs(config)
    success_m = None
    if needs.has_point_goal:
        success_m = config.POINTNAV.SUCCESS_M
    elif needs.has_object_goal:
        success_m = config.OBJECTNAV.VIEW_POINT_M
    settings = HabitatSettings(
        gpus=_habitat_gpus(config),
        robot_height_m=config.ROBOT.HEIGHT_M,
        sliding=config.ROBOT.SLIDING,
        success_m=success_m,
        overrides=config.HABITAT.OVERRIDES,
        finds_objects=needs.has_object_goal,
    )
    return HabitatBackend(
        config.ENV.NUM_ENVS, build_robot(config), build_sensors(config, sensors), build_noise(config), settings
    )


def _habitat_gpus(config: CfgNode) -> list[int]:
    """Return the GPUs that this worker's simulators take in turn. The CPU is -1."""
    import torch  # Imported here so that `explore scene` starts without it.

    gpus = config.HABITAT.GPUS or [torch.cuda.current_device() if torch.cuda.is_available() else -1]
    # Each worker goes on round the list from where the one before it stopped.
    placement = find_placement() or Placement()
    return np.roll(gpus, -placement.local_rank * config.ENV.NUM_ENVS).tolist()


#: For each value of ENV.BACKEND, a `DeclaredBackend`, or a plain `BackendBuilder` that has the default offers.
BACKENDS: dict[str, BackendBuilder] = {
    "embedded": DeclaredBackend(_embedded_backend, EMBEDDED_OFFERS),
    "habitat": DeclaredBackend(
        _habitat_backend,
        BackendOffers(teams=False, lidar=False, navigation_mesh=True, parallel_evaluation=False, tilt=True),
        check_installed=import_habitat,
    ),
    "gymnasium": DeclaredBackend(
        None, BackendOffers(has_scenes=False, teams=False, lidar=False, parallel_evaluation=False)
    ),
}


def backend_offers(config: CfgNode) -> BackendOffers:
    """Return what the config's backend offers.

    A backend that declares nothing has the default offers. So has one that is not registered, because results can be
    read without the module that defines their backend.
    """
    entry = BACKENDS.get(config.ENV.BACKEND)
    return entry.offers if isinstance(entry, DeclaredBackend) else BackendOffers()


def check_backend_installed(config: CfgNode) -> None:
    """Raise an InputError if the simulator of the config's backend is missing."""
    entry = BACKENDS.get(config.ENV.BACKEND)
    if isinstance(entry, DeclaredBackend) and entry.check_installed is not None:
        entry.check_installed()


def build_objective(config: CfgNode) -> Objective:
    """Return the rules of the config's task, which have been told of the teams if they support any."""
    objective = TASKS[config.ENV.TASK](config)
    if task_needs(config).teams:
        rules = TeamRules(
            size=config.ENV.NUM_AGENTS,
            start_together=config.TEAM.START == "together",
            own_share=config.TEAM.OWN_SHARE,
            overlap_penalty=config.TEAM.OVERLAP_PENALTY,
        )
        objective.form_teams(rules)
    return objective


def evaluation_steps(config: CfgNode) -> int:
    """Return the step budget of an episode in an evaluation."""
    default_steps = build_objective(config).default_steps if backend_offers(config).has_scenes else gym_steps(config)
    return config.EVAL.EPISODE_STEPS or default_steps


def training_steps(config: CfgNode) -> int:
    """Return the step budget of an episode in training."""
    if config.TRAIN.EPISODE_STEPS:
        return config.TRAIN.EPISODE_STEPS
    return _DEFAULT_TRAINING_STEPS if backend_offers(config).has_scenes else gym_steps(config)


def build_environments(
    config: CfgNode,
    episodes: EpisodeSource,
    max_steps: int,
    sensors: frozenset[str] = frozenset(),
    rows: np.ndarray | None = None,
) -> Environments:
    """Return a batch of environments: the config's task on its backend, or its Gymnasium environment.

    Args:
        config: Describes the environments.
        episodes: Gives the episodes to run.
        max_steps: Episodes are truncated after this many steps.
        sensors: The sensors that the agent needs. Those of the task and of ENV.SENSORS are added.
        rows: The indices of the rows of the batch that get episodes, or None for all.

    Returns:
        Environments that have not been reset. The caller closes them.
    """
    offers = backend_offers(config)
    if not offers.has_scenes:
        return build_gym_environments(config, episodes, max_steps, rows)

    objective = build_objective(config)
    if isinstance(objective, Explore) and config.METRICS.VIEW == "window":
        _warn_if_map_outruns_coverage(config)
    if "semantic" in sensors and not offers.mesh_labels and is_objectnav_benchmark(config):
        episodes = _LabelledEpisodes(episodes, config.ENV.BACKEND)

    backend = BACKENDS[config.ENV.BACKEND](config, sensors.union(config.ENV.SENSORS, task_needs(config).sensors))
    if backend.truth.team_size != config.ENV.NUM_AGENTS:
        backend.close()
        raise InputError(
            f"ENV.NUM_AGENTS is {config.ENV.NUM_AGENTS}, and ENV.BACKEND {config.ENV.BACKEND} was built for teams of "
            f"{backend.truth.team_size}. Pass it config.ENV.NUM_AGENTS as its team_size."
        )
    return Task(
        backend=backend,
        objective=objective,
        episodes=episodes,
        max_steps=max_steps,
        view=build_view(config),
        used=rows,
        skip_unreachable=config.ENV.SKIP_UNREACHABLE,
    )


@dataclass(frozen=True)
class _LabelledEpisodes:
    """An `EpisodeSource` that refuses the listed episodes in a mesh that does not itself say what its objects are."""

    episodes: EpisodeSource
    backend_name: str

    def next_for(self, row: int) -> Episode | None:
        episode = self.episodes.next_for(row)
        building = episode.scene.building() if episode and episode.listed else None
        if episode and building and not building.class_names:
            raise InputError(
                f"This agent reads the simulator's labels, and the {self.backend_name} simulator has none for "
                f"{episode.scene.path}, so it would never see its target. Set ENV.BACKEND habitat."
            )
        return episode


def _warn_if_map_outruns_coverage(config: CfgNode) -> None:
    """Warn if the agent maps more than counts as seen, since it does not go back to what it has mapped."""
    if maps_by_rays(config):  # such an agent keeps track of what it has covered
        return
    if config.MAPPER.EGO_SIZE_M > config.METRICS.AHEAD_M:
        logger.warning("MAPPER.EGO_SIZE_M reaches past METRICS.AHEAD_M: the agent may finish before coverage does.")
    if config.ENV.RANGE_SENSOR == "lidar" and config.METRICS.FOV_DEG < config.LIDAR.FOV_DEG:
        logger.warning("The lidar sees more than METRICS.FOV_DEG: the agent may finish before coverage does.")
