"""Building the shipped global policies. `agents.GLOBAL_POLICIES` names them."""

from __future__ import annotations

import math
from typing import Any

from yacs.config import CfgNode

from exploration.builders.coverage import viewpoint_sector
from exploration.builders.environments import build_range_sensor, build_robot, maps_by_rays
from exploration.builders.flat import num_encoded_teammates
from policies.goals.frontier import FrontierGoals
from policies.goals.learned import GlobalNetwork, LearnedGoals
from policies.goals.oracle import CERTAIN_PREDICTIONS_M, OracleGoals
from policies.goals.random import RandomGoals
from policies.goals.ranked import UTILITY_WEIGHT, RankedGoals, RankingNetwork, ViewpointNetwork
from policies.goals.scored import ScoredNetwork, ScorerFactory
from policies.goals.semantic import SemanticGoals, SemanticNetwork
from policies.goals.viewpoints.features import ViewpointFeatures
from policies.goals.viewpoints.finder import ViewpointFinder, ViewpointSettings
from policies.goals.viewpoints.team_features import TeamFeatureEncoder

# With the whole range mapped, a few steps bring little news. Choosing half as often costs 1% of `coverage_auc`.
_WHOLE_RANGE_GOAL_STEPS = 6
_MAX_FEATURE_VIEW_DEG = 160
_NETWORK_FIRST_SEARCH_M = 6.0  # wider than usual, since a network is also told of frontiers beyond the best viewpoints
# A network chooses among the viewpoints that have at least this share of the best one's utility.
_RANKED_MIN_UTILITY_RATIO = 0.45
_SEMANTIC_MIN_UTILITY_RATIO = 0.3


def build_viewpoint_finder(config: CfgNode, **settings: Any) -> ViewpointFinder:
    """Return a finder of the viewpoints that reveal the most unknown area, for the config's robot and sensor.

    Args:
        config: The agent's config.
        **settings: Fields of `ViewpointSettings` that the config does not set.
    """
    view = viewpoint_sector(config)
    if maps_by_rays(config):
        settings = {"goal_steps": _WHOLE_RANGE_GOAL_STEPS, **settings}
    all_settings = ViewpointSettings(
        overhead_steps=config.GLOBAL.OVERHEAD_STEPS,
        turn_weight=config.GLOBAL.TURN_WEIGHT,
        assign=config.TEAM.ASSIGN,
        **settings,
    )
    return ViewpointFinder(build_robot(config), view.range_m, view.half_angle_rad, all_settings)


def build_frontier_policy(config: CfgNode) -> FrontierGoals:
    """Return the policy that goes where the most unknown area comes into view for each step taken."""
    return FrontierGoals(build_viewpoint_finder(config))


def build_nearest_frontier_policy(config: CfgNode) -> FrontierGoals:
    """Return the textbook frontier policy, which goes to the nearest view of anything unknown."""
    return FrontierGoals(build_viewpoint_finder(config, nearest=True))


def build_oracle_policy(config: CfgNode) -> OracleGoals:
    """Return a frontier policy that is told the true layout, as an upper bound for learned ones."""
    return OracleGoals(build_viewpoint_finder(config, see_through_predictions_m=CERTAIN_PREDICTIONS_M))


def build_random_policy(config: CfgNode) -> RandomGoals:
    """Return the baseline that picks goals at random."""
    section = config.GLOBAL
    return RandomGoals(section.CROP_M, section.GOAL_STEPS, section.MIN_GOAL_STEPS)


def build_learned_policy(config: CfgNode) -> LearnedGoals:
    """Return the policy whose convolutional network picks a goal on an image of the map."""
    section = config.GLOBAL
    network = GlobalNetwork(section.VIEW_CELLS, section.WIDTH, num_encoded_teammates(config))
    return LearnedGoals(network, section.CROP_M, section.GOAL_STEPS, section.MIN_GOAL_STEPS)


def build_ranked_policy(config: CfgNode) -> RankedGoals:
    """Return the policy whose network ranks the frontier policy's best viewpoints."""
    network = RankingNetwork(config.GLOBAL.VIEWPOINTS, config.GLOBAL.HIDDEN, _build_team_encoder(config))
    return _build_goals_ranked_by(network, config)


def build_scored_policy(
    config: CfgNode, make_scorer: ScorerFactory, utility_weight: float = UTILITY_WEIGHT
) -> RankedGoals:
    """Return a global policy that chooses among the best viewpoints by the scores of your own network.

    Args:
        config: The agent's config. GLOBAL.VIEWPOINTS is the number of candidates, and GLOBAL.HIDDEN sizes the critic.
        make_scorer: Is given the number of features of a candidate, and returns your module. Its `forward` takes
            `features` [batch, candidate, feature], `present` [batch, candidate] and `context` [batch, 2], and returns
            scores [batch, candidate].
        utility_weight: A candidate's logit is its score plus this times the logarithm of its utility. With the default,
            the network learns corrections to `frontier`. With 0, its scores alone decide.

    Returns:
        The policy, which PPO trains like `ranked`.
    """
    section = config.GLOBAL
    network = ScoredNetwork(
        make_scorer, section.VIEWPOINTS, section.HIDDEN, _build_team_encoder(config), utility_weight
    )
    return _build_goals_ranked_by(network, config)


def build_semantic_policy(config: CfgNode) -> SemanticGoals:
    """Return ObjectNav's policy, whose network also reads the objects near each viewpoint."""
    section = config.GLOBAL
    network = SemanticNetwork(len(config.SEMANTIC.CLASSES), section.VIEWPOINTS, section.HIDDEN)
    finder = _build_finder_for_network(config, _SEMANTIC_MIN_UTILITY_RATIO)
    features = _build_viewpoint_features(config, finder)
    return SemanticGoals(network, finder, features, section.GOAL_STEPS, section.MIN_GOAL_STEPS)


def _build_team_encoder(config: CfgNode) -> TeamFeatureEncoder | None:
    num_teammates = num_encoded_teammates(config)
    return None if num_teammates is None else TeamFeatureEncoder(num_teammates)


def _build_goals_ranked_by(network: ViewpointNetwork, config: CfgNode) -> RankedGoals:
    finder = _build_finder_for_network(config, _RANKED_MIN_UTILITY_RATIO)
    return RankedGoals(network, finder, _build_viewpoint_features(config, finder))


def _build_finder_for_network(config: CfgNode, min_utility_ratio: float) -> ViewpointFinder:
    return build_viewpoint_finder(config, min_utility_ratio=min_utility_ratio, first_search_m=_NETWORK_FIRST_SEARCH_M)


def _build_viewpoint_features(config: CfgNode, finder: ViewpointFinder) -> ViewpointFeatures:
    view_deg = min(build_range_sensor(config).hfov_deg, _MAX_FEATURE_VIEW_DEG)
    return ViewpointFeatures(finder, viewpoint_sector(config).range_m, math.radians(view_deg) / 2)
