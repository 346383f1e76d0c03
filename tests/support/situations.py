"""What a global policy is given, made by hand."""

from dataclasses import replace

import numpy as np

from exploration.sim.generation.generator import generate
from mapper.grid.grids import OBSERVED
from policies.goals import GlobalSituation
from policies.goals.state import GlobalPolicyStates
from tests.support.costmaps import costmap_of, grids_of, inside


def situation_on(costmap, poses, sharing=1):
    """Return the situation at the start of an exploration episode, for robots at `poses` on a map of 10 m × 10 m."""
    poses = np.array(poses, float)
    num_robots = len(poses)
    return GlobalSituation(
        costmap=costmap,
        poses=poses,
        mapped_m=np.tile([[0.0, 0.0], [10, 0], [10, 10], [0, 10]], (num_robots, 1, 1)),
        rngs=[np.random.default_rng(row) for row in range(num_robots)],
        sample=False,
        task_goals=np.full((num_robots, 2), np.nan),
        steps=np.zeros(num_robots, np.int64),
        last_goals=np.zeros((num_robots, 2)),
        observation={},
        states=GlobalPolicyStates(num_robots, sharing),
    )


def situation_of(solid, unknown, pose):
    """Return one robot's situation, given masks [y, x] of the 5 cm cells that are occupied and that are unknown."""
    grids = grids_of(solid)
    inside(grids)[OBSERVED + 1][unknown] = 0
    return situation_on(costmap_of(grids), [pose])


def with_teammate(situation, pose):
    """Return a situation with a second robot at `pose`, which shares the first one's costmap."""
    costmap = situation.costmap
    costmap.layers = [costmap.layers[0]] * 2
    costmap.extents = costmap.extents.repeat(2, axis=0)
    team = situation_on(costmap, [situation.poses[0], pose], sharing=2)
    return replace(team, mapped_m=situation.mapped_m.repeat(2, axis=0), team_size=2)


def partly_mapped_building(number):
    """Return one robot's situation in a generated building, in which some squares of 1.5 m are still unknown."""
    solid = generate("val", number).height_cm > 0
    height, width = solid.shape
    rng = np.random.default_rng(number)
    side = 30
    unknown_squares = rng.random(np.ceil(np.array(solid.shape) / side).astype(int)) < 0.04
    unknown = np.kron(unknown_squares, np.ones((side, side), bool))[:height, :width]
    y, x = rng.choice(np.argwhere(~solid & ~unknown))
    return situation_of(solid, unknown, (x * 0.05, y * 0.05, 0))
