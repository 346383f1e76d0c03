"""Compare the real habitat-sim with the embedded simulator: what they show and measure, and how agents do in them.

It needs habitat-lab and habitat-sim. What is already in FOLDER is not run again.
"""

from __future__ import annotations

import argparse
import json
from collections import defaultdict
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh
from cached_runs import Variant, evaluate_once
from PIL import Image
from tabulate import tabulate

from exploration.builders.episodes import named_scenes
from exploration.config import load_config
from exploration.evaluation.backend_check import compare_walks
from exploration.evaluation.backend_walks import Walk, walk_in_habitat
from exploration.metrics.statistics import bootstrap_interval, with_interval

HOUSE = "aws_small_house_textured/aws_small_house_textured.glb"
HOSPITAL = "aws_hospital_two_floors/aws_hospital_two_floors.glb"
DRACO_HOUSE = "draco_three_storey_house/house-transformed.glb"
DUPLEX = "duplex/duplex.glb"
FZK_HOUSE = "fzk_haus/fzk_haus.glb"
#: A part of a model gets the first of these classes that its name contains.
CLASSES = ["table", "chair", "sofa", "bed", "cabinet", "toilet", "portrait", "window", "stair", "railing", "furnishing"]
WALKS = 4
WALK_STEPS = 80
FORMATS = {"depth": ".2%", "rgb": ".1f", "labels": ".2%", "distance": ".1%", "position": ".3f"}
AGREEMENT_COLUMNS = ["model", "Habitat reads", "depth", "RGB", "labels", "distance", "step, m"]
AGENT_COLUMNS = ["agent", "scenes", "episodes", "metric", "embedded", "habitat-sim", "difference"]


class Trial(NamedTuple):
    """An agent's evaluation on both backends, and the metrics to show of it."""

    variant: Variant
    scenes: str
    episodes: int
    metrics: tuple[str, ...]


def painted_on_both_sides(mesh: trimesh.Trimesh, class_name: str) -> trimesh.Trimesh:
    """Return a mesh with a back for each triangle, in a colour that depends on its class.

    The colour is a texture, because Habitat's flat shader shows glTF's linear colour factors as if they were sRGB.
    """
    colour = np.random.default_rng(list(class_name.encode())).integers(256, size=3, dtype=np.uint8)
    material = trimesh.visual.material.PBRMaterial(baseColorTexture=Image.fromarray(np.tile(colour, (2, 2, 1))))
    paint = trimesh.visual.TextureVisuals(uv=np.zeros((len(mesh.vertices), 2)), material=material)
    return trimesh.Trimesh(mesh.vertices, np.vstack([mesh.faces, mesh.faces[:, ::-1]]), visual=paint, process=False)


def as_scene_dataset(model: Path, folder: Path, mended: bool = False) -> Path:
    """Split a y-up model into a stage and an object for each class, as in ReplicaCAD, and return the scene instance.

    Only trimesh touches the model here, so each simulator then reads and labels it by its own code. With
    `mended`, every triangle gets a back, and each class gets a plain colour in place of its materials.
    """
    folder = folder / "datasets" / (model.parent.name + ("-mended" if mended else "")) / "dataset"
    instance = folder / f"{model.stem}.scene_instance.json"
    if instance.exists():
        return instance
    whole = trimesh.load_scene(model, process=False)
    parts: dict[str, trimesh.Scene] = defaultdict(trimesh.Scene)
    for node in whole.graph.nodes_geometry:
        transform, name = whole.graph[node]
        class_name = next((each for each in CLASSES if each in name.lower()), "stage")
        mesh = whole.geometry[name]
        parts[class_name].add_geometry(painted_on_both_sides(mesh, class_name) if mended else mesh, transform=transform)

    folder.mkdir(parents=True, exist_ok=True)
    files: dict[str, object] = {}
    for class_name, part in parts.items():
        part.export(folder / f"{class_name}.glb")
        template = {"render_asset": f"{class_name}.glb", "up": [0, 1, 0], "front": [0, 0, -1], "shader_type": "flat"}
        if class_name == "stage":
            files["stage.stage_config.json"] = template
        else:
            files[f"{class_name}.object_config.json"] = {**template, "semantic_id": CLASSES.index(class_name) + 1}
    files["semantic_lexicon.json"] = {
        "classes": [{"id": number, "name": name} for number, name in enumerate(CLASSES, start=1)]
    }
    here = {"paths": {".json": ["."]}}
    files["model.scene_dataset_config.json"] = {"stages": here, "objects": here, "scene_instances": here}
    objects = [{"template_name": f"{name}.object", "motion_type": "STATIC"} for name in parts if name != "stage"]
    files[instance.name] = {
        "stage_instance": {"template_name": "stage.stage"},
        "object_instances": objects,
        "translation_origin": "asset_local",
        "default_lighting": "no_lights",
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content))
    return instance


def agreement(path: Path, out: Path) -> list[str]:
    """Return how the simulators differ in a scene, in the order of `FORMATS`. Habitat's walks are kept in `out`."""
    keys = ["ROBOT.STAIRS", True, "SEMANTIC.CLASSES", CLASSES, "OBJECTNAV.TARGETS", CLASSES]
    config = load_config("frontier", keys)
    (scene,) = named_scenes(config, [str(path)])
    files = [out / f"{number}.npz" for number in range(WALKS)]
    if not files[-1].exists():
        out.mkdir(parents=True, exist_ok=True)
        for file, walk in zip(files, walk_in_habitat(config, scene, WALKS, WALK_STEPS)):
            np.savez_compressed(file, **walk._asdict())
    findings = compare_walks(config, scene, [Walk(**np.load(file)) for file in files])
    return [format(findings[name].value, style) if name in findings else "" for name, style in FORMATS.items()]


def compare_scenes(folder: Path, models: Path) -> None:
    """Print how the simulators differ in public models, which Habitat gets as datasets and as our copies."""
    rows = []
    for model in (HOUSE, HOSPITAL, DUPLEX):
        name = Path(model).parent.name
        instance = as_scene_dataset(models / model, folder)
        rows.append([name, "a scene instance", *agreement(instance, folder / "walks" / f"{name}-instance")])
    mended = as_scene_dataset(models / DUPLEX, folder, mended=True)
    rows.append(["duplex, mended", "a scene instance", *agreement(mended, folder / "walks" / "duplex-mended")])
    for model in (HOUSE, DRACO_HOUSE, DUPLEX):
        name = Path(model).parent.name
        rows.append([name, "our copy", *agreement(models / model, folder / "walks" / f"{name}-copy")])
    print(tabulate(rows, AGREEMENT_COLUMNS, "github", disable_numparse=True), end="\n\n")


def trials(models: Path) -> list[Trial]:
    """Return the evaluations to compare."""
    floors = {"ROBOT.STAIRS": True}
    explore_floors = Variant("frontier", {**floors, "EVAL.EPISODE_STEPS": 2000})
    explore_model = Variant("frontier", {**floors, "EVAL.EPISODE_STEPS": 1000})
    pointnav_floors = Variant("frontier", {**floors, "ENV.TASK": "pointnav"})
    navigation = ("success", "spl")
    return [
        Trial(Variant("frontier"), "generated:test:6", 1, ("coverage",)),
        Trial(Variant("lookahead"), "generated:test:6", 1, ("coverage",)),
        Trial(Variant("occant_depth"), "generated:test:6", 1, ("coverage",)),
        Trial(Variant("pointnav_ddppo"), "generated:test:6", 6, navigation),
        Trial(Variant("objectnav_frontier"), "generated:test_homes:6", 2, navigation),
        Trial(explore_floors, "generated:test_storeys:6", 1, ("coverage",)),
        Trial(pointnav_floors, "generated:test_storeys:6", 2, navigation),
        Trial(Variant("objectnav_frontier", floors), "generated:test_storeys:6", 2, navigation),
        Trial(explore_model, str(models / DUPLEX), 1, ("coverage",)),
        Trial(explore_model, str(models / FZK_HOUSE), 1, ("coverage",)),
    ]


def compare_agents(folder: Path, models: Path) -> None:
    """Print each trial's metrics on both backends, and their difference with its interval."""
    rows = []
    for number, trial in enumerate(trials(models)):
        keys = {"ENV.SCENES": [trial.scenes], "EVAL.EPISODES": trial.episodes, "EVAL.VIEWS": 0, "ENV.NUM_ENVS": 1}
        ours, theirs = (
            evaluate_once(trial.variant, {**keys, "ENV.BACKEND": backend}, folder / f"{number}-{backend}", workers=1)
            for backend in ("embedded", "habitat")
        )
        scenes = Path(trial.scenes).name.removeprefix("generated:")
        for metric in trial.metrics:
            differences = theirs.values[metric] - ours.values[metric]
            difference = with_interval(differences.mean(), bootstrap_interval(differences, ours.scenes), "+.3f")
            means = [f"{evaluation.values[metric].mean():.3f}" for evaluation in (ours, theirs)]
            is_first = metric == trial.metrics[0]
            heading = [f"`{trial.variant.agent}`", scenes, len(differences)] if is_first else [""] * 3
            rows.append([*heading, f"`{metric}`", *means, difference])
    print(tabulate(rows, AGENT_COLUMNS, "github", disable_numparse=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="where the walks and the evaluations are kept")
    parser.add_argument("--models", type=Path, required=True, help="the folder of the public models")
    arguments = parser.parse_args()
    compare_scenes(**vars(arguments))
    compare_agents(**vars(arguments))
