"""An evaluation's episodes, in files that Habitat reads."""

from __future__ import annotations

import os
import tempfile
from collections import defaultdict
from pathlib import Path

from yacs.config import CfgNode

from exploration.builders.environments import build_objective
from exploration.builders.episodes import plan_episodes
from exploration.config.tasks import task_needs
from exploration.envs.datasets.episode_files import ListedEpisode, write_episode_file
from exploration.envs.datasets.layouts import Layouts
from exploration.envs.datasets.scenes import SceneSource
from exploration.envs.habitat.scene_files import file_for_habitat
from mapper.errors import InputError
from mapper.frames import compose
from mapper.io.atomic import write_atomically


def export_episodes(config: CfgNode, path: Path, overwrite: bool = False) -> int:
    """Returns how many there are. A scene that Habitat cannot read as it is goes under `scenes` beside the episodes."""
    if task_needs(config).has_object_goal or config.ENV.NUM_AGENTS > 1:
        raise InputError("Only a single robot's exploration and PointNav episodes can be exported.")
    episodes, objective, layouts = plan_episodes(config), build_objective(config), Layouts(config.ROBOT.RADIUS_M)
    scenes = dict.fromkeys(episode.scene for episode in episodes)
    files = {scene: _scene_file(scene, path.parent / "scenes" / f"{scene.name}.glb", overwrite) for scene in scenes}
    by_scene = defaultdict(list)
    for index, episode in enumerate(episodes):
        layout = layouts.load(0, episode)
        start, scene = objective.place(0, episode, layout), layout.scene
        yaw = float(compose(scene.origin, start.pose)[2])
        goal = None if start.goal is None else scene.in_own_frame(start.goal)
        listed = episode.listed or ListedEpisode(str(index), scene.in_own_frame(start.pose), yaw, goal)
        by_scene[Path(os.path.relpath(files[episode.scene], path.parent)).as_posix()].append(listed)
    write_episode_file(path, by_scene, config.POINTNAV.SUCCESS_M)
    return len(episodes)


def _scene_file(scene: SceneSource, target: Path, overwrite: bool) -> Path:
    with tempfile.TemporaryDirectory() as scratch:
        if (file := file_for_habitat(scene, Path(scratch, "scene.glb"))).parent != Path(scratch):
            return file
        content = file.read_bytes()
    if target.exists() and target.read_bytes() != content:
        if not scene.generated and target.samefile(scene.path):
            raise InputError(f"{target} would be replaced by its own export. Choose an --out in another folder.")
        if not overwrite:
            raise InputError(f"{target} exists, and is another scene. Choose another --out, or add --overwrite.")
    write_atomically(target, content)
    return target
