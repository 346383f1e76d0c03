"""habitat-lab as a backend."""

from __future__ import annotations

import logging
import multiprocessing
import os
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from exploration.envs.episodes import Episode
from exploration.envs.habitat.library import HabitatSettings, hydra_config, import_habitat
from exploration.envs.habitat.scene_files import file_for_habitat
from exploration.envs.habitat.simulator import Begin, Failure, Report, Simulator
from exploration.envs.layouts import SAME_FLOOR_M, Layouts
from exploration.envs.records import Placement, Start, Truth
from exploration.envs.scenes import SceneSource
from exploration.envs.sensors import Sensors
from exploration.sim.labels import Labeller
from exploration.sim.layout import Layout
from exploration.sim.noise import Imperfections, Noise
from exploration.sim.scene import CELL_M
from mapper.camera import Camera
from mapper.errors import InputError
from mapper.frames import compose, into_frame, relative
from policies.robot import Robot

logger = logging.getLogger(__name__)

_MESH_SLACK_M = 0.01


class HabitatBackend:
    """Habitat moves the robots, renders, and measures the way to a goal. Layouts come from our reading of its scenes,
    and the noise of odometry and images is ours too, so that both backends mean the same by them."""

    def __init__(self, rows: int, robot: Robot, sensors: Sensors, noise: Noise, settings: HabitatSettings) -> None:
        assert isinstance(sensors.camera, Camera)
        labelled = "semantic" in sensors.names
        self._labeller = Labeller(rows, sensors.camera, sensors.classes, _MESH_SLACK_M) if labelled else None
        self._furnished, self._finds_objects = np.zeros(rows, bool), settings.finds_objects
        self._config, self._gpus = hydra_config(robot, sensors, settings), settings.gpus
        self._sensors, self._noise, self._imperfections = sensors, noise, Imperfections(rows, noise, robot)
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
        orders = {row: self._order(one, layouts[row], place(row, one, layouts[row])) for row, one in episodes.items()}
        old, rows = self.truth, list(episodes)
        self.truth = replace(old, episodes={**old.episodes, **episodes}, layouts={**old.layouts, **layouts})
        self._exchange(orders)
        starts, goals = old.starts.copy(), old.goals.copy()
        starts[rows] = self.truth.poses[rows]
        for row in rows:
            if self._labeller:
                self._labeller.begin(row, layouts[row].scene)
                self._furnished[row] = layouts[row].scene.labelled
            goal = self.reports[row].goal
            goals[row] = into_frame(layouts[row].scene.origin, np.array(goal[:2])) if goal else np.nan
        self.truth = replace(self.truth, starts=starts, goals=goals)
        self._imperfections.begin({row: episode.noise_streams() for row, episode in episodes.items()})
        self._drop_unused_files()

    def move(self, actions: np.ndarray, rows: np.ndarray) -> None:
        before = self._exact_poses.copy()
        self._exchange({row: int(actions[row]) for row in rows.tolist()})
        if self._noise.odometry:
            self._imperfections.count_motion(before, self._exact_poses, rows)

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
        if self._labeller and len(ours := rows[self._furnished[rows]]):  # an exported scene has no annotations
            images["semantic"][ours] = self._labeller(columns, self.truth.poses, ours)[ours]
        exact = relative(self.truth.starts, self._exact_poses)
        return self._sensors.observation(columns, images, exact, self.truth, self._imperfections, rows)

    def close(self) -> None:
        if self._envs is not None:
            try:
                self._envs.close()
            except (OSError, EOFError):  # one of them has died, and the others ignore gentler signals
                self._envs._is_closed = True
                for process in self._envs._workers:
                    process.kill()
        self._exports.cleanup()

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
        self._places = {row: place for place, row in enumerate(rows)}

    def _order(self, episode: Episode, layout: Layout, start: Start) -> Begin:
        if episode.scene not in self._files:
            self._written += 1  # Habitat knows a scene by its file's name
            self._files[episode.scene] = file_for_habitat(
                episode.scene, Path(self._exports.name, f"{self._written}.glb")
            )
        file, seed = str(self._files[episode.scene]), int(episode.noise_streams().wheels.integers(2**32))
        if listed := episode.listed:
            goal, view_points = None if start.goal is None else listed.goal, listed.view_points * self._finds_objects
            return Begin(file, listed.start, listed.yaw, goal, False, seed, view_points)
        scene = layout.scene
        goal = None if start.goal is None else scene.in_own_frame(start.goal)
        return Begin(file, scene.in_own_frame(start.pose), compose(scene.origin, start.pose)[2], goal, True, seed)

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
            away[row] = off_grid or abs(report.position[2] - scene.floor_m) > SAME_FLOOR_M
            if away[row] and not old.away[row]:
                logger.warning(
                    "%s: a robot left its floor. Coverage counts only the floor that it began on.",
                    old.episodes[row].scene.path,
                )
        self.truth = replace(old, poses=poses, collided=collided, moved_m=moved_m, away=away, to_goal_m=to_goal_m)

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
