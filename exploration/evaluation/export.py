"""The work of `explore episodes`: writing an evaluation's episodes and scenes in files that Habitat reads."""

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
from exploration.envs.datasets.habitat_files import file_for_habitat
from exploration.envs.datasets.layouts import LayoutCache
from exploration.envs.datasets.scenes import SceneSource
from exploration.envs.objective_checks import checked_start
from exploration.envs.records import Start
from exploration.sim.layout import Layout
from mapper.errors import InputError
from mapper.frames import compose
from mapper.io.atomic import write_atomically

_ROW = 0  # The episodes are placed one at a time, in the first row of a batch.


def export_episodes(config: CfgNode, path: Path, overwrite: bool = False) -> int:
    """Write the episodes that an evaluation with this config would run, as a Habitat episode file.

    A scene that Habitat cannot read as it is becomes a GLB file, in a folder `scenes` beside the episode file.

    Args:
        config: gives the task, the robot, the scenes and the seed.
        path: the episode file.
        overwrite: whether to replace a different scene of the same name in the folder `scenes`.

    Returns:
        The number of episodes.
    """
    if task_needs(config).has_object_goal or config.ENV.NUM_AGENTS > 1:
        raise InputError("Only a single robot's exploration and PointNav episodes can be exported.")
    episodes = plan_episodes(config)
    objective = build_objective(config)
    layouts = LayoutCache(config.ROBOT.RADIUS_M)

    relative_paths = {}
    for source in dict.fromkeys(episode.scene for episode in episodes):
        scene_file = _export_scene(source, path.parent / "scenes" / f"{source.name}.glb", overwrite)
        relative_paths[source] = Path(os.path.relpath(scene_file, path.parent)).as_posix()

    episodes_by_scene = defaultdict(list)
    for index, episode in enumerate(episodes):
        layout = layouts.load(_ROW, episode)
        start = checked_start(objective, _ROW, episode, layout)
        listed = episode.listed or _as_listed_episode(str(index), start, layout)
        episodes_by_scene[relative_paths[episode.scene]].append(listed)
    write_episode_file(path, episodes_by_scene, config.POINTNAV.SUCCESS_M)
    return len(episodes)


def _as_listed_episode(episode_id: str, start: Start, layout: Layout) -> ListedEpisode:
    """Turn a start and a goal from the frame of the scene's grid into the frame of the scene's file."""
    scene = layout.scene
    position, goal = start.points_in(layout)
    _, _, yaw = compose(scene.origin, start.pose)
    listed_goal = None if start.goal is None else scene.in_own_frame(goal)
    return ListedEpisode(episode_id, scene.in_own_frame(position), float(yaw), listed_goal)


def _export_scene(source: SceneSource, target: Path, overwrite: bool) -> Path:
    """Return a file of the scene that Habitat reads: the scene's own if that will do, or else `target`, written now."""
    with tempfile.TemporaryDirectory() as scratch_folder:
        scene_file = file_for_habitat(source, Path(scratch_folder, "scene.glb"))
        was_converted = scene_file.parent == Path(scratch_folder)
        if not was_converted:
            return scene_file
        content = scene_file.read_bytes()
    if target.exists() and target.read_bytes() != content:
        if not source.generated and target.samefile(source.path):
            raise InputError(f"{target} would be replaced by its own export. Choose an --out in another folder.")
        if not overwrite:
            raise InputError(f"{target} exists, and is another scene. Choose another --out, or add --overwrite.")
    write_atomically(target, content)
    return target
