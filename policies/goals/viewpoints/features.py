"""What a network is told of each viewpoint. `policies.goals.viewpoints.columns` says what each feature means."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from mapper.kernels import kernel
from policies.goals import GlobalSituation
from policies.goals.viewpoints import columns
from policies.goals.viewpoints.candidates import END, START
from policies.goals.viewpoints.finder import ViewpointFinder
from policies.goals.viewpoints.frontier_features import fill_frontier_features
from policies.goals.viewpoints.rays import Rays
from policies.goals.viewpoints.state import ViewpointState
from policies.goals.viewpoints.trip_features import TripParams, cast_trip_rays, fill_trip_features, first_turn_of
from policies.planning.lines import shortest_turn
from policies.planning.search import SearchTree


class ViewpointFeatures:
    """Describes viewpoints by their scores, the trip there, what lies around its end, and the other frontiers.

    Args:
        finder: The finder whose viewpoints are to be described.
        view_range_m: How far ahead the robot maps what it sees.
        view_half_angle: Half of its sensor's field of view, in radians.
    """

    def __init__(self, finder: ViewpointFinder, view_range_m: float, view_half_angle: float) -> None:
        self._finder = finder
        self._range_m = view_range_m
        self._half_angle_rad = view_half_angle
        self._by_cell_size: dict[float, tuple[Rays, np.ndarray]] = {}

    def describe(
        self, viewpoints: np.ndarray, trees: Sequence[SearchTree], situation: GlobalSituation, rows: np.ndarray
    ) -> np.ndarray:
        """Work out the features of some robots' viewpoints.

        Args:
            viewpoints: `VIEWPOINT` records [row, viewpoint], in order of falling utility.
            trees: The search trees whose nodes they are.
            situation: What is known about the whole batch.
            rows: The batch rows that they belong to.

        Returns:
            The features, as float32 [row, viewpoint, NUM_FEATURES]. Those of an empty record are all 0.
        """
        costmap = situation.costmap
        cell_m = costmap.cell_m
        robot = self._finder.robot
        params = TripParams(cell_m=cell_m, forward_m=robot.forward_m, turn_rad=robot.turn_rad)
        rays, view_lengths = self._trip_rays(cell_m)
        state = situation.states.get(ViewpointState)
        last_goal_cells = situation.last_goals[:, :2] / cell_m - costmap.extents[:, :2] - 0.5
        counts = (viewpoints["utility"] > 0).sum(axis=1).tolist()

        features = np.zeros((*viewpoints.shape, columns.NUM_FEATURES), np.float32)
        for index, row in enumerate(rows.tolist()):
            out = features[index]
            present = viewpoints[index, : counts[index]]
            layers = costmap.layers[row]
            unobservable = state.unobservable.over(costmap, row)
            yaw = situation.poses[row, 2]
            _fill_path_features(out, present, yaw, last_goal_cells[row], layers.shape[2], cell_m)
            fill_trip_features(out, present, layers, unobservable, yaw, rays, view_lengths, params)
            nodes = present["node"].copy()  # always contiguous, so that the kernel is compiled only once
            fill_frontier_features(out, nodes, trees[index], layers, unobservable, cell_m, self._range_m)
        return features

    def _trip_rays(self, cell_m: float) -> tuple[Rays, np.ndarray]:
        """Return what `cast_trip_rays` does for this cell size. It is worked out only once."""
        if cell_m not in self._by_cell_size:
            transmittance = self._finder.transmittance(cell_m)
            self._by_cell_size[cell_m] = cast_trip_rays(self._range_m, self._half_angle_rad, cell_m, transmittance)
        return self._by_cell_size[cell_m]


@kernel
def _fill_path_features(
    features: np.ndarray, viewpoints: np.ndarray, yaw: float, last_goal_cell: np.ndarray, width: int, cell_m: float
) -> None:
    """Fill the columns before `FIRST_TURN_GAIN`, which need no map. `last_goal_cell` is (x, y) on the costmap."""
    last_x, last_y = last_goal_cell
    for index, viewpoint in enumerate(viewpoints):
        out = features[index]
        out[columns.PRESENT] = 1
        out[columns.LOG_UTILITY] = np.log(viewpoint["utility"])
        out[columns.RELATIVE_UTILITY] = 4 * np.log(viewpoint["utility"] / viewpoints[0]["utility"]) + 2
        out[columns.TRAVELS] = 1 if viewpoint["travel_steps"] > 0 else 0
        out[columns.GAIN] = np.sqrt(viewpoint["gain_m2"]) - 1.5
        out[columns.TRAVEL_STEPS] = np.log(1 + viewpoint["travel_steps"] / 3) - 1

        first_turn_rad, side = first_turn_of(viewpoint, yaw)
        bend_rad = shortest_turn(viewpoint["departure_yaw"], viewpoint["arrival_yaw"])
        out[columns.FIRST_TURN_SIZE] = abs(first_turn_rad) - 1
        out[columns.ANY_FIRST_TURN] = np.tanh(3 * abs(first_turn_rad))
        out[columns.BEND] = side * bend_rad
        out[columns.BEND_SIZE] = abs(bend_rad)
        out[columns.SWEEP] = side * viewpoint["sweep_rad"]
        out[columns.SWEEP_SIZE] = abs(viewpoint["sweep_rad"])

        start_y, start_x = divmod(viewpoint["corners"][START], width)
        end_y, end_x = divmod(viewpoint["corners"][END], width)
        from_last_goal_m = np.hypot(end_x - last_x, end_y - last_y) * cell_m
        last_goal_yaw = np.arctan2(last_y - start_y, last_x - start_x)
        out[columns.NEAR_LAST_GOAL] = 2 * np.exp(-from_last_goal_m)
        out[columns.TOWARDS_LAST_GOAL] = 2 * np.cos(last_goal_yaw - viewpoint["departure_yaw"]) - 1
