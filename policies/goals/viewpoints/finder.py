"""The interface through which global policies find viewpoints, and turn the one that they choose into a goal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mapper.robot import Robot
from mapper.teams import teammates
from policies.goals import GlobalSituation, Goals
from policies.goals.viewpoints.candidates import END, NUM_GROUPS, START, VIEWPOINT, points_of
from policies.goals.viewpoints.information_gain import NUM_RAYS, RAY_RAD
from policies.goals.viewpoints.rays import Rays, cast_rays
from policies.goals.viewpoints.scoring import Searcher
from policies.goals.viewpoints.search import search_viewpoints
from policies.goals.viewpoints.state import ViewpointState
from policies.goals.viewpoints.utility import ScoringParams
from policies.planning.dijkstra import NODE_CELL, NODE_COST, NODE_PARENT
from policies.planning.search import COST_PER_CELL, SearchTree, path_to

_USABLE_RANGE = 0.95  # the fraction of the sensor's range up to which rays are cast
_CLAIMED_RANGES = 2.0  # a teammate's goal lowers the utility of viewpoints within this many ranges of it
_NOTHING_CLAIMED = np.zeros(0, np.int64)
_GOALS_PER_TRIP = 3  # a distant goal is chosen again after the first of this many parts of the way
_CHOICES_BEFORE_DITHERING = 4
_TYPICAL_TRIP_STEPS = 25


class ViewpointSettings(NamedTuple):
    """How viewpoints are searched for and scored. The defaults were chosen on generated buildings and the KTH plans.

    Attributes:
        overhead_steps: A fixed cost that is added to each trip. It keeps a tiny frontier nearby from outranking a large
            one further off.
        see_through_m: Unknown area counts less the deeper it lies in the unknown, because a wall may come first. It
            falls by a factor of e over this distance.
        see_through_predictions_m: The same distance where the mapper predicts floor, and where it predicts a wall.
        turn_weight: The cost of a turn, in forward steps. It is above 1 because travel reveals things on the way, with
            which no viewpoint is credited.
        min_gain_m2: A viewpoint that offers less is ignored.
        distant_gain_m2: The search widens while a viewpoint of this gain at its edge would win. The value holds for the
            standard robot, and is scaled up for one that sees more from a place.
        first_search_m: The search goes at least this far.
        lattice_m: The spacing of the viewpoints.
        goal_steps: A nearby goal is chosen again after this many steps.
        nearest: Go to the nearest view of anything unknown, however little, as the textbook explorer does.
        min_utility_ratio: Viewpoints are listed down to this fraction of the maximum utility.
        assign: Leave what a teammate's goal will show to that teammate.
    """

    overhead_steps: float = 12.0
    see_through_m: float = 3.5
    see_through_predictions_m: tuple[float, float] = (7.0, 0.2)
    turn_weight: float = 1.8
    min_gain_m2: float = 0.03
    distant_gain_m2: float = 2.5
    first_search_m: float = 3.0
    lattice_m: float = 0.4
    goal_steps: int = 3
    nearest: bool = False
    min_utility_ratio: float = 1.0
    assign: bool = True


def _open_space_utility(range_m: float, half_view_rays: int, sweep_rays: int, steps_per_ray: float) -> float:
    """Return, up to a constant factor, the utility of a viewpoint amid the unknown at the end of a typical trip."""
    view_rays = 2 * half_view_rays + 1
    without_sweep = view_rays / _TYPICAL_TRIP_STEPS
    with_sweep = (view_rays + sweep_rays) / (_TYPICAL_TRIP_STEPS + sweep_rays * steps_per_ray)
    return range_m**2 * max(without_sweep, with_sweep)


# This is for the standard robot, for which `distant_gain_m2` was chosen.
_STANDARD_OPEN_SPACE_UTILITY = _open_space_utility(
    range_m=_USABLE_RANGE * 3.25, half_view_rays=3, sweep_rays=16, steps_per_ray=1.8
)


class ViewpointFinder:
    """Finds the viewpoints of the highest utility. What it learns on the way goes into a `ViewpointState`.

    Args:
        robot: The robot's step and turn.
        view_range_m: How far the robot covers what it sees.
        view_half_angle: Half of the field of view within which it has that range, in radians.
        settings: How viewpoints are searched for and scored.
    """

    def __init__(self, robot: Robot, view_range_m: float, view_half_angle: float, settings: ViewpointSettings) -> None:
        self.robot = robot
        self.settings = settings
        self._range_m = _USABLE_RANGE * view_range_m
        self._half_view_rays = min(int(view_half_angle / RAY_RAD + 0.5), NUM_RAYS // 2 - 1)
        self._by_cell_size: dict[float, tuple[Rays, ScoringParams]] = {}

    def find(self, situation: GlobalSituation, rows: np.ndarray) -> tuple[np.ndarray, list[SearchTree]]:
        """Find the best viewpoints of some robots.

        Args:
            situation: What is known about the whole batch.
            rows: The batch rows to search for.

        Returns:
            The `VIEWPOINT` records [row, NUM_GROUPS] in order of falling utility, and for each of `rows` the search
            tree whose nodes they are. Records with a utility of 0 are empty.
        """
        viewpoints = np.zeros((len(rows), NUM_GROUPS), VIEWPOINT)
        if situation.team_size > 1 and self.settings.assign:
            trees = self._search_in_turn(viewpoints, situation, rows)
        else:
            trees = [
                self._search(groups, situation, row, _NOTHING_CLAIMED) for row, groups in zip(rows.tolist(), viewpoints)
            ]
        order = (-viewpoints["utility"]).argsort(axis=1, kind="stable")
        # `take` copies whole records, and indexing would copy them field by field.
        return viewpoints.take(order + NUM_GROUPS * np.arange(len(rows))[:, None]), trees

    def goals(
        self,
        chosen: np.ndarray,
        trees: Sequence[SearchTree],
        situation: GlobalSituation,
        rows: np.ndarray,
        steps: int | None = None,
    ) -> Goals:
        """Turn one viewpoint for each robot into its goal.

        Args:
            chosen: A `VIEWPOINT` record for each of `rows`.
            trees: The search trees that `find` returned.
            situation: What is known about the whole batch.
            rows: The batch rows that the goals are for.
            steps: For how many steps the goals stand. By default, each stands for a part of the way there.

        Returns:
            The goals, with their paths and the headings towards which to look on arrival.
        """
        if steps:
            max_steps = np.full(len(rows), steps)
        else:
            # A distant goal was chosen by a wide search, and the way to it reveals little.
            max_steps = np.maximum(self.settings.goal_steps, chosen["travel_steps"] / _GOALS_PER_TRIP).astype(int)

        # Two goals of nearly equal utility could keep the robot turning between them. So goals that are chosen again
        # and again in one place stand ever longer.
        costmap = situation.costmap
        goals_chosen = situation.states.get(ViewpointState).goals_chosen
        for index, (row, robot_cell) in enumerate(zip(rows.tolist(), chosen["corners"][:, START].tolist())):
            counts = goals_chosen.over(costmap, row).ravel()
            counts[robot_cell] = count = counts.item(robot_cell) + 1
            if count > _CHOICES_BEFORE_DITHERING:
                max_steps[index] += count - _CHOICES_BEFORE_DITHERING

        # The planner stops turning one turn short.
        look_yaws = chosen["arrival_yaw"] + chosen["sweep_rad"] + np.sign(chosen["sweep_rad"]) * self.robot.turn_rad
        if not situation.follows_actions:
            look_yaws[chosen["sweep_rad"] == 0] = np.nan
        return Goals(
            rows=rows,
            points=points_of(chosen, costmap.extents[rows], costmap.cell_m, situation.poses[rows]),
            max_steps=max_steps,
            look_yaws=look_yaws,
            through_unknown=False,
            nothing_left=chosen["utility"] == 0,
            paths=[path_to(tree, node) for tree, node in zip(trees, chosen["node"].tolist())],
        )

    def transmittance(self, cell_m: float) -> np.ndarray:
        """Return the probability of seeing past an unknown cell: with no prediction, as floor, and as a wall."""
        through_floor_m, through_wall_m = self.settings.see_through_predictions_m
        return np.exp(-cell_m / np.array([self.settings.see_through_m, through_floor_m, through_wall_m]))

    def _search_in_turn(self, viewpoints: np.ndarray, situation: GlobalSituation, rows: np.ndarray) -> list[SearchTree]:
        """Search for one robot after another, each of which claims its best viewpoint before the next one looks."""
        costmap = situation.costmap
        destinations = situation.destinations
        mates = teammates(len(situation.poses), situation.team_size)
        trees = []
        for row, groups in zip(rows.tolist(), viewpoints):
            claimed = np.array([costmap.index_of(row, point) for point in destinations[mates[row]]])
            trees.append(self._search(groups, situation, row, claimed))
            best_corners = groups["corners"][groups["utility"].argmax()]
            destinations[row] = costmap.centres_of(row, best_corners)[END]
        return trees

    def _search(self, groups: np.ndarray, situation: GlobalSituation, row: int, claimed: np.ndarray) -> SearchTree:
        """Fill `groups` with one robot's best viewpoints, and return its search tree."""
        costmap = situation.costmap
        pose = situation.poses[row]
        searcher = Searcher(cell=costmap.index_of(row, pose), yaw=pose.item(2), claimed=claimed)
        memory = situation.states.get(ViewpointState).search_memory(costmap, row)
        rays, params = self._rays_and_params(costmap.cell_m)
        # A controller that follows paths may never turn just to look, so it is asked to only if nothing else is left.
        attempts = [params] if situation.follows_actions else [params._replace(max_sweep_rays=0.0), params]
        for attempt in attempts:
            nodes, complete = search_viewpoints(
                groups, costmap.layers[row], memory, costmap.scratch(row), searcher, rays, attempt
            )
            if attempt is params or groups["utility"].any():
                break
        return SearchTree(
            cells=nodes[NODE_CELL],
            costs=nodes[NODE_COST],
            parents=nodes[NODE_PARENT],
            complete=complete,
            touched_unknown=False,
        )

    def _rays_and_params(self, cell_m: float) -> tuple[Rays, ScoringParams]:
        """Return what the kernels need for a costmap with this cell size. It is worked out only once."""
        if cell_m not in self._by_cell_size:
            rays = cast_rays(NUM_RAYS, self._range_m, cell_m, self.transmittance(cell_m))
            self._by_cell_size[cell_m] = (rays, self._scoring_params(cell_m))
        return self._by_cell_size[cell_m]

    def _scoring_params(self, cell_m: float) -> ScoringParams:
        robot = self.robot
        settings = self.settings
        steps_per_ray = settings.turn_weight * RAY_RAD / robot.turn_rad
        # A sweep stays below half a circle, or the robot would turn towards its end the other way round.
        rays_below_half_circle = int((np.pi - robot.turn_rad) / RAY_RAD) - 1
        rays_out_of_view = NUM_RAYS - 2 * self._half_view_rays - 1
        max_sweep_rays = max(min(rays_below_half_circle, rays_out_of_view), 1)
        open_space_utility = _open_space_utility(self._range_m, self._half_view_rays, max_sweep_rays, steps_per_ray)
        return ScoringParams(
            overhead_steps=float(settings.overhead_steps),
            min_gain_m2=float(settings.min_gain_m2),
            nearest=float(settings.nearest),
            min_utility_ratio=float(settings.min_utility_ratio),
            steps_per_cost=cell_m / COST_PER_CELL / robot.forward_m,
            steps_per_ray=steps_per_ray,
            max_sweep_rays=float(max_sweep_rays),
            half_view_rays=float(self._half_view_rays),
            arrival_cells=robot.forward_m / cell_m + 1,
            discount_cells=_CLAIMED_RANGES * self._range_m / cell_m,
            distant_gain_m2=settings.distant_gain_m2 * max(open_space_utility / _STANDARD_OPEN_SPACE_UTILITY, 1.0),
            min_search_cost=settings.first_search_m / cell_m * COST_PER_CELL,
            stride=float(max(round(settings.lattice_m / cell_m), 1)),
        )
