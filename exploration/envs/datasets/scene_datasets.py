"""Habitat's scene dataset configs, which tell habitat-sim where a mesh's annotations are and which way is up."""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from mapper.errors import InputError
from mapper.io.paths import user_path

#: What Habitat calls the absence of a scene dataset config.
NO_SCENE_DATASET = "default"
_OVERRIDE_KEY = "simulator.scene_dataset"
# The "front" that each vertical axis must have for a scene's frame to be the one that we give it.
_FRAMES = {"y": {"up": [0, 1, 0], "front": [0, 0, -1]}, "z": {"up": [0, 0, 1], "front": [0, 1, 0]}}


def overridden_scene_dataset(overrides: Sequence[str]) -> str | None:
    """Return the scene dataset config that `HABITAT.OVERRIDES` sets, as an absolute path, or None if it sets none."""
    settings = dict(override.removeprefix("habitat.").partition("=")[::2] for override in overrides)
    if _OVERRIDE_KEY not in settings:
        return None
    value = settings[_OVERRIDE_KEY].strip("'\"")
    if value == NO_SCENE_DATASET:
        return value
    if not (path := user_path(value)).is_file():
        raise InputError(f"HABITAT.OVERRIDES habitat.{_OVERRIDE_KEY}: {path} is not a file.")
    return str(path.absolute())


def habitat_up_axis(mesh: Path, scene_dataset: str) -> str | None:
    """Return the axis of a mesh file that habitat-sim takes to be up, or None if its frame is an unusual one.

    The mesh's own stage config decides, then the defaults of its scene dataset, and then its suffix.
    """
    axis_by_suffix = "z" if mesh.suffix.lower() == ".glb" else "y"
    dataset_defaults = _settings(Path(scene_dataset), "stages", "default_attributes")
    stage = _settings(mesh.with_suffix(".stage_config.json"))
    stated = {"up": _FRAMES[axis_by_suffix]["up"], **dataset_defaults, **stage}
    for axis, usual in _FRAMES.items():
        if stated["up"] == usual["up"] and stated.get("front", usual["front"]) == usual["front"]:
            return axis
    return None


def _settings(config: Path, *section: str) -> dict[str, Any]:
    """Return a section of one of Habitat's JSON configs. It is empty if the file or the section does not exist."""
    if not config.is_file():
        return {}
    try:
        settings = json.loads(config.read_bytes())
        for name in section:
            settings = settings.get(name, {})
        return dict(settings)
    except (ValueError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{config}: damaged, or not one of Habitat's JSON configs.") from None
