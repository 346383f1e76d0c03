"""The global policy that chooses the robot's actions by search, and leaves to the planner what a search cannot do."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mapper.teams import teammates
from policies.goals import GlobalPolicy, GlobalSituation, Goals
from policies.goals.lookahead.moves import actions_of
from policies.goals.lookahead.prediction import LearnedLayout
from policies.goals.lookahead.searcher import GIVEN_UP_RADIUS_M, Searcher
from policies.goals.lookahead.state import LookaheadState, Plan
from policies.planning.planner import distances_between
from policies.planning.search import path_towards, search
from policies.planning.sequences import ActionSequence

_TEAMMATE_CLEARANCE_M = 2.0  # the search knows nothing of teammates' bodies, so this near to one, the planner drives
_TRANSIT_MOVES = 10  # on the way to a distant cluster, the robot searches this seldom
_MAX_DESTINATIONS_TRIED = 3


class _Choice(NamedTuple):
    """One robot's entries of `Goals`."""

    point: np.ndarray
    path: np.ndarray
    max_steps: int
    look_yaw: float = np.nan
    through_unknown: bool = True
    nothing_left: bool = False
    sequence: ActionSequence | None = None


@dataclass(frozen=True)
class LookaheadGoals:
    """Carries out the first moves of the best sequence that a search finds, and then searches again.

    If nothing much is within the horizon, the robot follows the planner to the next cluster of what is left. Once
    there is no cluster, `fallback` collects the scraps and decides when to stop.

    Attributes:
        searcher: Finds the best sequence of moves.
        fallback: Also chooses the goals near teammates, and while another controller drives the robot. Its goals must
            come with paths.
        network: None, because the policy has nothing to learn.
    """

    explores = True  # so the agent's stop rule applies

    searcher: Searcher
    fallback: GlobalPolicy
    network: None = None

    @property
    def sensors(self) -> frozenset[str]:
        """The names of the readings that the model of the layout needs."""
        return self.searcher.layout.sensors

    def choose(self, situation: GlobalSituation, rows: np.ndarray) -> Goals:
        """Return the end of the best sequence for each of `rows`, with the actions to take first."""
        if isinstance(self.searcher.layout, LearnedLayout):
            self.searcher.layout.predict_if_due(situation, rows)
        choices = [self._choose_one(situation, row) for row in rows.tolist()]
        return Goals(
            rows=rows,
            points=np.array([choice.point for choice in choices]),
            max_steps=np.array([choice.max_steps for choice in choices]),
            min_steps=np.array([choice.max_steps if choice.sequence else 1 for choice in choices]),
            look_yaws=np.array([choice.look_yaw for choice in choices]),
            through_unknown=np.array([choice.through_unknown for choice in choices]),
            nothing_left=np.array([choice.nothing_left for choice in choices]),
            paths=[choice.path for choice in choices],
            sequences=[choice.sequence for choice in choices],
        )

    def _choose_one(self, situation: GlobalSituation, row: int) -> _Choice:
        memory = situation.states.get(LookaheadState).robots[row]
        if not situation.follows_actions or _is_near_teammate(situation, row):
            memory.plan = None
            return self._ask_fallback(situation, row)
        plan = self.searcher.search(situation, row)
        if plan.gains_m2.sum() >= self.searcher.settings.min_gain_m2:
            memory.plan = plan
            return self._carry_out(plan, situation, row)
        memory.plan = None
        return self._go_to_next_cluster(situation, row) or self._ask_fallback(situation, row)

    def _carry_out(self, plan: Plan, situation: GlobalSituation, row: int) -> _Choice:
        """Return the choice of making a plan's first moves. Its path goes on for as long as the plan gains anything."""
        searcher = self.searcher
        costmap = situation.costmap
        pose = situation.poses[row]
        num_useful = np.flatnonzero(plan.gains_m2)[-1] + 1
        moves = searcher.moves[plan.moves[:num_useful]]
        actions = actions_of(moves[: searcher.settings.replan_moves])
        corners_m = np.vstack([pose[:2], plan.poses[:num_useful][moves["forwards"] > 0, :2]])
        path = costmap.indices_of(row, corners_m)
        return _Choice(
            point=costmap.centres_of(row, path[-1:])[0],
            path=path,
            max_steps=len(actions),
            look_yaw=plan.poses[num_useful - 1, 2],
            sequence=ActionSequence(searcher.robot, pose, actions, searcher.steps_per_move),
        )

    def _go_to_next_cluster(self, situation: GlobalSituation, row: int) -> _Choice | None:
        """Return the choice of driving to the tour's first cluster, or None if there is none to be got to."""
        costmap = situation.costmap
        memory = situation.states.get(LookaheadState).robots[row]
        pose = situation.poses[row]
        for _ in range(_MAX_DESTINATIONS_TRIED):
            assert memory.value_field is not None
            destination = memory.value_field.destination
            if destination is None:
                return None
            goal = costmap.index_of(row, destination)
            tree = search(costmap, row, start=costmap.index_of(row, pose), goal=goal)
            path = path_towards(tree, goal, width=costmap.layers[row].shape[2])
            # If the path ends this near, the search has tried all that the robot could see from its end.
            if len(path) * costmap.cell_m > GIVEN_UP_RADIUS_M:
                end = costmap.centres_of(row, path[-1:])[0]
                return _Choice(end, path, _TRANSIT_MOVES * self.searcher.steps_per_move, through_unknown=False)
            if memory.value_step == situation.steps[row]:  # an older destination may just have been covered
                memory.given_up.append(destination)
            self.searcher.renew_value_field(situation, row)
        return None

    def _ask_fallback(self, situation: GlobalSituation, row: int) -> _Choice:
        goals = self.fallback.choose(situation, np.array([row]))
        assert goals.paths is not None
        return _Choice(
            point=goals.points[0],
            path=goals.paths[0],
            max_steps=np.ravel(goals.max_steps)[0],
            look_yaw=np.ravel(goals.look_yaws)[0],
            through_unknown=np.ravel(goals.through_unknown)[0],
            nothing_left=np.ravel(goals.nothing_left)[0],
        )


def _is_near_teammate(situation: GlobalSituation, row: int) -> bool:
    if situation.team_size == 1:
        return False
    others = teammates(len(situation.poses), situation.team_size)[row]
    return bool(distances_between(situation.poses[others], situation.poses[row]).min() < _TEAMMATE_CLEARANCE_M)
