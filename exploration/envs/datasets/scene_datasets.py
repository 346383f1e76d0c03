"""Habitat's scene dataset configs, which tell habitat-sim where a mesh's annotations are and which way is up."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from exploration.sim.meshes.files import is_scene_instance
from mapper.errors import InputError
from mapper.io.paths import user_path
from mapper.io.text_files import parse_json

#: What Habitat calls the absence of a scene dataset config.
NO_SCENE_DATASET = "default"

_OVERRIDE_KEY = "simulator.scene_dataset"
# For each vertical axis, the directions that a config must give for habitat-sim to place the mesh as we do.
_SUPPORTED_FRAMES = {
    "y": {"up": [0, 1, 0], "front": [0, 0, -1]},
    "z": {"up": [0, 0, 1], "front": [0, 1, 0]},
}


def overridden_scene_dataset(overrides: Sequence[str]) -> str | None:
    """Return the scene dataset config that `HABITAT.OVERRIDES` sets, as an absolute path, or None if it sets none."""
    settings = {}
    for override in overrides:
        key, _, value = override.removeprefix("habitat.").partition("=")
        settings[key] = value.strip("'\"")
    if _OVERRIDE_KEY not in settings:
        return None
    if settings[_OVERRIDE_KEY] == NO_SCENE_DATASET:
        return NO_SCENE_DATASET
    path = user_path(settings[_OVERRIDE_KEY])
    if not path.is_file():
        raise InputError(f"HABITAT.OVERRIDES habitat.{_OVERRIDE_KEY}: {path} is not a file.")
    return str(path.absolute())


def habitat_up_axis(mesh: Path, scene_dataset: str) -> str | None:
    """Return the axis of a mesh file that habitat-sim takes to be up, "y" or "z", or None if its frame is unusual.

    The mesh's own stage config decides, then the defaults of its scene dataset config, and then the file's suffix.
    """
    if is_scene_instance(mesh):
        return "y"
    axis_by_suffix = "z" if mesh.suffix.lower() == ".glb" else "y"
    dataset_defaults = _read_section(Path(scene_dataset), keys=["stages", "default_attributes"])
    stage_config = _read_section(mesh.with_suffix(".stage_config.json"), keys=[])
    stated = {"up": _SUPPORTED_FRAMES[axis_by_suffix]["up"], **dataset_defaults, **stage_config}
    for axis, frame in _SUPPORTED_FRAMES.items():
        if stated["up"] == frame["up"] and stated.get("front", frame["front"]) == frame["front"]:
            return axis
    return None


def _read_section(config: Path, keys: Sequence[str]) -> dict[str, Any]:
    """Return the section under some nested keys of one of Habitat's JSON configs, which is empty if it is not there."""
    if not config.is_file():
        return {}
    section = parse_json(config.read_bytes(), config)
    try:
        for key in keys:
            section = section.get(key, {})
        return dict(section)
    except (ValueError, TypeError, AttributeError):
        raise InputError(f"{config}: damaged, or not one of Habitat's JSON configs.") from None
