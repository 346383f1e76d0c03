"""One search for one robot: from its costmap to the inputs of the beam search, and from the best beam to a plan."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from mapper.frames import crop_to_window, intersect_windows
from mapper.robot import Robot
from mapper.teams import teammates
from policies.goals import GlobalSituation
from policies.goals.coverage import CoverageWindow
from policies.goals.lookahead.beam import SearchParams, search_beams
from policies.goals.lookahead.boards import dithered_board
from policies.goals.lookahead.crop import DOUBTFUL, OPAQUE, UNMAPPED, WANTED, Crop, crop_costmap
from policies.goals.lookahead.layout import LayoutModel
from policies.goals.lookahead.moves import moves_for_distance, moves_for_steps
from policies.goals.lookahead.settings import LookaheadSettings
from policies.goals.lookahead.state import LookaheadState, Plan
from policies.goals.lookahead.value import ValueField, ValueModel
from policies.goals.lookahead.viewed import strike_off_views
from policies.goals.lookahead.views import Views, tabulate_views
from policies.goals.lookahead.visibility import Occluders, find_occluders

#: Nothing within this distance of a destination that was given up draws the robot from afar again.
GIVEN_UP_RADIUS_M = 2.0
_MIN_MARGIN_BLOCKS = 3
_NO_MOVES = np.zeros(0, np.int64)
_NO_LAYER = np.zeros((0, 0), bool)
_NO_ORIGIN = np.zeros(2, np.int64)


class Problem(NamedTuple):
    """All that one beam search reads, apart from the prior. `search_beams` describes the fields."""

    occluders: Occluders
    wanted: np.ndarray
    values: np.ndarray
    views: Views
    moves: np.ndarray
    repeats: np.ndarray
    seed: np.ndarray
    start: np.ndarray
    params: SearchParams


@dataclass(frozen=True)
class Searcher:
    """Finds the best sequence of moves for a robot. What it remembers goes into a `LookaheadState`.

    Attributes:
        robot: The robot's step and turn.
        window: The region that the robot covers from a pose.
        range_m: The distance at which that region ends in any case.
        layout: Says what to expect in the unknown.
        value: Says what to expect past the horizon.
        settings: How far and how widely to search.
    """

    robot: Robot
    window: CoverageWindow
    range_m: float
    layout: LayoutModel
    value: ValueModel
    settings: LookaheadSettings
    _views_by_block_size: dict[float, Views] = field(default_factory=dict, init=False, repr=False, compare=False)

    @cached_property
    def moves(self) -> np.ndarray:
        """The `MOVE` records that the search chooses among."""
        return (moves_for_distance if self.settings.minimise_distance else moves_for_steps)(self.robot)

    @cached_property
    def steps_per_move(self) -> int:
        """The number of the robot's steps in a move straight ahead."""
        return int(self.moves["forwards"].max())

    def search(self, situation: GlobalSituation, row: int) -> Plan:
        """Return the best plan for a robot. The rest of its last plan, if it has one, is among those considered."""
        memory = situation.states.get(LookaheadState).robots[row]
        pose = situation.poses[row]
        step = int(situation.steps[row])
        reach_m = self.settings.horizon_moves * self.steps_per_move * self.robot.forward_m + self.window.ahead_m / 2
        corners_m = self._map_corners_m(situation, row).clip(pose[:2] - reach_m, pose[:2] + reach_m)
        crop = self._crop(situation, row, corners_m)
        chances = self._floor_chances(situation, row, crop)
        self._trust_sure_floor(crop, chances)
        occluders = find_occluders(crop.flags)
        self._strike_off_views(situation, row, crop, occluders)

        value_period_steps = self.settings.value_period * self.settings.replan_moves * self.steps_per_move
        if memory.value_field is None or step >= memory.value_step + value_period_steps:
            self.renew_value_field(situation, row)
        assert memory.value_field is not None
        values = self._crop_value_field(memory.value_field, crop)
        shares = chances * ((crop.samples & WANTED) != 0)
        views = self._views(crop)
        wanted = dithered_board(shares, crop.window, views.radius)

        repeats, seed = self._repeats_and_seed(memory.plan, step)
        start = _poses_in_blocks(crop, pose)
        problem = Problem(occluders, wanted, values, views, self.moves, repeats, seed, start, self._params(crop))
        beams = self.solve(problem)
        return self._plan_of(beams, repeats[: len(beams)], crop, pose, step)

    def solve(self, problem: Problem) -> np.ndarray:
        """Return the `BEAM` records of the best sequence that the beam search finds."""
        return search_beams(*problem, self.settings.prior)

    def renew_value_field(self, situation: GlobalSituation, row: int) -> None:
        """Work out a robot's value past the horizon anew, from its whole map."""
        memory = situation.states.get(LookaheadState).robots[row]
        crop = self._crop(situation, row, self._map_corners_m(situation, row))
        chances = self._floor_chances(situation, row, crop)
        if memory.plan is not None:
            # The value is for what comes after the horizon, by when most of the present plan will have been covered.
            poses = _poses_in_blocks(crop, memory.plan.poses)
            occluders = find_occluders(crop.flags)
            strike_off_views(occluders, self._views(crop), poses, crop.stride, _NO_LAYER, _NO_ORIGIN)
        gains_m2 = chances * ((crop.samples & WANTED) != 0) * np.float32(crop.block_m**2)
        for point in memory.given_up:
            left, bottom = np.maximum(crop.in_blocks(point - GIVEN_UP_RADIUS_M), 0).astype(int)
            right, top = crop.in_blocks(point + GIVEN_UP_RADIUS_M).astype(int) + 1
            gains_m2[bottom:top, left:right] = 0
        memory.value_field = self.value.value_field(situation, row, crop, chances, gains_m2)
        memory.value_step = int(situation.steps[row])

    def _map_corners_m(self, situation: GlobalSituation, row: int) -> np.ndarray:
        """Return the lowest and the highest corner of the box that holds the robot and all floor that is expected."""
        margin_m = max(self.layout.reach_m, _MIN_MARGIN_BLOCKS * self.settings.sample_m)
        points_m = np.vstack([situation.mapped_m[row], situation.poses[row, :2]])
        return np.array([points_m.min(axis=0) - margin_m, points_m.max(axis=0) + margin_m])

    def _crop(self, situation: GlobalSituation, row: int, corners_m: np.ndarray) -> Crop:
        costmap = situation.costmap
        viewed = situation.states.get(LookaheadState).viewed.over(costmap, row)
        stride = max(round(self.settings.sample_m / costmap.cell_m), 1)
        return crop_costmap(costmap, row, viewed, corners_m, stride)

    def _floor_chances(self, situation: GlobalSituation, row: int, crop: Crop) -> np.ndarray:
        """Return the chance [y, x] that each sample is floor: by the map where it is mapped, and else as predicted."""
        predicted = self.layout.floor_chances(situation, row, crop)
        samples = np.ascontiguousarray(crop.samples)
        return np.where(samples & UNMAPPED, predicted, np.float32(1)) * ((samples & OPAQUE) == 0)

    def _trust_sure_floor(self, crop: Crop, chances: np.ndarray) -> None:
        """Let the search drive across the unmapped blocks that are all but sure to be floor."""
        is_sure = (chances >= self.settings.drive_chance) & ((crop.samples & UNMAPPED) != 0)
        if is_sure.any():
            kept_flags = ~(is_sure * np.uint8(DOUBTFUL))
            crop.flags[:] &= kept_flags.repeat(crop.stride, axis=1).repeat(crop.stride, axis=0)

    def _strike_off_views(self, situation: GlobalSituation, row: int, crop: Crop, occluders: Occluders) -> None:
        """Strike off for good what the robot has had in view, and for this search what its teammates plan to see."""
        state = situation.states.get(LookaheadState)
        costmap = situation.costmap
        views = self._views(crop)
        origin = crop.window[:2] * crop.stride - costmap.extents[row, :2]
        poses = situation.poses[[row]]
        plan = state.robots[row].plan
        if plan is not None:
            poses = np.vstack([poses, plan.poses[: plan.moves_made(situation.steps[row])]])
        viewed = state.viewed.over(costmap, row)
        strike_off_views(occluders, views, _poses_in_blocks(crop, poses), crop.stride, viewed, origin)
        if situation.team_size > 1 and self.settings.assign:
            for teammate in teammates(len(situation.poses), situation.team_size)[row]:
                plan = state.robots[teammate].plan
                if plan is not None:
                    poses = _poses_in_blocks(crop, plan.poses)
                    strike_off_views(occluders, views, poses, crop.stride, _NO_LAYER, _NO_ORIGIN)

    def _repeats_and_seed(self, last_plan: Plan | None, step: int) -> tuple[np.ndarray, np.ndarray]:
        """Return how often the move at each depth is repeated, and the moves that carry on with the last plan.

        The moves that the robot will make are chosen one by one. Later ones are chosen in runs, which is faster and
        finds better sequences, since fewer beams are spent on ones that hardly differ.
        """
        settings = self.settings
        run_length = 1 if settings.minimise_distance else settings.run_moves
        num_single = min(settings.replan_moves, settings.horizon_moves)
        moves_left = _NO_MOVES
        if last_plan is not None:
            num_made = last_plan.moves_made(step)
            moves_left = last_plan.moves[num_made:].repeat(last_plan.repeats[num_made:])
            num_single += (len(moves_left) - num_single) % run_length  # so that the runs line up with the last plan's
        num_runs = max(settings.horizon_moves - num_single, 0) // run_length
        repeats = np.array([1] * num_single + [run_length] * num_runs)
        return repeats, np.concatenate([moves_left[:num_single], moves_left[num_single::run_length]])

    def _crop_value_field(self, value_field: ValueField, crop: Crop) -> np.ndarray:
        """Return a field's values [y, x, channel], in samples, for the blocks of a crop."""
        shape = crop.samples.shape
        values = np.zeros((*shape, value_field.values_m2.shape[-1]), np.float32)
        shared = intersect_windows(crop.window, value_field.window)
        values_m2 = crop_to_window(value_field.values_m2.transpose(2, 0, 1), value_field.window, shared)
        weight = np.float32(self.settings.value_weight / crop.block_m**2)
        np.multiply(values_m2, weight, out=crop_to_window(values.transpose(2, 0, 1), crop.window, shared))
        return values

    def _views(self, crop: Crop) -> Views:
        """Return the views for a crop's size of block. They are worked out only once."""
        if crop.block_m not in self._views_by_block_size:
            views = tabulate_views(self.window, self.range_m, crop.stride, crop.block_m)
            self._views_by_block_size[crop.block_m] = views
        return self._views_by_block_size[crop.block_m]

    def _params(self, crop: Crop) -> SearchParams:
        settings = self.settings
        sample_m2 = crop.block_m**2
        return SearchParams(
            beams=float(settings.beams),
            discount=float(settings.discount),
            forward_blocks=self.robot.forward_m / crop.block_m,
            turn_rad=float(self.robot.turn_rad),
            stride=float(crop.stride),
            block_m=crop.block_m,
            crowding=settings.crowding_m2 / sample_m2,
            crowd_blocks=settings.crowd_m / crop.block_m,
            crowd_headings=float(settings.crowd_headings),
            tight_cost=settings.tight_cost_m2 / sample_m2,
        )

    def _plan_of(self, beams: np.ndarray, repeats: np.ndarray, crop: Crop, pose: np.ndarray, step: int) -> Plan:
        """Return the plan that is made of the `BEAM` records of a sequence which begins at a pose and a step."""
        moves = self.moves[beams["move"]]
        places_m = crop.in_metres(np.column_stack([beams["x"], beams["y"]]))
        yaws = pose[2] + np.cumsum(repeats * moves["turns"]) * self.robot.turn_rad
        return Plan(
            moves=beams["move"].astype(np.int64),
            repeats=repeats,
            poses=np.column_stack([places_m, yaws]),
            end_steps=step + np.cumsum(repeats * (np.abs(moves["turns"]) + moves["forwards"])),
            gains_m2=beams["last_gain"] * crop.block_m**2,
        )


def _poses_in_blocks(crop: Crop, poses: np.ndarray) -> np.ndarray:
    """Return poses [..., (x, y, yaw)] of the episode frame with their places in the crop's blocks."""
    return np.concatenate([crop.in_blocks(poses[..., :2]), poses[..., 2:]], axis=-1)
