"""Habitat's scene dataset configs, which list a dataset's scenes and the templates of its stages and objects."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from exploration.sim.meshes.formats.model import reporting_damage
from exploration.sim.meshes.formats.named_files import named_file, normalised
from mapper.errors import InputError
from mapper.io.text_files import parse_json, read_bytes

DATASET_ENDING = ".scene_dataset_config.json"
INSTANCE_ENDING = ".scene_instance.json"

#: The sections of a config.
STAGES = "stages"
OBJECTS = "objects"
ARTICULATED_OBJECTS = "articulated_objects"
_SCENES = "scene_instances"
_SEMANTICS = "semantic_scene_descriptor_instances"

_ENDINGS = {
    STAGES: ".stage_config.json",
    OBJECTS: ".object_config.json",
    ARTICULATED_OBJECTS: ".ao_config.json",
    _SCENES: INSTANCE_ENDING,
}
_MAX_JSON_BYTES = 50_000_000
# ReplicaCAD keeps its scenes two folders below its config.
_MAX_FOLDERS_BELOW_CONFIG = 4
# In a default attribute, this stands for the name of the config that takes the default.
_NAME_TAG = "%%CONFIG_NAME_AS_ASSET_FILENAME%%"


class Template(NamedTuple):
    """A stage or an object that scenes can place.

    Attributes:
        source: The config that describes it, or its asset if it has none. Its assets are named from that folder.
        attributes: Its attributes, with the dataset's defaults.
    """

    source: Path
    attributes: dict[str, Any]


def read_config(path: Path) -> dict[str, Any]:
    """Return one of Habitat's JSON configs."""
    with reporting_damage(path):
        return dict(parse_json(read_bytes(path, _MAX_JSON_BYTES), path))


def dataset_of(instance: Path) -> SceneDataset:
    """Return the dataset of a scene instance file: the nearest one above it, by choice one that lists it."""
    instance = normalised(instance)
    folders = list(instance.parents)[: _MAX_FOLDERS_BELOW_CONFIG + 1]
    for folder in folders:
        datasets = [SceneDataset(config) for config in sorted(folder.glob(f"[!.]*{DATASET_ENDING}"))]
        if datasets:
            return next((dataset for dataset in datasets if instance in dataset.scene_instances()), datasets[0])
    raise InputError(f"{instance}: no *{DATASET_ENDING} file lies above it, to say where its stage and objects are.")


class SceneDataset:
    """A scene dataset config.

    Attributes:
        path: Its file.
        root: The folder that the files which it names may not leave. It is the one above the config's own.
    """

    def __init__(self, path: Path) -> None:
        self.path = normalised(path)
        self.root = self.path.parent.parent
        self._config = read_config(path)
        self._listings: dict[str, dict[str, Path]] = {}

    def scene_instances(self) -> list[Path]:
        """Return the scene instance files that it lists."""
        return list(self._listed(_SCENES).values())

    def stage_meshes(self) -> list[Path]:
        """Return the meshes that it lists as stages, which are the scenes of a dataset of scans."""
        return [file for file in self._listed(STAGES).values() if file.suffix != ".json"]

    def optional_files(self) -> list[Path]:
        """Return those of its files that a scene can be read without: articulated objects, and the lexicon."""
        with reporting_damage(self.path):
            return [*self._listed(ARTICULATED_OBJECTS).values(), *([self.lexicon] if self.lexicon else [])]

    def template(self, section: str, name: str) -> Template | None:
        """Return the template that a scene means by a name, or None. As in habitat-sim, a part of its path will do."""
        made_here = {entry["template_handle"]: entry for entry in self._made_here(section)}
        listed = self._listed(section)
        wanted = name.lower()
        matches = [handle for handle in (*made_here, *listed) if wanted in handle.lower()]
        if not matches:
            return None
        # "chair" means chair.object_config.json, and not armchair.object_config.json.
        handle = min(matches, key=lambda handle: (f"/{wanted}." not in f"/{handle.lower()}.", handle))
        if handle in listed:
            return self._template_in(section, listed[handle])

        entry = made_here[handle]
        original = self.named(entry.get("original_file", ""), self.path, (".json",))
        source, attributes = self._template_in(section, original) if original else (self.path, self._defaults(section))
        changes = entry.get("attributes", {})
        return Template(self.path if "render_asset" in changes else source, {**attributes, **changes})

    def named(self, name: str, source: Path, suffixes: tuple[str, ...]) -> Path | None:
        """Return the file that one of the dataset's files names, as `named_file` does."""
        return named_file(name, source.parent, suffixes, self.root)

    @cached_property
    def lexicon(self) -> Path | None:
        """The file that names the classes of its objects, if it has one."""
        # Datasets point to it in several ways, but they all give it such a name.
        patterns = [f"{folders}[!.]*lexicon*.json" for folders in ("", "semantics/", "configs/*/")]
        entries = [name for name in self._config.get(_SEMANTICS, {}).values() if isinstance(name, str)]
        files = [self.named(name, self.path, (".json",)) for name in entries]
        files += [file for pattern in patterns for file in sorted(self.path.parent.glob(pattern))]
        return next((file for file in files if file and file.is_file() and "classes" in read_config(file)), None)

    def class_names(self) -> dict[int, str]:
        """Return the class of each `semantic_id` that its lexicon names."""
        if self.lexicon is None:
            return {}
        with reporting_damage(self.lexicon):
            return {int(entry["id"]): str(entry["name"]) for entry in read_config(self.lexicon)["classes"]}

    def _made_here(self, section: str) -> list[dict[str, Any]]:
        """Return the templates that the config itself describes."""
        return [entry for entry in self._config.get(section, {}).get("configs", []) if "template_handle" in entry]

    def _defaults(self, section: str) -> dict[str, Any]:
        return dict(self._config.get(section, {}).get("default_attributes", {}))

    def _template_in(self, section: str, file: Path) -> Template:
        """Return the template of a listed file, which is a config or an asset."""
        name = file.name.removesuffix(_ENDINGS[section]) if file.suffix == ".json" else file.stem
        attributes = {
            key: value.replace(_NAME_TAG, name) if isinstance(value, str) else value
            for key, value in self._defaults(section).items()
        }
        if file.suffix == ".json":
            return Template(file, {"render_asset": f"{name}.glb", **attributes, **read_config(file)})
        if section == STAGES and file.suffix == ".glb" and "default_attributes" not in self._config[section]:
            attributes = {"up": [0, 0, 1], "front": [0, 1, 0]}  # habitat-sim takes such a file for a scan.
        return Template(file, {"render_asset": file.name, "urdf_filepath": file.name, **attributes})

    def _listed(self, section: str) -> dict[str, Path]:
        """Return the files that a section's paths lead to, by their paths from the root."""
        if section not in self._listings:
            with reporting_damage(self.path):
                files = [
                    file
                    for suffix, patterns in self._config.get(section, {}).get("paths", {}).items()
                    for pattern in patterns
                    for file in self._matching_files(pattern, _ENDINGS[section] if suffix == ".json" else suffix)
                ]
            self._listings[section] = {file.relative_to(self.root).as_posix(): file for file in sorted(files)}
        return self._listings[section]

    def _matching_files(self, pattern: str, ending: str) -> Iterator[Path]:
        """Yield the files with an ending that a pattern matches, or that lie in a folder which it matches."""
        full_pattern = normalised(self.path.parent / pattern)
        if not full_pattern.is_relative_to(self.root):
            return
        # The dataset's own folder is no pattern, even if its name has brackets in it.
        start = self.path.parent if full_pattern.is_relative_to(self.path.parent) else self.root
        matches = [start] if full_pattern == start else start.glob(str(full_pattern.relative_to(start)))
        for match in matches:
            for file in match.iterdir() if match.is_dir() else [match]:
                if file.name.endswith(ending) and not file.name.startswith("."):
                    yield file
