"""The bit-parallel search, against sets of samples and lines of sight that are worked out one by one."""

import functools
import itertools
import math

import numpy as np
import pytest

from mapper.robot import Robot
from policies.goals.coverage import CoverageWindow
from policies.goals.lookahead.beam import SearchParams, search_beams
from policies.goals.lookahead.boards import dithered_board
from policies.goals.lookahead.crop import IMPASSABLE, OPAQUE, WANTED
from policies.goals.lookahead.moves import actions_of, moves_for_distance, moves_for_steps
from policies.goals.lookahead.prior import Prior
from policies.goals.lookahead.viewed import strike_off_views
from policies.goals.lookahead.views import tabulate_views
from policies.goals.lookahead.visibility import find_occluders

CELL_M = 0.1
STRIDE = 2
BLOCK_M = STRIDE * CELL_M
#: With this step, the robot gets to no block by two different ways within the tests' few moves.
ROBOT = Robot(forward_m=0.73, turn_rad=math.radians(50))
WINDOW = CoverageWindow(fov_deg=90, ahead_m=2.02, side_m=1.02)
VIEWS = tabulate_views(WINDOW, math.inf, STRIDE, BLOCK_M)
DISCOUNT = 0.9
NO_SEED = np.zeros(0, np.int64)
NO_PRIOR = Prior()


def cluttered_flags(seed, shape, share):
    """Return the flags of a crop in which a share of the cells are walls, and all is wanted."""
    is_wall = np.random.default_rng(seed).random(shape) < share
    return np.where(is_wall, OPAQUE | IMPASSABLE | WANTED, WANTED).astype(np.uint8)


def in_sight(flags, cell, targets, margin):
    """Return whether the lines from a cell to `targets` [n, (x, y)] miss all walls, which are grown by `margin`."""
    walls = np.argwhere(flags & OPAQUE)[:, ::-1] - cell
    lines = (targets - cell)[:, None] + 1e-9
    crossings = np.stack([(walls - 0.5 - margin) / lines, (walls + 0.5 + margin) / lines])
    enters, leaves = crossings.min(axis=0).max(axis=-1), crossings.max(axis=0).min(axis=-1)
    return ~((enters < leaves) & (enters < 1) & (leaves > 0)).any(axis=1)


def samples_of(flags, stride):
    """Return the cells [n, (x, y)] that are samples."""
    y, x = np.mgrid[stride // 2 : flags.shape[0] : stride, stride // 2 : flags.shape[1] : stride]
    return np.column_stack([x.ravel(), y.ravel()])


def viewed_from(flags, views, pose, stride):
    """Return a mask [y, x] of the samples that the kernels take to be in view from a pose, in blocks."""
    viewed = np.zeros(flags.shape, bool)
    strike_off_views(find_occluders(flags.copy()), views, np.array([pose]), stride, viewed, np.zeros(2, np.int64))
    return viewed


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("seed", range(3))
def test_a_sample_is_visible_if_the_line_to_it_crosses_no_wall(stride, seed):
    flags = cluttered_flags(seed, (30, 30), share=0.04)
    all_round = tabulate_views(CoverageWindow(360, 100, 100), math.inf, stride, stride * CELL_M)
    cell = np.random.default_rng(seed).choice(np.argwhere((flags & OPAQUE) == 0)[:, ::-1])
    viewed = viewed_from(flags, all_round, [*(cell + 0.5) / stride, 0.0], stride)

    samples = samples_of(flags, stride)
    samples = samples[np.linalg.norm(samples - cell, axis=1) < 30]
    is_viewed = viewed[samples[:, 1], samples[:, 0]]
    assert 0 < is_viewed.mean() < 1
    # A line that just touches a corner may count either way.
    assert (in_sight(flags, cell, samples, margin=0.01) <= is_viewed).all()
    assert (is_viewed <= in_sight(flags, cell, samples, margin=-0.01)).all()


def test_nothing_is_seen_through_a_wall_of_cells_that_touch_only_at_their_corners():
    flags = np.where(np.eye(40), OPAQUE, WANTED).astype(np.uint8)
    viewed = viewed_from(flags, tabulate_views(CoverageWindow(360, 100, 100), math.inf, 1, CELL_M), [25.5, 14.5, 0], 1)
    assert np.triu(viewed).any()
    assert not np.tril(viewed).any()


@pytest.mark.parametrize("yaw", [0.0, 0.7, -2.0])
def test_in_the_open_the_view_has_the_area_and_the_centroid_of_the_window(yaw):
    viewed = viewed_from(np.full((60, 60), WANTED, np.uint8), VIEWS, [15.5, 15.5, yaw], STRIDE)
    triangle_m2, rectangle_m2 = 1.02**2, 2 * 1.02 * 1.0
    assert viewed.sum() * BLOCK_M**2 == pytest.approx(triangle_m2 + rectangle_m2, rel=0.1)
    ahead_m = (triangle_m2 * 0.68 + rectangle_m2 * 1.52) / (triangle_m2 + rectangle_m2)
    centroid_m = (np.argwhere(viewed)[:, ::-1].mean(axis=0) + 0.5) * CELL_M - 15.5 * BLOCK_M
    assert centroid_m == pytest.approx(ahead_m * np.array([math.cos(yaw), math.sin(yaw)]), abs=0.08)


def search(flags, shares, start, moves, repeats, beams, values=None, seed=NO_SEED, prior=NO_PRIOR):
    wanted = dithered_board(shares, np.array([0, 0, *shares.shape[::-1]]), VIEWS.radius)
    values = np.zeros((*shares.shape, 3), np.float32) if values is None else values
    params = SearchParams(
        beams=float(beams),
        discount=DISCOUNT,
        forward_blocks=ROBOT.forward_m / BLOCK_M,
        turn_rad=ROBOT.turn_rad,
        stride=float(STRIDE),
        block_m=BLOCK_M,
        crowding=0.0,
        crowd_blocks=4.0,
        crowd_headings=8.0,
        tight_cost=0.0,
    )
    occluders = find_occluders(flags)
    return search_beams(occluders, wanted, values, VIEWS, moves, np.array(repeats), seed, start, params, prior)


class SlowWorld:
    """Scores a sequence of moves with the motion model and sets of cells. The start is where two strips meet."""

    def __init__(self, seed):
        self.flags = cluttered_flags(seed, (170, 70), share=0.02) & ~np.uint8(IMPASSABLE)
        self.flags[85:125, 15:55] &= ~np.uint8(OPAQUE)
        self.shares = (np.random.default_rng(seed).random((85, 35)) < 0.5).astype(np.float32)
        self.start = np.array([17.3, 52.6, math.radians(40 * seed)])

    @functools.cache  # noqa: B019
    def view(self, pose):
        viewed = viewed_from(self.flags, VIEWS, pose, STRIDE)[1::STRIDE, 1::STRIDE]
        return set(np.flatnonzero(viewed & (self.shares > 0)).tolist())

    def gain(self, moves, repeats):
        pose = self.start * [BLOCK_M, BLOCK_M, 1]
        covered, gain, discount = set(), 0.0, 1.0
        for move, count in zip(moves, repeats):
            pose = ROBOT.poses_along(pose, np.array(actions_of(np.repeat(move, count))))[-1]
            new = self.view(tuple(pose / [BLOCK_M, BLOCK_M, 1])) - covered
            covered |= new
            discount *= DISCOUNT ** (count * move["cost"])
            gain += discount * len(new)
        return gain


@pytest.mark.parametrize("prior", [NO_PRIOR, Prior(turning=-50.0, distance=9.0)], ids=["no prior", "a bad prior"])
@pytest.mark.parametrize("seed", range(4))
def test_with_enough_beams_the_search_finds_the_best_of_all_sequences(seed, prior):
    world = SlowWorld(seed)
    moves = moves_for_steps(ROBOT)
    repeats = [1, 1, 1, 2]
    best = search(world.flags, world.shares, world.start, moves, repeats, beams=81, prior=prior)
    gains = [world.gain(moves[list(indices)], repeats) for indices in itertools.product(range(3), repeat=4)]
    assert best["gain"][-1] == pytest.approx(max(gains))
    assert world.gain(moves[best["move"]], repeats) == pytest.approx(max(gains))


@pytest.mark.parametrize("moves_for", [moves_for_steps, moves_for_distance])
def test_a_long_search_counts_each_sample_once(moves_for):
    world = SlowWorld(seed=1)
    world.flags &= ~np.uint8(OPAQUE)  # so that it does not matter which place stands for a block
    moves = moves_for(ROBOT)
    best = search(world.flags, world.shares, world.start, moves, [1] * 25, beams=12)
    assert len(best) == 25
    assert best["gain"][-1] == pytest.approx(world.gain(moves[best["move"]], [1] * 25), rel=1e-4)


@pytest.mark.parametrize("feature", Prior._fields)
def test_the_prior_adds_each_feature_in_square_metres_and_fades_towards_the_horizon(feature):
    low_m, high_m = 1.0, 7.0
    flags = np.full((80, 80), OPAQUE | IMPASSABLE, np.uint8)
    flags[10:70, 10:70] = WANTED
    shares = (np.random.default_rng(0).random((40, 40)) < 0.5).astype(np.float32)
    values = np.zeros((40, 40, 3), np.float32)
    values[..., 0] = 7 / BLOCK_M**2
    start = np.array([20.3, 19.6, 0.3])
    moves = moves_for_steps(ROBOT)
    only_sequence = np.array([0, 1, 2, 0, 2, 2, 0, 0, 1, 0, 1, 1])
    beams = search(flags, shares, start, moves, [1] * 12, 1, values, only_sequence, Prior(**{feature: 2.0}))

    start_m = start * [BLOCK_M, BLOCK_M, 1]
    poses = ROBOT.poses_along(start_m, np.array(actions_of(moves[only_sequence])))[-12:]
    directions = np.column_stack([np.cos(poses[:, 2]), np.sin(poses[:, 2])])
    to_wall_m = ((np.where(directions > 0, high_m, low_m) - poses[:, :2]) / directions).min(axis=1)
    turns = moves["turns"][only_sequence]
    gains_m2 = beams["last_gain"] * BLOCK_M**2
    expected = {
        "free_way": np.minimum(np.floor(3 * to_wall_m) / 3, 2),
        "distance": np.linalg.norm(poses[:, :2] - start_m[:2], axis=1),
        "recent_gain": gains_m2 + np.append(0, gains_m2[:-1]),
        "value": np.full(12, 7),
        "turning": turns != 0,
        "turning_back": turns * np.append(0, turns[:-1]) < 0,
    }[feature]
    factors = DISCOUNT ** np.arange(1, 13) * np.minimum(np.arange(12)[::-1] / 8, 1)
    assert expected.any()
    assert (beams["promise"] - beams["score"]) * BLOCK_M**2 == pytest.approx(2 * factors * expected, abs=1e-3)


def test_a_seed_survives_although_it_pays_only_late():
    flags = np.full((60, 120), WANTED, np.uint8)
    shares = np.zeros((30, 60), np.float32)
    shares[:, :12] = 1  # behind the robot, and out of range
    shares[15, 35::4] = 1
    start = np.array([30.5, 15.5, math.radians(-20)])
    moves = moves_for_steps(ROBOT)
    turn_and_drive = np.array([1] * 4 + [0] * 5)
    unseeded = search(flags, shares, start, moves, [1] * 9, beams=2)
    seeded = search(flags, shares, start, moves, [1] * 9, beams=2, seed=turn_and_drive)
    assert unseeded["last_gain"].sum() < 10
    assert seeded["last_gain"].sum() > 50


def test_with_nothing_to_cover_the_search_climbs_the_value_without_crossing_a_wall():
    flags = np.full((60, 120), WANTED, np.uint8)
    flags[:, 30:32] = OPAQUE | IMPASSABLE
    values = np.zeros((30, 60, 3), np.float32)
    values[..., 0] = 60 - np.arange(60)
    start = np.array([30.5, 15.5, 0.0])
    best = search(flags, np.zeros((30, 60), np.float32), start, moves_for_steps(ROBOT), [1] * 14, 40, values)
    assert 16 <= best["x"].min() < 18


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 1])
def test_the_density_of_a_dithered_board_is_the_weight(share):
    board = dithered_board(np.full((16, 16), share, np.float32), np.array([-7, 30, 9, 46]), VIEWS.radius)
    assert np.unpackbits(board.view(np.uint8)).sum() / 16**2 == pytest.approx(share, abs=0.02)
