"""The embedded simulator against walks of the real habitat-sim, which tools/maintenance/record_habitat.py recorded."""

from pathlib import Path

import numpy as np
import pytest

from exploration.builders.episodes import named_scenes
from exploration.config import load_config
from exploration.envs.habitat.climbing import Fence
from exploration.envs.habitat.elevation import Elevation
from exploration.evaluation.backend_check import compare_walks
from exploration.evaluation.backend_walks import Walk

FOLDER = Path(__file__).parents[2] / "recordings" / "habitat_sim"
ALWAYS = {"depth", "position", "heading", "distance"}


def recording(name, *more_overrides):
    """Return a recording's config, its scene and its walk."""
    arrays = dict(np.load(FOLDER / f"{name}.npz"))
    config = load_config("frontier", [*arrays.pop("overrides").tolist(), *more_overrides])
    (scene,) = named_scenes(config, config.ENV.SCENES)
    return config, scene, Walk(**arrays)


def navmesh_positions(config, layout, walk):
    """Return the positions that habitat-sim reported, in the scene's own frame."""
    heights_m = walk.heights_m + walk.camera_heights_m - config.CAMERA.MOUNT_HEIGHT_M
    return [layout.scene.in_own_frame(point) for point in np.column_stack([walk.poses[:, :2], heights_m])]


@pytest.mark.parametrize(
    ("name", "images"),
    [("floor_plan", ()), ("straight_stairs", ("rgb", "labels")), ("tilted_camera", ("rgb", "labels"))],
)
def test_images_steps_and_distances_agree(name, images):
    config, scene, walk = recording(name)
    findings = compare_walks(config, scene, [walk])
    assert findings.keys() == ALWAYS.union(images)
    assert [finding for finding in findings.values() if not finding.passed] == []


def test_a_camera_that_is_two_degrees_off_is_noticed_in_depth_and_labels():
    config, scene, walk = recording("tilted_camera", "CAMERA.PITCH_DOWN_DEG", 22)
    findings = compare_walks(config, scene, [walk._replace(actions=walk.actions[:10])])
    assert not findings["depth"].passed
    assert not findings["labels"].passed


def test_swapped_colours_other_moves_and_longer_ways_are_noticed():
    config, scene, walk = recording("straight_stairs", "ROBOT.FORWARD_M", 0.35, "ROBOT.TURN_DEG", 12)
    wrong = walk._replace(actions=walk.actions[:30], rgb=walk.rgb[..., ::-1], to_goal_m=1.1 * walk.to_goal_m)
    findings = compare_walks(config, scene, [wrong])
    failed = {name for name, finding in findings.items() if not finding.passed}
    assert failed == {"rgb", "position", "heading", "distance"}


def test_the_backend_follows_habitats_robot_up_the_stairs():
    config, scene, walk = recording("straight_stairs")
    layout = scene.load(config.ROBOT.RADIUS_M)
    elevation = Elevation(layout, scene.building().ground())
    floor_numbers, heights_m = [], []
    for position in navmesh_positions(config, layout, walk):
        elevation.update(position)
        assert not elevation.is_off_level
        floor_numbers.append(elevation.layout.floor_number)
        heights_m.append(position[2] - elevation.lift_m)
    assert (floor_numbers[0], floor_numbers[-1]) == (0, 1)
    assert [heights_m[0], heights_m[-1]] == pytest.approx([floor.scene.floor_m for floor in layout.floors], abs=1e-3)


def test_a_robot_that_takes_no_stairs_is_stopped_at_the_first_step_of_that_walk():
    config, scene, walk = recording("straight_stairs")
    positions = navmesh_positions(config, scene.load(config.ROBOT.RADIUS_M), walk)
    config, scene, _ = recording("straight_stairs", "ROBOT.STAIRS", False)
    layout = scene.load(config.ROBOT.RADIUS_M)
    elevation = Elevation(layout, scene.building().ground())
    fence = Fence(layout, stairs=False)
    assert [fence.admit(elevation.feet_at(position)) for position in positions] == (walk.heights_m < 0.01).tolist()
    assert fence.goals_within(positions[0], [positions[1], positions[-1]]) == [positions[1]]
