"""Record walks of the real habitat-sim in generated scenes, for tests/exploration/evaluation/test_recorded_walks.py.

It needs habitat-lab and habitat-sim. Run it again whenever the generator, the export of scenes or the walks change.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np

from exploration.builders.episodes import named_scenes
from exploration.config import load_config
from exploration.evaluation.backend_walks import walk_in_habitat

FOLDER = Path(__file__).parents[2] / "tests" / "recordings" / "habitat_sim"
_MAX_STEPS = 300
_SMALL_IMAGES = ["CAMERA.WIDTH", "64", "CAMERA.HEIGHT", "48"]
_CLASSES = "[chair,table,sofa,bed,cabinet,plant,toilet,tv_monitor,stairs,railing,floor]"
_HOUSE = [*_SMALL_IMAGES, "ROBOT.STAIRS", "true", "SEMANTIC.CLASSES", _CLASSES]
#: The overrides of each recording, by its name.
RECORDINGS = {
    "floor_plan": ["ENV.SCENES", "generated:val_homes/0", *_SMALL_IMAGES],
    "straight_stairs": ["ENV.SCENES", "generated:val_storeys/0", *_HOUSE],
    "tilted_camera": ["ENV.SCENES", "generated:val_storeys/1", *_HOUSE, "CAMERA.PITCH_DOWN_DEG", "20"],
}


def record(folder: Path) -> None:
    """Write each recording as a file with the fields of a `Walk`, and its "overrides"."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, overrides in RECORDINGS.items():
        config = load_config("frontier", overrides)
        (scene,) = named_scenes(config, config.ENV.SCENES)
        (walk,) = walk_in_habitat(config, scene, num_episodes=1, max_steps=_MAX_STEPS)
        # Half precision keeps a depth of up to 10 m within 4 mm.
        walk = walk._replace(depth=walk.depth.astype(np.float16))
        path = folder / f"{name}.npz"
        np.savez_compressed(path, overrides=overrides, **walk._asdict())
        climbed_m = walk.heights_m[-1] - walk.heights_m[0]
        print(f"{path.name}: {len(walk.actions)} steps, {climbed_m:+.1f} m, {path.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where the recordings go")
    record(**vars(parser.parse_args()))
