"""The embedded simulator against recordings of habitat-sim 0.3.3, in their scene as our mesh import reads it."""

import numpy as np
import pytest
from scipy.stats import ks_2samp

from exploration.envs.datasets.habitat_axes import from_world, rotation_of, to_world, yaw_of
from exploration.envs.datasets.layouts import standing_place
from exploration.envs.datasets.scenes import find_scenes
from exploration.sim.motion.driving import move
from exploration.sim.motion.geodesic import DistanceField
from exploration.sim.noise import Noise, NoiseModel, NoiseStreams
from mapper.frames import relative, wrap
from mapper.grid.occupancy import FREE, OCCUPIED
from mapper.grid.scores import confusion
from mapper.kernels import Ragged
from mapper.mapping import Mapper
from mapper.robot import FORWARD, LEFT, RIGHT, Robot
from mapper.sensors.camera import Camera
from mapper.sensors.projection import CameraProjector
from tests.support.worlds import DATA, ONE, class_at, depth_at, needs_data

pytestmark = needs_data
GOLDEN = DATA / "habitat_golden"


@pytest.fixture(scope="module")
def layout():
    return find_scenes([str(GOLDEN / "scene.glb")])[0].load(0.1)


def trace(name, layout):
    """Return the arrays of a recorded walk, and its poses in the frame of our grid."""
    recorded = dict(np.load(GOLDEN / f"trace_{name}.npz"))
    poses = [(*from_world(at)[:2], yaw_of(turn)) for at, turn in zip(recorded["position"], recorded["rotation_xyzw"])]
    return recorded, relative(layout.scene.origin, np.array(poses))


def test_our_axes_give_habitats_gps_and_compass_and_back(layout):
    recorded, poses = trace("sliding", layout)
    odometry = relative(poses[0], poses)
    assert np.allclose(odometry[:, :2] * [1, -1], recorded["gps"], atol=1e-5)
    assert np.allclose(wrap(odometry[:, 2] - recorded["compass"][:, 0]), 0, atol=1e-5)
    assert np.allclose(
        [abs(np.dot(rotation_of(yaw_of(turn)), turn)) for turn in recorded["rotation_xyzw"]], 1, atol=1e-5
    )
    assert to_world(from_world([1, 2, 3])) == [1, 2, 3]


def test_95_per_cent_of_depth_pixels_are_within_a_cell(layout):
    recorded, poses = trace("sliding", layout)
    camera = Camera(mount_height_m=float(recorded["camera_position"][0, 1]))
    ours = np.concatenate([depth_at(layout.scene, pose, camera) for pose in poses])
    share = np.mean(np.abs(np.where(ours > 0, ours, 10) - 10 * recorded["depth"]) <= 0.05)
    print(f"{share:.4f} of depth pixels")
    assert share >= 0.95


@pytest.mark.parametrize("name", ["sliding", "no_sliding"])
def test_single_steps_end_within_6_cm_at_the_95th_percentile(layout, name):
    recorded, poses = trace(name, layout)
    rows = np.arange(200)
    starts = poses[:-1].copy()
    starts[:, :2] = [standing_place(layout, np.array(from_world(at)))[:2] for at in recorded["position"][:-1]]
    ends, _ = move(
        Ragged(200, layout.scene.height_cm), starts, recorded["actions"], rows, Robot(), None, name == "sliding"
    )
    errors = np.linalg.norm((ends - poses[1:])[recorded["actions"] == FORWARD, :2], axis=1)
    print(f"{name}: {np.percentile(errors, 95):.4f} m")
    assert np.percentile(errors, 95) <= 0.06
    assert np.allclose(wrap(ends[:, 2] - poses[1:, 2]), 0, atol=1e-4)


def test_geodesic_distances_are_within_3_per_cent_at_the_median(layout):
    recorded = np.load(GOLDEN / "navigation.npz")
    errors = []
    for pair, theirs in zip(recorded["pairs"], recorded["geodesic"]):
        start, goal = (standing_place(layout, np.array(from_world(at))) for at in pair)
        if np.isfinite(theirs) and start is not None and goal is not None:
            errors.append(abs(DistanceField(layout, goal).at(start) / theirs - 1))
    print(f"{len(errors)} geodesics: {np.median(errors):.4f}")
    assert len(errors) > 280
    assert np.median(errors) <= 0.03


@pytest.mark.parametrize(("controller", "scale"), [("ILQR", 1.0), ("Proportional", 0.5)])
@pytest.mark.parametrize(("name", "action"), [("move_forward", FORWARD), ("turn_left", LEFT), ("turn_right", RIGHT)])
def test_actuation_noise_has_the_same_distribution(controller, scale, name, action):
    theirs = np.load(GOLDEN / "actuation_noise.npz")[f"{controller}_x{scale}_{name}"]
    rows = np.arange(2000)
    noise = NoiseModel(2000, Noise(scale, controller=controller), Robot())
    noise.begin(dict.fromkeys(range(2000), NoiseStreams.by_kind(lambda kind: np.random.default_rng(0))))
    command = {FORWARD: [0.25, 0, 0], LEFT: [0, 0, np.radians(10)], RIGHT: [0, 0, -np.radians(10)]}[action]
    ours = (noise.slips(np.full(2000, action), rows) + command) * [1, -1, 1]
    assert ks_2samp(ours, theirs).pvalue.min() > 0.001


def test_the_ground_under_habitats_positions_gives_the_height_from_which_its_camera_saw_the_floor(layout):
    ground = find_scenes([str(GOLDEN / "scene.glb")])[0].building().ground()
    recorded, _ = trace("sliding", layout)
    points = [from_world(position) for position in recorded["position"]]
    heights_m = [1.25 + point[2] - ground.height_under(point) for point in points]
    # The lowest points in the bottom rows of the images are on the floor.
    seen_from_m = (10 * recorded["depth"][:, -1] * -Camera().row_slopes()[1][-1]).max()
    assert heights_m == pytest.approx([seen_from_m] * len(points), abs=0.005)


def test_the_mapper_builds_the_right_map_from_a_camera_that_is_higher_than_it_was_told(layout):
    recorded, poses = trace("sliding", layout)
    mapper = Mapper(CameraProjector(Camera(), 65, 0.05, (0.2, 1.5)))
    state = mapper.new_state()
    for depth, pose in zip(recorded["depth"], poses):
        mapper.update(state, {"depth": 10 * depth[None], "odometry": pose[None]}, np.zeros(1), ONE)
    made = state.grids.snapshot(0)
    counts = confusion(made.resampled(np.array([0, 0, *layout.fits.shape[::-1]]), 0.05).claims, layout.map.cells)
    right = counts[FREE, FREE] + counts[OCCUPIED, OCCUPIED]
    wrong = counts[OCCUPIED, FREE] + counts[FREE, OCCUPIED]
    print(f"right {right * 0.0025:.1f} m², wrong {wrong * 0.0025:.2f} m², of {layout.explorable_m2:.1f} m²")
    assert counts[FREE, FREE] > 0.4 * layout.explorable_cells
    assert counts[OCCUPIED, OCCUPIED] * 0.05 > 10  # metres of wall
    assert wrong < 0.04 * right
    assert class_at(made, *poses[0, :2]) == FREE
