"""All that an evaluation's results depend on, to tell whether two commands ask for the same evaluation."""

from __future__ import annotations

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from yacs.config import CfgNode

from exploration.agents.acting import Actor
from exploration.config import config_differences, config_from_text, dump_config
from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.scenes import SceneSource
from exploration.runtime.outputs import file_digest
from exploration.runtime.user_files import PACKAGES
from exploration.sim.meshes.files import is_mesh

#: Keys that change how an evaluation is carried out, and not its results.
_MAY_CHANGE = ("THREADS", "DEVICE", "ENV.NUM_ENVS", "HABITAT.GPUS", "GYM.PROCESSES")
#: The parts of `exploration` that have no say in an episode.
_OUTSIDE_EPISODES = ("cli", "distributed", "training", "viz")
#: What habitat-sim reads beside a mesh, by the ending after the mesh's stem.
_MESH_COMPANIONS = (".navmesh", ".house", "_semantic.ply", ".semantic.glb", ".semantic.txt")


@dataclass(frozen=True)
class Inputs:
    """An evaluation's config, and digests of the rest.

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
        """Take the digests for an evaluation that is about to start."""
        by_scene = defaultdict(list)
        for episode in episodes:
            by_scene[episode.scene].append(episode)
        scenes = {scene.name: _scene_digest(scene, in_scene) for scene, in_scene in by_scene.items()}
        return cls(dump_config(config), weights, _program_digest(), scenes, user_files)

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Inputs:
        """Read them from the content of summary.json or unfinished.json."""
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
        configs = [config_from_text(inputs.config, "the earlier evaluation") for inputs in (earlier, self)]
        changes = [
            f"{key} was {old}" for key, (old, _) in config_differences(*configs).items() if key not in _MAY_CHANGE
        ]
        if earlier.weights != self.weights:
            changes.append("its weights differ, or its class")
        if not earlier.program:
            return [*changes, "an earlier release made it"]
        if earlier.program != self.program:
            changes.append("the source code of this program has changed")
        for name, digest in self.scenes.items():
            if name not in earlier.scenes:
                changes.append(f"it lacks the scene {name}")
            elif earlier.scenes[name] != digest:
                changes.append(f"the scene {name} or its listed episodes have changed")
        changes += [f"it also has the scene {name}" for name in earlier.scenes if name not in self.scenes]
        return changes + [f"{path} has changed" for path in _changed_files(earlier.user_files, self.user_files)]


def weights_digest(agent: Actor) -> str:
    """Return a digest of an agent's networks, or "none"."""
    digest = hashlib.sha256()
    for network in agent.networks.values():
        for tensor in network.state_dict().values():
            digest.update(tensor.cpu().numpy().tobytes())
    return digest.hexdigest()[:16] if agent.networks else "none"


def _changed_files(earlier: Mapping[str, str], used_now: Mapping[str, str]) -> list[str]:
    """Return the user's files that differ. They are matched by name and content, so that a project may move."""
    paths_then = {(Path(path).name, digest): path for path, digest in earlier.items()}
    paths_now = {(Path(path).name, digest): path for path, digest in used_now.items()}
    changed = [path for version, path in paths_now.items() if version not in paths_then]
    moved_folders = {
        Path(paths_then[version]).parent: Path(path).parent
        for version, path in paths_now.items()
        if version in paths_then and path not in earlier
    }
    for path, digest in earlier.items():
        if (Path(path).name, digest) in paths_now or path in changed:
            continue
        # The code reaches this file only once it runs: where it was, or at the same place in the project's new folder.
        moved = [os.path.normpath(new / os.path.relpath(path, old)) for old, new in moved_folders.items()]
        found = [place for place in (path, *moved) if Path(place).is_file()]
        changed += [place for place in found if file_digest(Path(place)) != digest] if found else [path]
    return list(dict.fromkeys(changed))


def _program_digest() -> str:
    digests = [
        file_digest(path)
        for package in PACKAGES
        for path in sorted(package.rglob("[!.]*.py"))
        if path.relative_to(package).parts[0] not in _OUTSIDE_EPISODES
    ]
    return hashlib.sha256("".join(digests).encode()).hexdigest()[:16]


def _scene_digest(scene: SceneSource, episodes: Sequence[Episode]) -> str:
    """Return a digest of a scene and its listed episodes. For a generated scene, the program's digest stands in."""
    digest = hashlib.sha256()
    path = Path(scene.path)
    if is_mesh(path):
        for file in (path, *(path.with_name(path.stem + ending) for ending in _MESH_COMPANIONS)):
            if file.is_file():
                digest.update(file_digest(file).encode())
    elif path.is_file():
        # What was read from it, since a map's YAML file says nothing of a change to its image.
        floor_plan = scene.read()[1]
        digest.update(json.dumps([floor_plan.free.shape, floor_plan.resolution_m, floor_plan.origin.tolist()]).encode())
        digest.update(floor_plan.free.tobytes())
    for episode in episodes:
        if listed := episode.listed:
            # There may be thousands of view points. The hash of numbers is the same in every process.
            digest.update(repr(listed._replace(view_points=())).encode() + str(hash(listed.view_points)).encode())
    return digest.hexdigest()[:16]
