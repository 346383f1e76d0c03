"""A second look at blocked doors, before a robot says that it has finished.

Whoever stood in a doorway may have walked on, and the map learns of that only when the robot looks there again. A
doorway counts as blocked if floor has been seen through it, past the obstacle or before it came, and the robot cannot
get to that floor. Each such place gets one look, and an episode has only a few, so looking again comes to an end.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import cv2
import numpy as np

from mapper.grid.occupancy import FREE, UNKNOWN
from mapper.robot import Robot
from policies.goals import GlobalSituation, Goals
from policies.goals.state import GlobalPolicyState
from policies.planning.costmap import Costmap
from policies.planning.layers import COVERED, SEEN
from policies.planning.lines import in_sight
from policies.planning.planner import distances_between
from policies.planning.search import COST_PER_CELL, SearchTree, path_to, search

_MAX_LOOKS = 8
_SAME_PLACE_M = 1.0
_WALL_MARGIN_M = 0.15  # floor this near to where the robot's rim can be is just the strip along a wall
_MIN_DEPTH_M = 1.0  # floor that comes no further from where the robot can be is a crack behind furniture, and no room
# A camera must stand back to see an obstacle's foot.
_NEAREST_VIEW_M = 1.3
_FURTHEST_VIEW_M = 2.5
# Turning this far to both sides keeps the place in view for the frames that it takes to erase an obstacle.
_SWEEP_RAD = math.radians(25)
_SPARE_STEPS_FACTOR = 2
_FOUR_NEIGHBOURS = cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3))


class SecondLookState(GlobalPolicyState):
    """Where the robots have looked again.

    Args:
        num_robots: The size of the batch.
        sharing: How many consecutive rows share one map, and so their looks.

    Attributes:
        places: For each map, the places (x, y) that have had their look.
        sweep_yaws: For each robot, the headings that it has yet to turn to in its present look.
        found_none: Whether each robot has searched in vain for such a place since it last had anything to explore.
    """

    def __init__(self, num_robots: int, sharing: int) -> None:
        self.sharing = sharing
        self.places: list[list[np.ndarray]] = [[] for _ in range(num_robots // sharing)]
        self.sweep_yaws: list[list[float]] = [[] for _ in range(num_robots)]
        self.found_none = np.zeros(num_robots, bool)

    def reset(self, rows: np.ndarray) -> None:
        """Forget the last episode of `rows`."""
        self.found_none[rows] = False
        for row in rows:
            self.places[row // self.sharing] = []
            self.sweep_yaws[row] = []


@dataclass(frozen=True)
class SecondLook:
    """Sends a robot that has nothing left to explore to look at the nearest blocked door.

    Attributes:
        robot: The robot's size, step and turn.
    """

    robot: Robot

    def choose(self, situation: GlobalSituation, policy_goals: Goals) -> list[Goals]:
        """Return a goal for each robot that the global policy would stop, and that has a door to look at.

        Args:
            situation: What is known about the whole batch.
            policy_goals: What the global policy has just chosen.
        """
        state = situation.states.get(SecondLookState)
        rows = policy_goals.rows
        is_finished = np.zeros(len(rows), bool) | policy_goals.nothing_left
        chosen = []
        for row, has_finished in zip(rows.tolist(), is_finished.tolist()):
            if not has_finished:
                state.found_none[row] = False
                state.sweep_yaws[row].clear()
            if not has_finished or state.found_none[row]:
                continue
            if state.sweep_yaws[row]:
                chosen.append(self._turn(situation, row, state.sweep_yaws[row].pop()))
                continue
            goals = self._next_look(situation, state, row)
            if goals is None:
                state.found_none[row] = True
            else:
                chosen.append(goals)
        return chosen

    def _turn(self, situation: GlobalSituation, row: int, yaw: float) -> Goals:
        """Return the goal of turning on the spot to a heading."""
        pose = situation.poses[row]
        return Goals(
            rows=np.array([row]),
            points=pose[None, :2],
            max_steps=math.ceil(2 * math.pi / self.robot.turn_rad),
            look_yaws=yaw,
            through_unknown=False,
        )

    def _next_look(self, situation: GlobalSituation, state: SecondLookState, row: int) -> Goals | None:
        """Return the goal from which to look at the nearest door that has had no look, or None if there is none."""
        looked_at = state.places[row // state.sharing]
        if len(looked_at) == _MAX_LOOKS:
            return None
        costmap = situation.costmap
        tree = search(costmap, row, costmap.index_of(row, situation.poses[row]))
        points = costmap.centres_of(row, tree.cells)
        doors = [
            gap
            for gap in blocked_gaps(costmap, row, tree.cells, self.robot.radius_m)
            if all(math.dist(gap, place) > _SAME_PLACE_M for place in looked_at)
        ]
        if not doors:
            return None
        # The tree's nodes are in order of cost, so the lowest is the quickest to reach.
        nodes_at_doors = [int(distances_between(points, door).argmin()) for door in doors]
        node_at_door = min(nodes_at_doors)
        door = doors[nodes_at_doors.index(node_at_door)]
        looked_at.append(door)

        if situation.follows_actions:
            node = _node_with_view(costmap.layers[row][SEEN], tree, distances_between(points, door), node_at_door)
            look_yaw = math.atan2(door[1] - points[node, 1], door[0] - points[node, 0])
            sweep_rad = _SWEEP_RAD + self.robot.turn_rad  # the planner stops turning one turn short
            state.sweep_yaws[row] = [look_yaw - sweep_rad, look_yaw + sweep_rad]
        else:  # a controller that follows paths faces the door by driving up to it
            node = node_at_door
            look_yaw = math.nan
        travel_steps = tree.costs[node] / COST_PER_CELL * costmap.cell_m / self.robot.forward_m
        circle_steps = 2 * math.pi / self.robot.turn_rad
        return Goals(
            rows=np.array([row]),
            points=points[[node]],
            max_steps=math.ceil(_SPARE_STEPS_FACTOR * (travel_steps + circle_steps)),
            look_yaws=look_yaw,
            through_unknown=False,
            paths=[path_to(tree, node)],
        )


def blocked_gaps(costmap: Costmap, row: int, reachable_cells: np.ndarray, radius_m: float) -> list[np.ndarray]:
    """Find the openings through which floor has been seen that the robot cannot get to, and has yet to explore.

    This works on the map's own cells, since the gaps beside a person in a doorway are narrower than the costmap's.

    Args:
        costmap: The agent's costmap.
        row: The robot's batch row.
        reachable_cells: The costmap's flat indices of all the cells that the robot can reach.
        radius_m: The robot's radius.

    Returns:
        For each separate piece of such floor, a point (x, y) in the opening, in metres in the episode frame.
    """
    layers = costmap.layers[row]
    floor = costmap.ever_free(row)
    stride = len(floor) // layers.shape[1]
    map_cell_m = costmap.cell_m / stride

    def on_map_cells(mask: np.ndarray) -> np.ndarray:
        return mask.repeat(stride, axis=0).repeat(stride, axis=1)

    reachable = np.zeros(layers.shape[1:], bool)
    reachable.flat[reachable_cells] = True
    cells_to_reachable = cv2.distanceTransform((~reachable).view(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_5)
    is_deep = cells_to_reachable * costmap.cell_m >= _MIN_DEPTH_M
    is_new = (layers[SEEN] == UNKNOWN) | ((layers[SEEN] == FREE) & (layers[COVERED] == 0))
    is_promising = is_deep & _grown(is_new)

    # Growing over floor alone, cell by cell, enters a gap and never crosses a wall.
    near_side = on_map_cells(reachable) & floor
    for _ in range(math.ceil((radius_m + _WALL_MARGIN_M) / map_cell_m)):
        near_side = _grown(near_side) & floor
    far_side = floor & ~near_side
    _, pieces = cv2.connectedComponents(far_side.view(np.uint8), connectivity=8)
    y, x = np.nonzero(_grown(near_side) & far_side)
    entrances_m = (np.column_stack([x, y]) + 0.5) * map_cell_m + costmap.extents[row, :2] * costmap.cell_m

    gaps = []
    for piece in np.intersect1d(pieces[y, x], pieces[on_map_cells(is_promising)]):
        entrance_m = entrances_m[pieces[y, x] == piece]
        gaps.append(entrance_m[distances_between(entrance_m, entrance_m.mean(axis=0)).argmin()])
    return gaps


def _grown(mask: np.ndarray) -> np.ndarray:
    """Return a mask [y, x] with the four neighbours of each of its cells added."""
    return cv2.dilate(mask.view(np.uint8), _FOUR_NEIGHBOURS) > 0


def _node_with_view(seen: np.ndarray, tree: SearchTree, distances_m: np.ndarray, node_at_door: int) -> int:
    """Return the cheapest node with a clear view of a door from a good distance, or else the node at the door."""
    width = seen.shape[1]
    door_y, door_x = divmod(int(tree.cells[node_at_door]), width)
    for node in np.flatnonzero((distances_m >= _NEAREST_VIEW_M) & (distances_m <= _FURTHEST_VIEW_M)).tolist():
        y, x = divmod(int(tree.cells[node]), width)
        if in_sight(seen, y, x, door_y, door_x):
            return node
    return node_at_door
