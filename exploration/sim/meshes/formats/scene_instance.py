"""Reading Habitat's scene instance files, as ReplicaCAD and HSSD have them: a stage, and the objects placed in it.

Everything is placed as habitat-sim places it, in Habitat's world frame. Like habitat-sim, this ignores a stage's
translation, rotation and origin, and every `units_to_meters`.
"""

from __future__ import annotations

import logging
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from exploration.sim.meshes.formats.by_suffix import MESH_SUFFIXES, open_mesh_file
from exploration.sim.meshes.formats.model import (
    Model,
    Part,
    check_placements,
    check_triangles,
    lay_out,
    reporting_damage,
    transform_of,
)
from exploration.sim.meshes.formats.scene_dataset import (
    ARTICULATED_OBJECTS,
    OBJECTS,
    STAGES,
    Template,
    dataset_of,
    read_config,
)
from exploration.sim.meshes.formats.urdf import read_visuals
from mapper.errors import InputError

logger = logging.getLogger(__name__)

_Entry = dict[str, Any]
_MAX_MISSING_SHOWN = 5


def open_scene_instance(path: Path) -> Model:
    """Return the parts of a scene instance, with their objects' classes. It is y-up and in metres.

    Raises:
        InputError: If one of its files is damaged, or its dataset, its stage or a rigid object is missing.
    """
    with reporting_damage(path):
        return _Assembler(path).model()


class _Assembler:
    """Collects where a scene places each asset. Each template and each asset is opened once."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._scene = read_config(path)
        self._dataset = dataset_of(path)
        self._class_names = self._dataset.class_names()
        self._templates: dict[tuple[str, str], Template | None] = {}
        self._assets: dict[Path, Model] = {}
        self._placements: dict[tuple[Path, str | None], list[np.ndarray]] = defaultdict(list)
        self._centres: dict[tuple[Path, bytes], np.ndarray] = {}
        self._named_files = [self._dataset.path]
        self._num_triangles = 0

    def model(self) -> Model:
        objects = [entry for entry in self._scene.get("object_instances", []) if entry.get("is_instance_visible", True)]
        articulated = self._scene.get("articulated_object_instances", [])
        check_placements(self._path, len(objects) + len(articulated))
        self._add_stage(self._scene["stage_instance"])
        for entry in objects:
            self._add_object(entry)
        # Datasets offer their articulated objects as a download of their own, so a scene is read without them.
        missing = sorted({entry["template_name"] for entry in articulated if not self._add_articulated(entry)})
        if missing:
            shown = ", ".join(missing[:_MAX_MISSING_SHOWN])
            logger.warning(
                "%s: %d articulated objects are not found, and left out: %s.", self._path, len(missing), shown
            )

        parts: list[Part] = []
        for (asset, class_name), transforms in self._placements.items():
            stacked = np.array(transforms)
            parts += [part.placed(stacked)._replace(class_name=class_name) for part in self._assets[asset].parts]
        files = self._named_files + [template.source for template in self._templates.values() if template]
        files += [file for asset, model in self._assets.items() for file in (asset, *model.named_files)]
        files += [self._dataset.lexicon] if self._dataset.lexicon else []
        return Model(parts, list(dict.fromkeys(files)), stated_up="y", stated_unit_m=1.0)

    def _add_stage(self, entry: _Entry) -> None:
        if entry["template_name"] != "NONE":
            template = self._required_template(STAGES, entry)
            self._place(self._asset(template), _shaping(template, entry), class_name=None)

    def _add_object(self, entry: _Entry) -> None:
        template = self._required_template(OBJECTS, entry)
        if not template.attributes.get("is_visible", True) and "is_instance_visible" not in entry:
            return
        asset = self._asset(template)
        shaping = _shaping(template, entry)
        origins = [str(owner.get("translation_origin")).lower() for owner in (entry, self._scene)]
        if next((origin for origin in origins if origin in ("asset_local", "com")), "com") == "com":
            shaping[:3, 3] = -self._centre_of_mass(asset, template, entry)
        self._place(asset, _pose(entry) @ shaping, self._class_of(template))

    def _add_articulated(self, entry: _Entry) -> bool:
        """Add an articulated object with all its joints at zero, and return whether it was found."""
        template = self._template(ARTICULATED_OBJECTS, entry)
        urdf = template and self._dataset.named(template.attributes["urdf_filepath"], template.source, (".urdf",))
        if template is None or not isinstance(urdf, Path):
            return False
        self._named_files.append(urdf)
        if not urdf.is_file():
            return False
        scale = template.attributes.get("uniform_scale", 1) * entry.get("uniform_scale", 1)
        pose = _pose(entry) @ transform_of(scale=np.full(3, scale))
        for name, transform in read_visuals(urdf):
            self._place(self._mesh_file(name, urdf), pose @ transform, self._class_of(template))
        return True

    def _place(self, asset: Path, transform: np.ndarray, class_name: str | None) -> None:
        if not np.isfinite(transform).all():
            raise InputError(f"{self._path}: the position, rotation or scale that it gives {asset.name} is not finite.")
        self._num_triangles += sum(part.num_triangles * len(part.placements) for part in self._opened(asset).parts)
        check_triangles(self._path, self._num_triangles)
        self._placements[asset, class_name].append(transform)

    def _centre_of_mass(self, asset: Path, template: Template, entry: _Entry) -> np.ndarray:
        """Return a scaled object's centre of mass. Unless it is given, it is the middle of its bounding box."""
        if "COM" in template.attributes:
            return _scale(template, entry) * template.attributes["COM"]
        frame = _frame(template)
        key = (asset, frame.tobytes())
        if key not in self._centres:
            vertices = lay_out(asset, self._opened(asset).parts, textures=False).vertices @ frame.T
            self._centres[key] = (vertices.min(axis=0) + vertices.max(axis=0)) / 2
        return _scale(template, entry) * self._centres[key]

    def _class_of(self, template: Template) -> str | None:
        return self._class_names.get(int(template.attributes.get("semantic_id", 0)))

    def _template(self, section: str, entry: _Entry) -> Template | None:
        key = (section, entry["template_name"])
        if key not in self._templates:
            self._templates[key] = self._dataset.template(*key)
        return self._templates[key]

    def _required_template(self, section: str, entry: _Entry) -> Template:
        template = self._template(section, entry)
        if template is None:
            raise InputError(
                f"{self._path}: {entry['template_name']!r:.100} is not among the {section} of {self._dataset.path}. "
                "Is the whole dataset there?"
            )
        return template

    def _asset(self, template: Template) -> Path:
        return self._mesh_file(template.attributes["render_asset"], template.source)

    def _mesh_file(self, name: str, source: Path) -> Path:
        file = self._dataset.named(name, source, MESH_SUFFIXES)
        if file is None or not file.is_file():
            raise InputError(f"{source}: it names {name!r:.100}, which is no mesh file of its dataset.")
        return file

    def _opened(self, asset: Path) -> Model:
        if asset not in self._assets:
            self._assets[asset] = open_mesh_file(asset)
        return self._assets[asset]


def _pose(entry: _Entry) -> np.ndarray:
    """Return an instance's translation and rotation as a transform. Unlike episodes, scenes write w first."""
    w, x, y, z = entry.get("rotation", (1, 0, 0, 0))
    return transform_of(entry.get("translation", (0, 0, 0)), (x, y, z, w))


def _scale(template: Template, entry: _Entry) -> np.ndarray:
    """Return an instance's scale along x, y and z."""
    template_scale = np.ones(3) * template.attributes.get("scale", 1)
    return template_scale * entry.get("uniform_scale", 1) * entry.get("non_uniform_scale", 1)


def _frame(template: Template) -> np.ndarray:
    """Return the rotation that turns an asset's `up` to y and its `front` to -z, or none if they are not square."""
    up = np.array(template.attributes.get("up", (0, 1, 0)), float)
    front = np.array(template.attributes.get("front", (0, 0, -1)), float)
    if not np.isclose(up @ front, 0, atol=1e-6):
        return np.eye(3)
    axes = np.array([np.cross(front, up), up, -front])
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


def _shaping(template: Template, entry: _Entry) -> np.ndarray:
    """Return the transform that turns an asset upright, and then scales it."""
    shaping = np.eye(4)
    shaping[:3, :3] = _scale(template, entry)[:, None] * _frame(template)
    return shaping
