"""Episode files in Habitat's format, whose positions have y up."""

import gzip
import json


def entry(number, start=(5, 0, -3), goal=(5, 0, -1), scene="data/scene_datasets/set/house.glb", **more):
    """Return one PointNav episode as a file lists it. `goal` may be None, and `more` adds or replaces fields."""
    goals = [{"position": goal, "radius": None}] if goal else []
    return {
        "episode_id": number,
        "scene_id": scene,
        "start_position": start,
        "start_rotation": [0, 1, 0, 0],
        "goals": goals,
        **more,
    }


def write(path, *entries):
    """Write the episodes as a gzipped JSON file, making its folder if need be, and return the path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(gzip.compress(json.dumps({"episodes": entries}).encode()))
    return path
