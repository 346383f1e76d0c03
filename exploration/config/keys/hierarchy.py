"""The config keys for the planner, the global policy and the local policy of a hierarchical agent."""

from __future__ import annotations

from exploration.config.keys.key import NOT_NEGATIVE, POSITIVE, STEP_COUNT, Key, Section, between, multiple_of, one_of
from exploration.config.keys.learning import learner_keys, ppo_keys

PLANNER: Section = {
    "CLEARANCE_M": Key(
        0.11,
        "The gap, in metres, that paths keep between the robot's edge and obstacles wherever there is room.",
        between(0, 1),
    ),
    "WAYPOINT_M": Key(
        1.25,
        "The maximum distance, in metres, from the robot to the waypoint that the planner gives to the local policy.",
        between(0.3, 10),
    ),
    "RECOVERY": Key(True, "Whether a recovery behaviour takes over from the policies when the robot is stuck."),
}

GLOBAL: Section = {
    "POLICY": Key(
        "learned",
        "The global policy, which chooses where to go. `frontier` picks the viewpoint that reveals the most unknown "
        "area per step, and `nearest_frontier` the closest that reveals any. `ranked` re-ranks the best viewpoints "
        "with a network, and `semantic` does so for ObjectNav. `learned` picks any map cell with a network. `oracle` "
        "knows the true layout, and `random` picks a nearby point. `lookahead` searches over the robot's actions. "
        "`watchman` follows a short route from which a far-seeing sensor will see all that is left. Its baselines "
        "are `tour`, a two-level tour planner, and `visibility`, which scores frontiers on a predicted map. "
        "You can also register your own.",
    ),
    "LEFTOVER_SHARE": Key(
        0.005,
        "An explorer stops when all that is left is scraps that are not worth the trip, and that add up to at most "
        "this share of the mapped floor. With 0, it goes on for as long as its global policy has a goal.",
        between(0, 0.5),
    ),
    "GOAL_STEPS": Key(
        25,
        "The number of steps after which the `learned`, `semantic` and `random` policies choose a new goal, if they "
        "have not reached the old one.",
        STEP_COUNT,
    ),
    "MIN_GOAL_STEPS": Key(
        5,
        "The minimum number of steps for which the `learned`, `semantic` and `random` policies keep a goal, even if "
        "they reach it sooner.",
        STEP_COUNT,
    ),
    "CROP_M": Key(
        12.8,
        "The side length, in metres, of the square of the map around the robot that the `learned` policy sees in "
        "detail. The `random` policy draws its goals from a square of the same size.",
        POSITIVE,
    ),
    "VIEW_CELLS": Key(
        32,
        "The side length, in pixels, to which the `learned` policy's two inputs are resampled: the crop around the "
        "robot, and the whole map.",
        multiple_of(4, up_to=256),
    ),
    "WIDTH": Key(16, "The number of channels at the finest level of the `learned` policy's network.", between(2, 512)),
    "VIEWPOINTS": Key(
        12,
        "The number of candidate viewpoints among which the `ranked` and `semantic` policies choose.",
        between(2, 35),
    ),
    "HIDDEN": Key(
        64,
        "The size of the hidden layers in the networks of the `ranked` and `semantic` policies.",
        between(1, 4096),
    ),
    "TURN_WEIGHT": Key(
        1.8,
        "The number of steps that each turning action counts for in the cost of reaching a viewpoint. A higher value "
        "favours viewpoints that lie straight ahead.",
        between(0, 100),
    ),
    "OVERHEAD_STEPS": Key(
        12.0,
        "A fixed cost, in steps, added to each trip to a viewpoint. It keeps a tiny frontier nearby from outranking a "
        "large one further off.",
        between(0.1, 1000),
    ),
    "REWARD": Key(
        "task",
        "The reward on which the global policy is trained. `task` is the task's own reward, which in exploration is "
        "the newly seen area. `map_accuracy` is the gain in correctly mapped area. Both areas are in square metres. "
        "You can also register your own.",
    ),
    "REWARD_SCALE": Key(0.05, "A multiplier for the global policy's reward.", POSITIVE),
    **learner_keys(period=20, learning_rate=1e-3, max_gradient_norm=0.5, is_policy=True),
    "PPO": ppo_keys(gamma=0.98, gae_lambda=0.7, epochs=4, minibatches=4, entropy_weight=0.005),
}


def _prior_weight(occasion: str) -> Key:
    return Key(0.0, f"When the search prunes, a sequence is credited with this many m² {occasion}.", between(-100, 100))


LOOKAHEAD: Section = {
    "BEAMS": Key(96, "The number of sequences of moves that the `lookahead` policy's search keeps.", between(1, 1024)),
    "HORIZON_MOVES": Key(60, "The number of moves that it looks ahead.", between(1, 256)),
    "REPLAN_MOVES": Key(4, "The number of moves that the robot makes before it searches again.", between(1, 256)),
    "DISCOUNT": Key(0.98, "The factor on all later gain, for each move.", between(0.5, 1)),
    "CROWDING_M2": Key(
        0.25,
        "When the search prunes, a sequence loses this area for each better one that ends near it and faces the same "
        "way. More keeps the beams further apart.",
        between(0, 100),
    ),
    "VALUE_WEIGHT": Key(0.8, "The factor on the value of what lies past the horizon.", between(0, 10)),
    "DRIVE_CHANCE": Key(
        0.95,
        "The search plans moves across unmapped places whose chance of being floor is at least this. The robot itself "
        "drives only onto mapped floor.",
        between(0.01, 1),
    ),
    "MINIMISE": Key(
        "steps",
        "What the search spends as little of as it can. With `steps`, a move is one action. With `distance`, turns are "
        "almost free, and a move is a turn by any angle followed by a step ahead.",
        one_of("steps", "distance"),
    ),
    "SAMPLE_M": Key(
        0.3,
        "The spacing, in metres, of the samples of floor whose coverage the search counts. It counts them up to 31 "
        "times this far away, so a long view needs a wider spacing.",
        between(0.1, 1),
    ),
    "LAYOUT": Key(
        "fading",
        "What the search expects in the unknown. With `fading`, floor is the less likely the deeper it lies. With "
        "`learned`, it is what `MAPPER.ANTICIPATOR layout` predicts. With "
        "`truth`, the search is told the true layout. You can also register your own.",
    ),
    "PRIOR": {
        "FREE_WAY": _prior_weight("for each metre, up to 2, that the robot could drive straight on from its end"),
        "DISTANCE": _prior_weight("for each metre between its start and its end"),
        "RECENT_GAIN": _prior_weight("for each m² that its last two moves cover"),
        "VALUE": _prior_weight("for each m² of the value past the horizon at its end"),
        "TURNING": _prior_weight("if its last move turns"),
        "TURNING_BACK": _prior_weight("if its last two moves turn opposite ways"),
    },
}

LOCAL: Section = {
    "POLICY": Key(
        "learned",
        "The local policy, which drives to the planner's waypoint. `learned` is a recurrent network, and `follower` "
        "turns to face the waypoint and then moves forward. You can also register your own.",
    ),
    "IMAGE": Key("depth", "The camera image that the `learned` local policy sees.", one_of("depth", "rgb")),
    "IMAGE_SIZE": Key(
        32,
        "The side length, in pixels, to which the local policy's image is resized.",
        multiple_of(4, up_to=512),
    ),
    "HIDDEN": Key(64, "The size of the local policy's recurrent state.", between(1, 4096)),
    "TRAINING": Key(
        "imitation",
        "How the local policy is trained: by `imitation` of a planner and follower that know the true layout, or by "
        "`ppo`, with the progress towards the waypoint in metres as its reward.",
        one_of("imitation", "ppo"),
    ),
    "SLACK_PENALTY": Key(
        0.01,
        "The amount subtracted from the local policy's `ppo` reward at every step. A metre of progress earns 1.",
        NOT_NEGATIVE,
    ),
    "COLLISION_PENALTY": Key(
        0.05,
        "The amount subtracted from the local policy's `ppo` reward for each collision. A metre of progress earns 1.",
        NOT_NEGATIVE,
    ),
    **learner_keys(period=1, learning_rate=2e-3, max_gradient_norm=0.5, is_policy=True),
    "PPO": ppo_keys(gamma=0.9, gae_lambda=0.9, epochs=1, minibatches=2, entropy_weight=0.01),
}
