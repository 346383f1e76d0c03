"""The settings of the explorer that looks ahead."""

from __future__ import annotations

from typing import NamedTuple

from policies.goals.lookahead.prior import Prior


class LookaheadSettings(NamedTuple):
    """How far and how widely to search. The defaults were chosen on generated buildings and the KTH campus plans.

    Attributes:
        beams: How many sequences of moves are kept at each depth.
        horizon_moves: The length of a sequence.
        replan_moves: The robot makes this many moves of the best sequence, and then searches again.
        run_moves: Beyond those, the search makes each move this many times in a row, unless it minimises distance.
        drive_chance: Moves are planned across mapped floor, and where the chance of floor is at least this. Unless
            walls are predicted, a plan that drives on through the unknown collects gains that are mostly not there.
        discount: The factor on all later gain, for each move that costs as much as a step.
        minimise_distance: Whether only driving costs anything much. Otherwise, a turn costs as much as a step ahead.
        sample_m: The spacing of the samples of floor whose coverage is counted. It is rounded to whole costmap cells.
        crowding_m2: A sequence loses this much for each better one that ends near it and faces the same way. That lets
            a turn survive which pays only later.
        crowd_m: The side of the squares within which sequences crowd each other.
        crowd_headings: The number of sectors into which the circle is cut for the same purpose.
        prior: Helps to choose the sequences to keep. Without weights, their scores alone decide.
        tight_cost_m2: The cost of a move that ends so near to an obstacle that the robot may touch it.
        value_weight: The factor on the value past the horizon.
        value_period: That value is worked out anew after this many times `replan_moves`.
        min_gain_m2: If the best sequence covers less, the robot follows the planner to what is left further off.
        assign: Whether to leave to a teammate what its own best sequence covers.
    """

    beams: int = 96
    horizon_moves: int = 60
    replan_moves: int = 4
    run_moves: int = 2
    drive_chance: float = 0.95
    discount: float = 0.98
    minimise_distance: bool = False
    sample_m: float = 0.3
    crowding_m2: float = 0.25
    crowd_m: float = 0.8
    crowd_headings: int = 8
    prior: Prior = Prior()
    tight_cost_m2: float = 0.15
    value_weight: float = 0.8
    value_period: int = 4
    min_gain_m2: float = 0.3
    assign: bool = True
