"""The semantic annotations that an episode needs, and a check that Habitat has them."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

from exploration.envs.datasets.episodes import Episode
from exploration.envs.datasets.scene_datasets import NO_SCENE_DATASET
from exploration.envs.datasets.scenes import SceneSource
from exploration.sim.meshes.formats.scene_dataset import dataset_of
from mapper.errors import InputError

logger = logging.getLogger(__name__)


def lexicon_of(scene_instance: Path) -> dict[int, str]:
    """Return the category of each number in the semantic images of a scene instance. 0 is its stage, which has none."""
    return {number: name for number, name in dataset_of(scene_instance).class_names().items() if number > 0}


class AnnotationCheck:
    """Refuses a scene without annotations, and warns once of each target class that a scene's annotations lack.

    Args:
        classes: The names of the classes. The first has the label 1.
        finds_objects: Whether episodes have a target class.
    """

    def __init__(self, classes: Sequence[str], finds_objects: bool) -> None:
        self._classes = classes
        self._finds_objects = finds_objects
        #: The scene's path and the target class of each warning so far.
        self._warned: set[tuple[str, str]] = set()

    def check(self, episode: Episode, scene_labels: frozenset[int]) -> None:
        """Check an episode, given the labels that the annotated objects of its scene have."""
        path = episode.scene.path
        if not scene_labels:
            raise InputError(
                f"{path}: this config needs labels, and Habitat has no annotations for the scene. "
                f"{_likely_cause(episode.scene)} "
                "HABITAT.OVERRIDES habitat.simulator.scene_dataset=FILE names a scene dataset config."
            )
        if self._finds_objects and episode.listed:
            target = episode.listed.target
            target_label = self._classes.index(target) + 1
            if target_label not in scene_labels and (path, target) not in self._warned:
                self._warned.add((path, target))
                logger.warning("%s: no annotated object counts as a %s, so none can be seen.", path, target)


def _likely_cause(scene: SceneSource) -> str:
    """Return a sentence on why Habitat found no annotations for a scene."""
    if scene.scene_dataset == NO_SCENE_DATASET:
        return "No scene dataset config is named for it, and HM3D's annotations are found only through one."
    if Path(scene.scene_dataset).is_file():
        return f"Check that the semantic files which {scene.scene_dataset} names have been downloaded."
    return f"Its episodes name the scene dataset config {scene.scene_dataset}, which was not found."
