"""A watchman route: a short open path from whose stops all probes are seen, but for scraps that are not worth a detour.

This is a travelling salesman's problem with neighbourhoods and prizes. Local search solves it, by turns moving each
stop to its best place between its neighbours and putting the stops into a better order.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from policies.goals.tour.ordering import short_order
from policies.goals.tour.survey import MUST_SEE_M, Survey


class RouteSettings(NamedTuple):
    """How a route allows for what it cannot know. Most frontiers do not end where their probes are, but lead on.

    Attributes:
        onward_weight: The weight of the way from a stop on to the frontier that it looks at.
        return_weight: The weight of the way from a stop to the next one.
        home_weight: The weight, in the choice of the order, of the way from the last stop back to the robot's start.
            A route that is to end near there finishes each far wing before it leaves.
        switch_saving_m: A new order must save this much, or the robot would waver between two.
        scrap_reach_m: A stop is moved or added only for scraps within this distance of it, or of the robot.
    """

    onward_weight: float
    return_weight: float
    home_weight: float
    switch_saving_m: float
    scrap_reach_m: float


class Route:
    """A route that is being improved.

    Args:
        survey: The problem.
        settings: The weights of its costs.
        stops: The regions to begin with, in order. They may be those of the last route.

    Attributes:
        stops: The regions at which the robot is to look, in order.
    """

    def __init__(self, survey: Survey, settings: RouteSettings, stops: list[int]) -> None:
        self._survey = survey
        self._settings = settings
        self._distances = survey.distances
        self._must_see = survey.prices_m == MUST_SEE_M
        self.stops = list(stops)

    def optimise(self) -> None:
        """Add stops for what is not seen yet, and improve the route by one round of the local search."""
        near_robot = self._distances.from_robot_m[self._survey.regions] < self._settings.scrap_reach_m
        self._cover(self._must_see | near_robot)
        self._move_stops()
        if self._reorder():
            self._move_stops()

    def probes_of(self, position: int) -> np.ndarray:
        """Return the probes that the stop at this position sees, and no other stop does."""
        views = self._survey.views[:, self.stops]
        return np.flatnonzero(views[:, position] & (views.sum(axis=1) == 1))

    def onward_region(self, position: int, probes: np.ndarray) -> int | None:
        """Return where the nearest of some probes that must be seen begins, as one comes to a stop, or None."""
        regions = self._survey.regions[probes[self._must_see[probes]]]
        return int(regions[self._from_previous_m(position)[regions].argmin()]) if len(regions) else None

    def _cover(self, wanted: np.ndarray) -> None:
        """Add stops until a mask of probes is seen, each where it makes the route least longer."""
        views = self._survey.views
        unseen = wanted & ~views[:, self.stops].any(axis=1)
        while unseen.any():
            new_stop = self._survey.best_view(unseen)
            unseen &= ~views[:, new_stop]
            added_m = np.array([self._from_previous_m(position)[new_stop] for position in range(len(self.stops) + 1)])
            for position, stop in enumerate(self.stops):
                added_m[position] += self._distances.from_region_m(stop)[new_stop]
                added_m[position] -= self._from_previous_m(position)[stop]
            self.stops.insert(int(added_m.argmin()), new_stop)

    def _reorder(self) -> bool:
        """Put the stops into a shorter order, if that saves enough. Return whether the order has changed."""
        if len(self.stops) < 2:
            return False
        old_stops = self.stops
        last_legs_m = self._settings.home_weight * self._distances.from_region_m(self._survey.home)[old_stops]
        order = short_order(*self._distances.legs_m(old_stops), last_legs_m, self._settings.switch_saving_m)
        self.stops = [old_stops[index] for index in order]
        return self.stops != old_stops

    def _move_stops(self) -> None:
        """Move each stop in turn to its best place, or drop it."""
        views = self._survey.views
        times_seen = views[:, self.stops].sum(axis=1)
        position = 0
        while position < len(self.stops):
            stop = self.stops[position]
            times_seen -= views[:, stop]
            is_near = self._distances.from_region_m(stop)[self._survey.regions] < self._settings.scrap_reach_m
            probes = np.flatnonzero((times_seen == 0) & (views[:, stop] | (is_near & ~self._must_see)))
            new_stop = self._best_place(position, probes) if len(probes) else None
            if new_stop is None:
                del self.stops[position]
            else:
                self.stops[position] = new_stop
                times_seen += views[:, new_stop]
                position += 1

    def _best_place(self, position: int, probes: np.ndarray) -> int | None:
        """Return the best region for a stop that alone is to see `probes`, or None if it is better to miss them."""
        settings = self._settings
        views = self._survey.views[probes]
        prices_m = self._survey.prices_m[probes]
        from_previous_m = self._from_previous_m(position)
        costs_m = from_previous_m + prices_m @ ~views
        cost_without_m = prices_m.sum()
        if position + 1 < len(self.stops):
            next_stop = self.stops[position + 1]
            # The way to a scrap does not lead on, so it is a plain detour.
            weight = settings.return_weight if self._must_see[probes].any() else 1.0
            costs_m += weight * self._distances.from_region_m(next_stop)
            cost_without_m += weight * from_previous_m[next_stop]
        onward = self.onward_region(position, probes)
        if onward is not None:
            costs_m += settings.onward_weight * self._distances.from_region_m(onward)
        place = int(costs_m.argmin())
        return place if costs_m[place] < cost_without_m and views[:, place].any() else None

    def _from_previous_m(self, position: int) -> np.ndarray:
        """Return the distances to all regions from the stop before this position, or from the robot."""
        return self._distances.from_region_m(self.stops[position - 1]) if position else self._distances.from_robot_m
