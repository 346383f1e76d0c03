"""All that an evaluation's results depend on, to tell whether two commands ask for the same evaluation."""

from __future__ import annotations

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.config import config_differences, config_from_text, dump_config
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.scenes import SceneSource
from exploration.runtime.outputs import file_digest
from exploration.runtime.user_files import PACKAGES
from exploration.sim.meshes.files import is_mesh, named_files

#: Keys that change how an evaluation is carried out, and not its results.
_KEYS_WITHOUT_EFFECT = ("THREADS", "DEVICE", "ENV.NUM_ENVS", "HABITAT.GPUS", "GYM.PROCESSES")
#: The parts of `exploration` that cannot affect an episode.
_SUBPACKAGES_OUTSIDE_EPISODES = ("cli", "distributed", "sweeps", "training", "viz")
#: The files that habitat-sim reads beside a mesh. Each has the mesh's stem, followed by one of these endings.
_MESH_COMPANIONS = (".navmesh", ".house", "_semantic.ply", ".semantic.glb", ".semantic.txt")
_DIGEST_LENGTH = 16


@dataclass(frozen=True)
class Inputs:
    """An evaluation's config, and digests of everything else that its results depend on.

    Attributes:
        config: the config, as YAML text.
        weights: a digest of the networks, or the name of the user's class.
        program: a digest of this project's source. It is empty if the evaluation was stored without one.
        scenes: a digest of each scene and its listed episodes, by the scene's name.
        user_files: a digest of each file that the user's code consists of or has read, by its path.
    """

    config: str
    weights: str
    program: str = ""
    scenes: Mapping[str, str] = field(default_factory=dict)
    user_files: Mapping[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, config: CfgNode, weights: str, episodes: Sequence[Episode], user_files: Mapping[str, str]) -> Inputs:
        """Return the inputs of an evaluation that is about to run these episodes."""
        episodes_by_scene = defaultdict(list)
        for episode in episodes:
            episodes_by_scene[episode.scene].append(episode)
        return cls(
            config=dump_config(config),
            weights=weights,
            program=program_digest(),
            scenes={scene.name: _scene_digest(scene, in_scene) for scene, in_scene in episodes_by_scene.items()},
            user_files=user_files,
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Inputs:
        """Return the inputs that are stored in the content of summary.json or unfinished.json."""
        digests = stored.get("inputs", {})
        return cls(
            config=str(stored["config"]),
            weights=stored["weights"],
            program=digests.get("program", ""),
            scenes=dict(digests.get("scenes", {})),
            user_files=dict(digests.get("user_files", {})),
        )

    def to_json(self) -> dict[str, Any]:
        """Return the entries that summary.json and unfinished.json hold."""
        digests = {"program": self.program, "scenes": dict(self.scenes), "user_files": dict(self.user_files)}
        return {"config": self.config, "weights": self.weights, "inputs": digests}

    def changes_since(self, earlier: Inputs) -> list[str]:
        """Return a phrase for each thing that could make the results differ from those of `earlier`."""
        changes = _config_changes(earlier.config, self.config)
        if earlier.weights != self.weights:
            changes.append("the agent's weights differ, or it is of another class")
        if not earlier.program:
            changes.append("an earlier release made it")
            return changes  # It has none of the other digests either.
        if earlier.program != self.program:
            changes.append("the source code of this program has changed")
        changes += _scene_changes(earlier.scenes, self.scenes)
        changes += [f"{path} has changed" for path in _changed_user_files(earlier.user_files, self.user_files)]
        return changes


class _FileVersion(NamedTuple):
    """What identifies a user's file wherever it lies."""

    name: str
    digest: str


def weights_digest(agent: Actor) -> str:
    """Return a digest of an agent's networks, or "none" if it has none."""
    if not agent.networks:
        return "none"
    digest = hashlib.sha256()
    for network in agent.networks.values():
        for tensor in network.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:_DIGEST_LENGTH]


def program_digest() -> str:
    """Return a digest of those source files of this project that can affect an episode."""
    digest = hashlib.sha256()
    for package in PACKAGES:
        for path in sorted(package.rglob("[!.]*.py")):
            subpackage = path.relative_to(package).parts[0]
            if subpackage not in _SUBPACKAGES_OUTSIDE_EPISODES:
                digest.update(file_digest(path).encode())
    return digest.hexdigest()[:_DIGEST_LENGTH]


def _config_changes(earlier_text: str, current_text: str) -> list[str]:
    earlier = config_from_text(earlier_text, "the earlier evaluation")
    current = config_from_text(current_text, "this evaluation")
    differences = config_differences(earlier, current)
    return [f"{key} was {old}" for key, (old, _) in differences.items() if key not in _KEYS_WITHOUT_EFFECT]


def _scene_changes(earlier: Mapping[str, str], current: Mapping[str, str]) -> list[str]:
    changes = []
    for name, digest in current.items():
        if name not in earlier:
            changes.append(f"it lacks the scene {name}")
        elif earlier[name] != digest:
            changes.append(f"the scene {name} or its listed episodes have changed")
    changes += [f"it also has the scene {name}" for name in earlier if name not in current]
    return changes


def _changed_user_files(earlier: Mapping[str, str], current: Mapping[str, str]) -> list[str]:
    """Return the paths of the user's files that differ. Files are matched by name and content, so a project may move.

    Args:
        earlier: the digests of all files that the earlier evaluation used, by their paths.
        current: the same for this evaluation, which has not yet run an episode and so may have opened fewer files.
    """
    earlier_paths = {_FileVersion(Path(path).name, digest): path for path, digest in earlier.items()}
    current_paths = {_FileVersion(Path(path).name, digest): path for path, digest in current.items()}
    changed = []
    moved_folders = {}
    for version, path in current_paths.items():
        if version not in earlier_paths:
            changed.append(path)
        elif path not in earlier:
            moved_folders[Path(earlier_paths[version]).parent] = Path(path).parent

    for path, digest in earlier.items():
        if _FileVersion(Path(path).name, digest) in current_paths or path in changed:
            continue
        # The user's code opens this file only once an episode runs.
        candidates = _existing_locations(path, moved_folders)
        if candidates:
            changed += [candidate for candidate in candidates if file_digest(Path(candidate)) != digest]
        else:
            changed.append(path)
    return list(dict.fromkeys(changed))


def _existing_locations(path: str, moved_folders: Mapping[Path, Path]) -> list[str]:
    """Return where a file can be found: where it was, or at the same place relative to a folder that has moved."""
    locations = [path]
    for old_folder, new_folder in moved_folders.items():
        locations.append(os.path.normpath(new_folder / os.path.relpath(path, old_folder)))
    return [location for location in locations if Path(location).is_file()]


def _scene_digest(scene: SceneSource, episodes: Sequence[Episode]) -> str:
    """Return a digest of a scene and its listed episodes. For a generated scene, the program's digest stands in."""
    digest = hashlib.sha256()
    path = Path(scene.path)
    if is_mesh(path):
        companions = [path.with_name(path.stem + ending) for ending in _MESH_COMPANIONS]
        for file in (path, *companions, *named_files(path)):
            if file.is_file():
                digest.update(file_digest(file).encode())
    elif path.is_file():
        # The digest is of what was read, because a map's YAML file stays the same when its image changes.
        floor_plan = scene.read_map()
        geometry = [floor_plan.free.shape, floor_plan.resolution_m, floor_plan.origin.tolist()]
        digest.update(json.dumps(geometry).encode())
        digest.update(floor_plan.free.tobytes())
    for episode in episodes:
        listed = episode.listed
        if listed is not None:
            digest.update(repr(listed._replace(view_points=())).encode())
            # There may be thousands of view points, so they are hashed. Numbers hash the same in every process.
            digest.update(str(hash(listed.view_points)).encode())
    return digest.hexdigest()[:_DIGEST_LENGTH]
