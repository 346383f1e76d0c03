"""The route planner for a sensor that sees far, which minimises the distance driven until the map is complete."""

from __future__ import annotations

from dataclasses import dataclass

from policies.goals import GlobalSituation
from policies.goals.tour.following import Course
from policies.goals.tour.route import Route, RouteSettings
from policies.goals.tour.survey import Survey


@dataclass(frozen=True)
class WatchmanPlanner:
    """Keeps one watchman route over all that is left, and improves it as the map grows.

    Attributes:
        settings: The weights of the route's costs.
        aim_past_m: The robot heads past a stop that is this near, and for the frontier itself, if that is on the way.
            Stops lie on a lattice, so heading for the near ones would make the path zigzag.
        on_the_way_m: A stop is on the way if it makes the way longer by less than this.
    """

    settings: RouteSettings
    aim_past_m: float
    on_the_way_m: float

    def plan(self, situation: GlobalSituation, row: int, survey: Survey, last_stops: list[int]) -> Course | None:
        """Return a robot's course, given the stops of its last one, or None if nothing is worth the trip."""
        route = Route(survey, self.settings, last_stops)
        route.optimise()
        if not route.stops:
            return None
        first_stop = route.stops[0]
        probes = route.probes_of(0)
        if len(probes) == 0:  # later stops have moved, and see them too
            probes = survey.views[:, first_stop].nonzero()[0]
        onward = route.onward_region(0, probes)
        from_robot_m = survey.distances.from_robot_m
        if onward is not None and from_robot_m[first_stop] < self.aim_past_m:
            by_stop_m = from_robot_m[first_stop] + survey.distances.from_region_m(first_stop)[onward]
            if by_stop_m - from_robot_m[onward] < self.on_the_way_m and from_robot_m[onward] > from_robot_m[first_stop]:
                return Course(route.stops, probes, heading_for=onward)
        return Course(route.stops, probes, heading_for=first_stop)
