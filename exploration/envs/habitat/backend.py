"""The backend that runs episodes in Habitat."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from dataclasses import replace

import cv2
import numpy as np

from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.habitat_axes import Point
from exploration.envs.datasets.habitat_files import SceneFiles
from exploration.envs.datasets.layouts import LayoutCache
from exploration.envs.habitat.annotations import AnnotationCheck, lexicon_of
from exploration.envs.habitat.climbing import Fence
from exploration.envs.habitat.elevation import Elevation
from exploration.envs.habitat.library import HabitatSettings, hydra_config, usable_gpus
from exploration.envs.habitat.pool import SimulatorPool
from exploration.envs.habitat.simulator import Command, PutBackCommand, Report, ResetCommand
from exploration.envs.records import Placement, Start, Truth
from exploration.envs.sensors import Sensors
from exploration.sim.layout import Layout
from exploration.sim.meshes.files import is_scene_instance
from exploration.sim.noise import Noise, NoiseModel
from exploration.sim.scene import CELL_M, Scene
from exploration.sim.sensors.labels import LabelRenderer
from mapper.frames import compose, into_frame, relative
from mapper.robot import Robot
from mapper.sensors.camera import Camera

logger = logging.getLogger(__name__)

#: How far a depth point of an exported mesh may lie from the cell that it shows.
_MESH_TOLERANCE_M = 0.01
#: True poses are kept this many cells inside the scene's grid.
_GRID_MARGIN_CELLS = 2


class HabitatBackend:
    """A batch of Habitat simulators, behind the `Backend` interface.

    Habitat moves the robots, renders their images, and measures the geodesic distance to a goal. The true layout comes
    from this project's own reading of each scene, and so does the noise of odometry and images. Metrics and noise
    therefore mean the same here as on the embedded backend.

    Habitat's robot rides on a navigation mesh that floats above the floor, which lifts its camera. Observations
    therefore also hold "camera_height_m", the camera's height above the surface under the robot.

    Args:
        rows: The size of the batch. Each row that is used gets a simulator process.
        robot: The robot's radius, step and turn.
        sensors: The camera, and the images that are wanted.
        noise: The noise of the wheels, the odometry and the images.
        settings: What only Habitat needs to know.

    Attributes:
        truth: The present ground truth.
        reports: The latest report of each row's simulator, which includes habitat-lab's own measures.
    """

    def __init__(self, rows: int, robot: Robot, sensors: Sensors, noise: Noise, settings: HabitatSettings) -> None:
        assert isinstance(sensors.camera, Camera)
        self.truth = Truth.blank(rows)
        self.reports: dict[int, Report] = {}
        self._camera = sensors.camera
        self._sensors = sensors
        self._finds_objects = settings.finds_objects
        self._noise = noise
        self._noise_model = NoiseModel(rows, noise, robot)
        config = hydra_config(robot, sensors, settings)
        # This is read back from Habitat's config, because an override may have moved the camera. Its y axis is up.
        _, self._mount_height_m, _ = config.simulator.agents.main_agent.sim_sensors.depth_sensor.position
        self._simulators = SimulatorPool(config, usable_gpus(settings.gpus), noise, sensors.classes)
        self._scene_files = SceneFiles(textures="rgb" in sensors.names, annotations="semantic" in sensors.names)
        self._layouts = LayoutCache(robot.radius_m)
        self._annotations = AnnotationCheck(sensors.classes, settings.finds_objects)
        self._elevations: dict[int, Elevation] = {}
        self._fences: dict[int, Fence] = {}
        #: The rows whose goal lies up or down stairs that their robot does not take.
        self._cut_off_rows: set[int] = set()
        #: The true poses in the grid frame. Unlike `truth.poses`, they may lie outside the grid.
        self._unclipped_poses = np.zeros((rows, 3))

    def begin(self, episodes: Mapping[int, Episode], place: Placement) -> None:
        """Load the scene of each row's new episode, and put its robot at the start that `place` gives."""
        if not episodes:
            return
        rows = list(episodes)
        if not self._simulators.is_started:
            self._simulators.start(rows)
        layouts = {row: self._layouts.load(row, episode) for row, episode in episodes.items()}
        commands = {}
        for row, episode in episodes.items():
            layout = layouts[row]
            self._fences[row] = Fence(layout, episode.scene.mesh.stairs)
            commands[row] = self._without_fenced_goals(
                row, self._reset_command(episode, layout, place(row, episode, layout))
            )
            ground = None if layout.region is None else self._layouts.ground(episode.scene)
            self._elevations[row] = Elevation(layout, ground)
        self.truth = replace(
            self.truth,
            episodes={**self.truth.episodes, **episodes},
            layouts={**self.truth.layouts, **layouts},
        )
        self._execute(commands)
        for row, episode in episodes.items():
            if "semantic" in self._sensors.names and layouts[row].region is not None:
                self._annotations.check(episode, self.reports[row].scene_labels)
        self._record_starts_and_goals(rows)
        self._noise_model.begin({row: episode.noise_streams() for row, episode in episodes.items()})
        self._scene_files.keep_only({episode.scene for episode in self.truth.episodes.values()})

    def move(self, actions: np.ndarray, rows: np.ndarray) -> None:
        """Carry out the discrete `actions` [batch] in each of `rows`."""
        poses_before = self._unclipped_poses.copy()
        self._execute({row: int(actions[row]) for row in rows.tolist()})
        if self._noise.odometry:
            self._noise_model.integrate_odometry(poses_before, self._unclipped_poses, rows)

    def observe(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        """Return the observations of `rows`, as `Backend.observe` describes them, and "camera_height_m" [batch]."""
        camera = self._camera
        batch_size = len(self.truth.poses)
        depth_columns = np.zeros((batch_size, camera.width, camera.height), np.float32)
        images = {}
        if "rgb" in self._sensors.names:
            images["rgb"] = np.zeros((batch_size, camera.height, camera.width, 3), np.uint8)
        if "semantic" in self._sensors.names:
            images["semantic"] = np.zeros((batch_size, camera.height, camera.width), np.uint8)
        camera_heights_m = np.full(batch_size, self._mount_height_m, float)
        for row, elevation in self._elevations.items():
            camera_heights_m[row] += elevation.lift_m

        for row in rows:
            rendered = self.reports[row].images
            depth = rendered["depth"][..., 0].T
            # Habitat clips what is further away to the maximum depth. Here, such a pixel stays 0, for no reading.
            np.copyto(depth_columns[row], depth, where=depth < camera.max_depth_m)
            for name, batch in images.items():
                batch[row] = rendered[name].reshape(batch.shape[1:])
            if "semantic" in images and self.truth.layouts[row].region is None:
                images["semantic"][row] = self._labels_from_grid(row, depth_columns[row], camera_heights_m[row])

        exact_odometry = relative(self.truth.starts, self._unclipped_poses)
        observation = self._sensors.observation(
            depth_columns, images, exact_odometry, self.truth, self._noise_model, rows
        )
        return {**observation, "camera_height_m": camera_heights_m}

    def close(self) -> None:
        """End the simulator processes, and delete the scenes that were exported for them."""
        self._simulators.close()
        self._scene_files.close()

    def _reset_command(self, episode: Episode, layout: Layout, start: Start) -> ResetCommand:
        """Return the command that starts an episode. `start` is in the grid frame."""
        scene_file = self._scene_files.file_of(episode.scene)
        scene_dataset = self._scene_files.scene_dataset_of(episode.scene)
        is_instance = is_scene_instance(scene_file)
        lexicon = lexicon_of(scene_file) if is_instance and "semantic" in self._sensors.names else None
        actuation_seed = int(episode.noise_streams().wheels.integers(2**32))
        listed = episode.listed
        if listed:
            # An episode file's positions were made for Habitat, so they are used as they are.
            return ResetCommand(
                scene_file=str(scene_file),
                start=listed.start,
                yaw=listed.yaw,
                goal=None if start.goal is None else listed.goal,
                snap_to_navmesh=False,
                actuation_seed=actuation_seed,
                view_points=listed.view_points if self._finds_objects else (),
                scene_dataset=scene_dataset,
                lexicon=lexicon,
            )
        scene = layout.scene
        _, _, yaw = compose(scene.origin, start.pose)
        position, goal = start.points_in(layout)
        return ResetCommand(
            scene_file=str(scene_file),
            start=scene.in_own_frame(position),
            yaw=yaw,
            goal=None if start.goal is None else scene.in_own_frame(goal),
            snap_to_navmesh=True,
            actuation_seed=actuation_seed,
            scene_dataset=scene_dataset,
            avoids_objects=is_instance,
            floor_points=[_point_on(floor) for floor in layout.floors] if len(layout.floors) > 1 else (),
            lexicon=lexicon,
        )

    def _without_fenced_goals(self, row: int, command: ResetCommand) -> ResetCommand:
        """Leave out the view points that a row's robot may not climb to, and note whether it has no goal left."""
        goals = command.view_points if command.goal is None else [command.goal]
        within_reach = self._fences[row].goals_within(command.start, goals)
        self._cut_off_rows.discard(row)
        if goals and not within_reach:
            self._cut_off_rows.add(row)
        elif command.view_points:
            return command._replace(view_points=within_reach)
        return command

    def _record_starts_and_goals(self, rows: list[int]) -> None:
        """Put into the truth where Habitat really placed the start and the goal of each row's new episode."""
        starts = self.truth.starts.copy()
        starts[rows] = self.truth.poses[rows]
        start_heights_m = self.truth.start_heights_m.copy()
        start_heights_m[rows] = self.truth.heights_m[rows]
        goals = self.truth.goals.copy()
        goal_heights_m = self.truth.goal_heights_m.copy()
        for row in rows:
            goal = self.reports[row].goal
            origin = self.truth.layouts[row].scene.origin
            goals[row] = into_frame(origin, np.array(goal[:2])) if goal else np.nan
            goal_heights_m[row] = goal[2] - self._elevations[row].lift_m if goal else np.nan
        self.truth = replace(
            self.truth, starts=starts, start_heights_m=start_heights_m, goals=goals, goal_heights_m=goal_heights_m
        )

    def _execute(self, commands: Mapping[int, Command]) -> None:
        """Let the simulators carry out their commands side by side, and make a new truth from their reports."""
        for row, command in commands.items():
            self._simulators.send(row, command)
        before = self.truth
        # Observers may still hold the old truth, so the new one gets arrays of its own.
        after = replace(
            before,
            poses=before.poses.copy(),
            collided=before.collided.copy(),
            moved_m=np.zeros(len(before.poses)),
            away=before.away.copy(),
            heights_m=before.heights_m.copy(),
            to_goal_m=before.to_goal_m.copy(),
        )
        for row, command in commands.items():
            scene_path = before.episodes[row].scene.path
            report = self._simulators.receive(row, scene_path)
            is_reset = isinstance(command, ResetCommand)
            is_admitted = self._fences[row].admit(self._elevations[row].feet_at(report.position))
            if not is_reset:
                if not is_admitted:
                    self._simulators.send(row, PutBackCommand(self.reports[row].position, self.reports[row].measures))
                    report = self._simulators.receive(row, scene_path)
                after.moved_m[row] = np.linalg.norm(np.subtract(report.position, self.reports[row].position))
            self._apply_report(after, row, report)
            if after.away[row] and is_reset:
                logger.warning(
                    "%s: a robot starts on stairs or a ledge. Coverage counts the nearest floor.", scene_path
                )
            elif after.away[row] and not before.away[row]:
                logger.warning(
                    "%s: a robot left its floor. Coverage counts only the floor that it began on.", scene_path
                )
        floors = {row: self._elevations[row].layout for row in commands}
        self.truth = replace(after, layouts={**after.layouts, **floors})

    def _apply_report(self, truth: Truth, row: int, report: Report) -> None:
        """Keep a simulator's report, and write what it says into one row of `truth`."""
        self.reports[row] = report
        scene = truth.layouts[row].scene
        x, y, z = report.position
        pose = relative(scene.origin, np.array([x, y, report.yaw]))
        self._unclipped_poses[row] = pose
        truth.poses[row] = _clipped_to_grid(pose, scene)
        truth.collided[row] = report.collided
        truth.to_goal_m[row] = np.inf if row in self._cut_off_rows else report.measures.get("distance_to_goal", np.nan)
        elevation = self._elevations[row]
        elevation.update(report.position)
        truth.heights_m[row] = z - elevation.lift_m
        is_off_grid = (truth.poses[row] != pose).any()
        truth.away[row] = is_off_grid or elevation.is_off_level

    def _labels_from_grid(self, row: int, depth_columns: np.ndarray, camera_height_m: float) -> np.ndarray:
        """Label one depth image [column, row] of an exported scene, for which Habitat has no annotations."""
        camera = replace(self._camera, mount_height_m=camera_height_m)
        labeller = LabelRenderer(1, camera, self._sensors.classes, _MESH_TOLERANCE_M)
        labeller.begin(0, self.truth.layouts[row].scene)
        return labeller(depth_columns[None], self.truth.poses[[row]], np.arange(1))[0]


def _point_on(floor: Layout) -> Point:
    """Return the place on a floor that is furthest from any obstacle, in the scene's own frame."""
    clearance = cv2.distanceTransform(floor.fits.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_3)
    centre = floor.centres_of(floor.standable[clearance.take(floor.standable).argmax()])
    return floor.scene.in_own_frame(np.append(centre, floor.height_at(centre)))


def _clipped_to_grid(pose: np.ndarray, scene: Scene) -> np.ndarray:
    """Return the nearest pose inside the scene's grid. Kernels rely on that, and stairs can lead off the grid."""
    height_cells, width_cells = scene.height_cm.shape
    lowest_m = _GRID_MARGIN_CELLS * CELL_M
    highest_m = (np.array([width_cells, height_cells]) - _GRID_MARGIN_CELLS) * CELL_M
    clipped = pose.copy()
    clipped[:2] = pose[:2].clip(lowest_m, highest_m)
    return clipped
