"""Letting an agent plan on a made-up map, so that its largest kernels are compiled before an episode needs them."""

from __future__ import annotations

import numpy as np

from exploration.agents.hierarchical import Agent, AgentState
from exploration.runtime.stopwatch import Stopwatch
from mapper.frames import crop_to_window, window_around
from mapper.grid.occupancy import FREE
from policies.goals import Goals
from policies.planning.layers import SEEN

#: The corners of a patch of free floor around the robots. All beyond it is unknown, so there is something to explore.
_FLOOR_CORNERS_M = np.array([[-1.0, -1.0], [1.0, 1.0]])


def rehearse(agent: Agent) -> None:
    """Have one team add a reading without rays to its map, and choose goals and actions on a patch of floor.

    That takes about as long to compile as all that is left out: simulating, tracing rays, updating the costmap and
    scoring. The policies are shown no observation, so they must need none.
    """
    rows = np.arange(agent.traffic.team_size)
    state = agent.new_state(len(rows))
    agent.reset(state, rows, [np.random.default_rng(row) for row in rows])
    for no_rays in state.maps.rays.values():
        state.maps.evidence.add(no_rays, state.poses, rows)
    _lay_floor(state, rows)
    agent.decide(state, {}, rows, Stopwatch())
    # Most goals come with a path. The planner searches for one only when that is blocked, some steps into an episode.
    goals_without_paths = Goals(rows, points=np.ones((len(rows), 2)), max_steps=1)
    agent.planner.set_goals(state.plans, state.costmap, state.poses, goals_without_paths)


def _lay_floor(state: AgentState, rows: np.ndarray) -> None:
    grids, costmap = state.maps.grids, state.costmap
    grids.make_room(rows, np.tile(window_around(_FLOOR_CORNERS_M, grids.cell_m), (len(rows), 1)))
    costmap.grow_with(grids, rows)
    for row in rows:
        floor = window_around(_FLOOR_CORNERS_M, costmap.cell_m)
        crop_to_window(costmap.layers[row], costmap.extents[row], floor)[SEEN] = FREE
