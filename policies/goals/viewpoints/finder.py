"""Places worth looking from, each with the unknown area that it brings into view per step of travel and turning.

They are the robot's own place and a lattice in mapped free space.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mapper.robot import Robot
from mapper.teams import teammates
from policies.goals import GlobalSituation, Goals
from policies.goals.viewpoints.rays import cast_rays
from policies.goals.viewpoints.scoring import GROUPS, RAY_RAD, RAYS, VIEWPOINT, ScoringParams, score_viewpoints
from policies.goals.viewpoints.state import ViewpointState
from policies.planning.search import COST_PER_CELL, SearchTree, path_to

_CHOICES_BEFORE_DITHERING, _USUAL_STEPS = 4, 25
_CLAIMED_RANGES, _UNCLAIMED = 2.0, np.zeros(0, np.int64)


class ViewpointSettings(NamedTuple):
    """The defaults were chosen on generated buildings and the KTH floor plans."""

    #: Added to every candidate's steps, so that a scrap at the robot's feet does not beat a whole room.
    overhead_steps: float = 12.0
    #: Unknown area counts less the deeper it lies in the unknown, by e over this distance: a wall may come first.
    see_through_m: float = 3.5
    #: The same, where the map guesses floor and where it guesses a wall.
    see_through_predictions_m: tuple[float, float] = (7.0, 0.2)
    #: A turn counts for more than a step of travel, which reveals things on the way that no viewpoint is credited with.
    turn_weight: float = 1.8
    least_gain_m2: float = 0.03
    #: The search widens while a viewpoint of this gain at its edge would win. It holds for the standard robot, and is
    #: scaled for one that sees more from a place.
    distant_gain_m2: float = 2.5
    first_search_m: float = 3.0
    lattice_m: float = 0.4
    goal_steps: int = 3
    #: Go to the nearest view of anything unknown, however little, as the textbook explorer does.
    nearest: bool = False
    #: Viewpoints are listed down to this share of the best one's worth.
    min_utility_ratio: float = 1.0
    #: Leave what a teammate's goal will show to that teammate.
    assign: bool = True


def _outlook(range_m: float, view_rays: int, sweep_rays: int, steps_per_ray: float) -> float:
    """In proportion to the worth of a viewpoint in the midst of the unknown, at the end of a usual trip."""
    return range_m**2 * max(
        (2 * view_rays + 1 + rays) / (_USUAL_STEPS + rays * steps_per_ray) for rays in (0, sweep_rays)
    )


# Of the robot that `distant_gain_m2` was chosen for.
_STANDARD_OUTLOOK = _outlook(range_m=0.95 * 3.25, view_rays=3, sweep_rays=16, steps_per_ray=1.8)


class ViewpointFinder:
    def __init__(self, robot: Robot, view_range_m: float, view_half_angle: float, settings: ViewpointSettings) -> None:
        self.robot, self.settings = robot, settings
        self._range_m, self._view_rays = 0.95 * view_range_m, min(int(view_half_angle / RAY_RAD + 0.5), RAYS // 2 - 1)
        self._by_cell_size: dict[float, tuple[tuple[np.ndarray, ...], ScoringParams]] = {}

    def find(self, situation: GlobalSituation, rows: np.ndarray) -> tuple[np.ndarray, list[SearchTree]]:
        """VIEWPOINT [row, place], the best first, and the trees whose nodes they are."""
        found = np.zeros((len(rows), GROUPS), VIEWPOINT)
        if situation.team_size > 1 and self.settings.assign:
            trees = self._fill_in_turn(found, situation, rows)
        else:
            trees = [self._fill(one, situation, row, _UNCLAIMED) for row, one in zip(rows.tolist(), found)]
        return found[np.arange(len(rows))[:, None], np.argsort(-found["worth"], axis=1, kind="stable")], trees

    def goals(
        self,
        chosen: np.ndarray,
        trees: Sequence[SearchTree],
        situation: GlobalSituation,
        rows: np.ndarray,
        steps: int = 0,
    ) -> Goals:
        """From one viewpoint for each of `rows`. They stand for `steps`, or else for a part of the way."""
        costmap, paths = situation.costmap, list(map(path_to, trees, chosen["node"].tolist()))
        points = points_of(chosen, costmap.extents[rows], costmap.cell_m, situation.poses[rows])
        # A distant goal was chosen by a wide search, and the way to it reveals little.
        max_steps = np.maximum(steps or self.settings.goal_steps, chosen["travel_steps"] / 3 * (not steps)).astype(int)
        # Two goals of nearly equal worth could keep the robot turning between them, so those that are chosen again
        # and again in one place stand ever longer.
        for index, (row, here) in enumerate(zip(rows.tolist(), chosen["corners"][:, 0].tolist())):
            choices = situation.states.get(ViewpointState).goals_chosen.over(costmap, row).ravel()
            choices[here] += 1
            max_steps[index] += max(choices[here] - _CHOICES_BEFORE_DITHERING, 0)
        # The planner stops turning one turn short.
        look_yaws = chosen["arrival"] + chosen["sweep"] + np.sign(chosen["sweep"]) * self.robot.turn_rad
        return Goals(
            rows, points, max_steps, 1, look_yaws, through_unknown=False, nothing_left=chosen["worth"] == 0, paths=paths
        )

    def passes(self, cell_m: float) -> np.ndarray:
        """The chance of seeing past an unknown cell, by what is guessed of it."""
        return np.exp(-cell_m / np.array([self.settings.see_through_m, *self.settings.see_through_predictions_m]))

    def _fill_in_turn(self, found: np.ndarray, situation: GlobalSituation, rows: np.ndarray) -> list[SearchTree]:
        """Each robot's best viewpoint is claimed before the next one looks."""
        costmap, poses, trees = situation.costmap, situation.poses, []
        destinations, mates = situation.destinations, teammates(len(poses), situation.team_size)
        for row, groups in zip(rows.tolist(), found):
            claimed = np.array([costmap.index_of(row, point) for point in destinations[mates[row]]])
            trees.append(self._fill(groups, situation, row, claimed))
            destinations[row] = costmap.centres_of(row, groups["corners"][groups["worth"].argmax(), 3:])[0]
        return trees

    def _fill(self, groups: np.ndarray, situation: GlobalSituation, row: int, claimed: np.ndarray) -> SearchTree:
        costmap, pose, state = situation.costmap, situation.poses[row], situation.states.get(ViewpointState)
        layers = state.unobservable, state.gain_cache, state.exhausted_rays, state.unreachable
        notes = tuple(layer.over(costmap, row) for layer in layers)
        place = costmap.index_of(row, pose), float(pose[2]), claimed
        maps = costmap.layers[row], notes, costmap.scratch(notes[0].size)
        nodes, complete = score_viewpoints(groups, *maps, *place, *self._geometry(costmap.cell_m))
        return SearchTree(nodes[0], nodes[1], nodes[2], complete, False)

    def _geometry(self, cell_m: float) -> tuple[tuple[np.ndarray, ...], ScoringParams]:
        if cell_m not in self._by_cell_size:
            robot, settings, out_of_view = self.robot, self.settings, RAYS - 2 * self._view_rays - 1
            steps_per_ray = settings.turn_weight * RAY_RAD / robot.turn_rad
            sweep_rays = max(min(int((np.pi - robot.turn_rad) / RAY_RAD) - 1, out_of_view), 1)
            outlook = _outlook(self._range_m, self._view_rays, sweep_rays, steps_per_ray) / _STANDARD_OUTLOOK
            scales = ScoringParams(
                overhead_steps=float(settings.overhead_steps),
                least_gain_m2=float(settings.least_gain_m2),
                nearest=float(settings.nearest),
                min_utility_ratio=float(settings.min_utility_ratio),
                steps_per_cost=cell_m / COST_PER_CELL / robot.forward_m,
                steps_per_ray=steps_per_ray,
                max_sweep_rays=float(sweep_rays),
                view_rays=float(self._view_rays),
                arrival_cells=robot.forward_m / cell_m + 1,
                claim_cells=_CLAIMED_RANGES * self._range_m / cell_m,
                distant_gain_m2=settings.distant_gain_m2 * max(outlook, 1.0),
                first_cost=settings.first_search_m / cell_m * COST_PER_CELL,
                stride=float(max(round(settings.lattice_m / cell_m), 1)),
            )
            rays = cast_rays(RAYS, self._range_m, cell_m)
            self._by_cell_size[cell_m] = (rays.dy, rays.dx, rays.area_m2, rays.lengths, self.passes(cell_m)), scales
        return self._by_cell_size[cell_m]


def points_of(viewpoints: np.ndarray, extents: np.ndarray, cell_m: float, poses: np.ndarray) -> np.ndarray:
    """Where viewpoints are (episode frame), given the costmaps' extents and the poses when they were found."""
    y, x = np.divmod(viewpoints["corners"][..., -1], extents[..., 2] - extents[..., 0])
    centres = (np.stack([x, y], axis=-1) + extents[..., :2] + 0.5) * cell_m
    return np.where(viewpoints["node"][..., None] > 0, centres, poses[..., :2])
