"""Building the explorer that looks ahead."""

from __future__ import annotations

import math
from typing import Callable

from yacs.config import CfgNode

from exploration.builders.coverage import covered_region
from exploration.builders.environments import build_robot
from exploration.builders.global_policies import build_frontier_policy
from mapper.errors import InputError
from policies.goals.lookahead.layout import FadingLayout, LayoutModel, TrueLayout
from policies.goals.lookahead.policy import LookaheadGoals
from policies.goals.lookahead.prediction import LearnedLayout
from policies.goals.lookahead.prior import Prior
from policies.goals.lookahead.searcher import Searcher
from policies.goals.lookahead.settings import LookaheadSettings
from policies.goals.lookahead.value import TourValue, ValueModel


def _build_learned_layout(config: CfgNode) -> LearnedLayout:
    if config.MAPPER.ANTICIPATOR != "layout":
        raise InputError("LOOKAHEAD.LAYOUT learned needs MAPPER.ANTICIPATOR layout, as in `lookahead_learned`.")
    return LearnedLayout(period_steps=config.MAPPER.ANTICIPATE_EVERY)


#: The choices for LOOKAHEAD.LAYOUT.
LAYOUT_MODELS: dict[str, Callable[[CfgNode], LayoutModel]] = {
    "fading": lambda config: FadingLayout(),
    "learned": _build_learned_layout,
    "truth": lambda config: TrueLayout(),
}

# Walls and overlap leave this share of the view's width to be newly covered as the robot drives.
_SWATH_SHARE = 0.8


def build_lookahead_policy(config: CfgNode) -> LookaheadGoals:
    """Return the policy that searches over the robot's actions."""
    searcher = build_searcher(config, LAYOUT_MODELS[config.LOOKAHEAD.LAYOUT](config), build_tour_value(config))
    return LookaheadGoals(searcher, fallback=build_frontier_policy(config))


def build_searcher(config: CfgNode, layout: LayoutModel, value: ValueModel) -> Searcher:
    """Return the search that the LOOKAHEAD section describes, with these models of what it cannot see."""
    section = config.LOOKAHEAD
    settings = LookaheadSettings(
        beams=section.BEAMS,
        horizon_moves=section.HORIZON_MOVES,
        replan_moves=section.REPLAN_MOVES,
        drive_chance=section.DRIVE_CHANCE,
        discount=section.DISCOUNT,
        minimise_distance=section.MINIMISE == "distance",
        sample_m=section.SAMPLE_M,
        crowding_m2=section.CROWDING_M2,
        prior=Prior(**{name.lower(): float(weight) for name, weight in section.PRIOR.items()}),
        value_weight=section.VALUE_WEIGHT,
        assign=config.TEAM.ASSIGN,
    )
    window, range_m = covered_region(config)
    return Searcher(build_robot(config), window, range_m, layout, value, settings)


def build_tour_value(config: CfgNode) -> TourValue:
    """Return the value past the horizon that comes from a tour, for the config's robot and view."""
    robot = build_robot(config)
    window, range_m = covered_region(config)
    turns_are_free = config.LOOKAHEAD.MINIMISE == "distance"
    return TourValue(
        about_turn_m=0.0 if turns_are_free else math.pi / robot.turn_rad * robot.forward_m,
        swath_m=_SWATH_SHARE * 2 * min(window.side_m, range_m),
    )
