"""habitat-lab as a backend."""

from __future__ import annotations

import atexit
import logging
import multiprocessing
import os
import tempfile
import weakref
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.layouts import SAME_FLOOR_M, Layouts
from exploration.envs.datasets.scene_datasets import NO_SCENE_DATASET
from exploration.envs.datasets.scenes import SceneSource
from exploration.envs.habitat.library import HabitatSettings, hydra_config, import_habitat, usable_gpus
from exploration.envs.habitat.scene_files import file_for_habitat, is_built_from_grid
from exploration.envs.habitat.simulator import Begin, Failure, Report, Simulator
from exploration.envs.records import Placement, Start, Truth
from exploration.envs.sensors import Sensors
from exploration.sim.layout import Layout
from exploration.sim.meshes.ground import Ground
from exploration.sim.noise import Noise, NoiseModel
from exploration.sim.scene import CELL_M
from exploration.sim.sensors.labels import Labeller
from mapper.errors import InputError
from mapper.frames import compose, into_frame, relative
from mapper.robot import Robot
from mapper.sensors.camera import Camera

logger = logging.getLogger(__name__)

_MESH_SLACK_M = 0.01
# A scanned floor is uneven, so a robot has left its level only when it is this much more than a step from it.
_LEVEL_SLACK_M = 0.05


class HabitatBackend:
    """Habitat moves the robots, renders, and measures the way to a goal. Layouts come from our reading of its scenes,
    and the noise of odometry and images is ours too, so that both backends mean the same by them.

    Habitat's robot rides on a navigation mesh that floats above the floor, and so does its camera. Observations
    therefore hold "camera_height_m", the camera's height above the surface under the robot.
    """

    def __init__(self, rows: int, robot: Robot, sensors: Sensors, noise: Noise, settings: HabitatSettings) -> None:
        assert isinstance(sensors.camera, Camera)
        self._camera = sensors.camera
        self._finds_objects = settings.finds_objects
        self._config = hydra_config(robot, sensors, settings)
        self._gpus = usable_gpus(settings.gpus)
        # An override may have moved the camera.
        self._mount_height_m = self._config.simulator.agents.main_agent.sim_sensors.depth_sensor.position[1]
        #: How far each robot floats above the surface under it.
        self._lifts_m = np.zeros(rows)
        #: Of each row whose scene is a mesh, and not made from our grid.
        self._grounds: dict[int, Ground | None] = {}
        self._missing_targets: set[tuple[str, str]] = set()
        self._sensors, self._noise, self._noise_model = sensors, noise, NoiseModel(rows, noise, robot)
        self._layouts, self._exports = Layouts(robot.radius_m), tempfile.TemporaryDirectory(prefix="explore-")
        self._files: dict[SceneSource, Path] = {}
        self._envs: Any = None
        self._places: dict[int, int] = {}
        self._written, self._exact_poses = 0, np.zeros((rows, 3))
        #: Each row's latest, with habitat-lab's own measures.
        self.reports: dict[int, Report] = {}
        self.truth = Truth.blank(rows)

    def begin(self, episodes: Mapping[int, Episode], place: Placement) -> None:
        if not episodes:
            return
        if self._envs is None:
            self._open(list(episodes))
        layouts = {row: self._layouts.load(row, episode) for row, episode in episodes.items()}
        orders = {
            row: self._order(episode, layouts[row], place(row, episode, layouts[row]))
            for row, episode in episodes.items()
        }
        old, rows = self.truth, list(episodes)
        self.truth = replace(old, episodes={**old.episodes, **episodes}, layouts={**old.layouts, **layouts})
        for row, episode in episodes.items():
            self._grounds[row] = None if is_built_from_grid(episode.scene) else self._layouts.ground(episode.scene)
        self._exchange(orders)
        starts, goals = old.starts.copy(), old.goals.copy()
        starts[rows] = self.truth.poses[rows]
        for row in rows:
            if "semantic" in self._sensors.names and not is_built_from_grid(episodes[row].scene):
                self._check_annotations(episodes[row], self.reports[row].scene_labels)
            goal = self.reports[row].goal
            goals[row] = into_frame(layouts[row].scene.origin, np.array(goal[:2])) if goal else np.nan
        self.truth = replace(self.truth, starts=starts, goals=goals)
        self._noise_model.begin({row: episode.noise_streams() for row, episode in episodes.items()})
        self._drop_unused_files()

    def move(self, actions: np.ndarray, rows: np.ndarray) -> None:
        before = self._exact_poses.copy()
        self._exchange({row: int(actions[row]) for row in rows.tolist()})
        if self._noise.odometry:
            self._noise_model.count_motion(before, self._exact_poses, rows)

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        camera, count = self._sensors.camera, len(self.truth.poses)
        columns = np.zeros((count, camera.width, camera.height), np.float32)
        forms = {"rgb": ((3,), np.uint8), "semantic": ((), np.uint8)}
        images: dict[str, np.ndarray] = {
            name: np.zeros((count, camera.height, camera.width, *forms[name][0]), forms[name][1])
            for name in self._sensors.names & forms.keys()
        }
        for row in rows:
            theirs = self.reports[row].images
            depth = theirs["depth"][..., 0].T
            np.multiply(depth, depth < camera.max_depth_m, out=columns[row])  # Habitat clips what is further
            for name, batch in images.items():
                batch[row] = theirs[name].reshape(batch.shape[1:])
        camera_heights_m = self._mount_height_m + self._lifts_m
        for row in rows:
            if "semantic" in images and is_built_from_grid(self.truth.episodes[row].scene):
                images["semantic"][row] = self._labels_from_grid(row, columns[row], camera_heights_m[row])
        exact = relative(self.truth.starts, self._exact_poses)
        observation = self._sensors.observation(columns, images, exact, self.truth, self._noise_model, rows)
        return {**observation, "camera_height_m": camera_heights_m}

    def close(self) -> None:
        if self._envs is not None:
            self._close_simulators()
        self._exports.cleanup()

    def _labels_from_grid(self, row: int, columns: np.ndarray, camera_height_m: float) -> np.ndarray:
        """Label one depth image [column, row] of a scene that we exported, for which Habitat has no annotations."""
        camera = replace(self._camera, mount_height_m=camera_height_m)
        labeller = Labeller(1, camera, self._sensors.classes, _MESH_SLACK_M)
        labeller.begin(0, self.truth.layouts[row].scene)
        return labeller(columns[None], self.truth.poses[[row]], np.arange(1))[0]

    def _check_annotations(self, episode: Episode, scene_labels: frozenset[int]) -> None:
        """Refuse a scene without annotations, and say so if none of its objects has the episode's target class."""
        scene = episode.scene
        if not scene_labels:
            if scene.scene_dataset == NO_SCENE_DATASET:
                cause = "No scene dataset config is named for it, and HM3D's annotations are found only through one."
            elif Path(scene.scene_dataset).is_file():
                cause = f"Check that the semantic files which {scene.scene_dataset} names have been downloaded."
            else:
                cause = f"Its episodes name the scene dataset config {scene.scene_dataset}, which was not found."
            raise InputError(
                f"{scene.path}: this config needs labels, and Habitat has no annotations for the scene. {cause} "
                "HABITAT.OVERRIDES habitat.simulator.scene_dataset=FILE names a scene dataset config."
            )
        if self._finds_objects and episode.listed:
            target = episode.listed.target
            is_labelled = self._sensors.classes.index(target) + 1 in scene_labels
            if not is_labelled and (scene.path, target) not in self._missing_targets:
                self._missing_targets.add((scene.path, target))
                logger.warning("%s: no annotated object counts as a %s, so none can be seen.", scene.path, target)

    def _open(self, rows: list[int]) -> None:
        habitat = import_habitat()
        simulator = habitat.registry.get_simulator(self._config.simulator.type)
        for variable in ("HABITAT_SIM_LOG", "MAGNUM_LOG"):
            os.environ.setdefault(variable, "quiet")
        # Imported once, and not by every process.
        multiprocessing.set_forkserver_preload([simulator.__module__, Simulator.__module__])
        arguments = [
            (self._config, self._gpus[row % len(self._gpus)], self._noise, simulator, self._sensors.classes)
            for row in rows
        ]
        self._envs = habitat.VectorEnv(Simulator, arguments, auto_reset_done=False, workers_ignore_signals=True)
        # At exit, multiprocessing waits for its processes, and these ignore its signal. So they are closed before that.
        self._close_simulators = weakref.finalize(self, _close, self._envs)
        atexit.register(self._close_simulators)
        self._places = {row: place for place, row in enumerate(rows)}

    def _order(self, episode: Episode, layout: Layout, start: Start) -> Begin:
        if episode.scene not in self._files:
            self._written += 1  # Habitat knows a scene by its file's name
            self._files[episode.scene] = file_for_habitat(
                episode.scene, Path(self._exports.name, f"{self._written}.glb")
            )
        file, seed = str(self._files[episode.scene]), int(episode.noise_streams().wheels.integers(2**32))
        # habitat-sim aborts on a config that does not exist, and one that does would not describe our copy of a scene.
        is_copy = Path(file).parent == Path(self._exports.name)
        scene_dataset = episode.scene.scene_dataset
        if is_copy or not Path(scene_dataset).is_file():
            scene_dataset = NO_SCENE_DATASET
        if listed := episode.listed:
            return Begin(
                scene_file=file,
                start=listed.start,
                yaw=listed.yaw,
                goal=None if start.goal is None else listed.goal,
                snap=False,
                seed=seed,
                view_points=listed.view_points if self._finds_objects else (),
                scene_dataset=scene_dataset,
            )
        scene = layout.scene
        return Begin(
            scene_file=file,
            start=scene.in_own_frame(start.pose),
            yaw=compose(scene.origin, start.pose)[2],
            goal=None if start.goal is None else scene.in_own_frame(start.goal),
            snap=True,
            seed=seed,
            scene_dataset=scene_dataset,
        )

    def _drop_unused_files(self) -> None:
        for scene in self._files.keys() - {episode.scene for episode in self.truth.episodes.values()}:
            if (file := self._files.pop(scene)).parent == Path(self._exports.name):
                file.unlink()

    def _exchange(self, orders: Mapping[int, Begin | int]) -> None:
        for row, order in orders.items():
            with suppress(OSError):  # a process that has died is noticed below
                self._envs.async_step_at(self._places[row], order)
        old = self.truth
        collided, moved_m, away = old.collided.copy(), np.zeros(len(old.poses)), old.away.copy()
        poses, to_goal_m = old.poses.copy(), old.to_goal_m.copy()
        for row, order in orders.items():
            report, scene = self._report_of(row), old.layouts[row].scene
            if not isinstance(order, Begin):
                moved_m[row] = np.linalg.norm(np.subtract(report.position, self.reports[row].position))
            self.reports[row], collided[row] = report, report.collided
            to_goal_m[row] = report.measures.get("distance_to_goal", np.nan)
            poses[row] = self._exact_poses[row] = relative(scene.origin, np.array([*report.position[:2], report.yaw]))
            # Kernels trust a pose to be on the grid, and stairs can lead off it.
            poses[row, :2] = poses[row, :2].clip(2 * CELL_M, (np.array(scene.height_cm.shape[::-1]) - 2) * CELL_M)
            off_grid = (poses[row] != self._exact_poses[row]).any()
            begins = isinstance(order, Begin)
            self._lifts_m[row] = self._lift_m(row, begins)
            away[row] = off_grid or self._is_off_level(row)
            path = old.episodes[row].scene.path
            if away[row] and begins:
                logger.warning("%s: a robot starts on stairs or a ledge. Coverage counts the nearest floor.", path)
            elif away[row] and not old.away[row]:
                logger.warning("%s: a robot left its floor. Coverage counts only the floor that it began on.", path)
        self.truth = replace(old, poses=poses, collided=collided, moved_m=moved_m, away=away, to_goal_m=to_goal_m)

    def _lift_m(self, row: int, begins: bool) -> float:
        """Return how far the robot is above the surface under it."""
        position = self.reports[row].position
        above_floor_m = position[2] - self.truth.layouts[row].scene.floor_m
        if (ground := self._grounds[row]) is None:
            return above_floor_m
        if (ground_m := ground.height_under(position)) is not None:
            return position[2] - ground_m
        # Over a hole in a scan, the best estimate is the last one.
        if not begins:
            return self._lifts_m[row]
        return above_floor_m if abs(above_floor_m) <= SAME_FLOOR_M else 0.0

    def _is_off_level(self, row: int) -> bool:
        """Return whether the robot stands above or below the level that its layout shows."""
        above_floor_m = self.reports[row].position[2] - self.truth.layouts[row].scene.floor_m
        if (ground := self._grounds[row]) is None:
            return abs(above_floor_m) > SAME_FLOOR_M
        return bool(abs(above_floor_m - self._lifts_m[row]) > ground.step_m + _LEVEL_SLACK_M)

    def _report_of(self, row: int) -> Report:
        scene = self.truth.episodes[row].scene.path
        try:
            report = self._envs.wait_step_at(self._places[row])[0]
        except (EOFError, OSError, RuntimeError):
            raise InputError(
                f"Habitat's simulator died in {scene}. HABITAT_SIM_LOG=verbose shows why; it was given the GPU "
                f"{self._gpus[row % len(self._gpus)]}, which HABITAT.GPUS sets (-1 for none)."
            ) from None
        if isinstance(report, Failure):
            raise RuntimeError(f"Habitat failed in {scene}:\n{report.cause}")
        return report


def _close(envs: Any) -> None:
    """End the processes of a `habitat.VectorEnv`."""
    try:
        envs.close()
    except (OSError, EOFError):  # one of them has died, and the others ignore gentler signals
        envs._is_closed = True
        for process in envs._workers:
            process.kill()
