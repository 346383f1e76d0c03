"""The config keys for the flat policy: one network that turns observations into actions."""

from __future__ import annotations

import re

from exploration.config.keys.key import (
    FRACTION_BELOW_ONE,
    NONE_NEGATIVE,
    NOT_NEGATIVE,
    POSITIVE,
    Key,
    Rule,
    Section,
    between,
    one_of,
)
from exploration.config.keys.learning import learner_keys, ppo_keys

_IMAGE_NAMES = Rule("depth or rgb", lambda names: set(names) <= {"depth", "rgb"})
_LAYER_SIZES = Rule(
    "sizes from 1 to 8,192", lambda sizes: len(sizes) <= 32 and all(1 <= size <= 8192 for size in sizes)
)
_BIN_COUNT = Rule("0, or from 2 to 10,000", lambda bins: bins == 0 or 2 <= bins <= 10_000)
_INTERVAL = Rule("two numbers, the lower first", lambda ends: len(ends) == 2 and ends[0] < ends[1])
_AUXILIARY_TASK_NAME = re.compile(r"cpc_([1-9]\d?|weighted)|inverse_dynamics|temporal_distance")
_AUXILIARY_TASKS = Rule(
    "cpc_STEPS (1 to 99), cpc_weighted, inverse_dynamics or temporal_distance",
    lambda names: all(_AUXILIARY_TASK_NAME.fullmatch(name) for name in names),
)

_ACTIONS: Section = {
    "TEMPERATURE": Key(
        False,
        "Whether the network also predicts a temperature, which widens or narrows its action distribution.",
    ),
    "DISTRIBUTION": Key(
        "normal",
        "The probability distribution from which continuous actions are drawn.",
        one_of("normal", "beta"),
    ),
    "INITIAL_STD": Key(1.0, "The standard deviation of the `normal` distribution at the start of training.", POSITIVE),
    "SCALED": Key(
        False,
        "Whether the `normal` distribution's samples are rescaled so that -1 and 1 become the bounds of the action "
        "space. Actions are clipped to the bounds in either case.",
    ),
    "PERTURBATION": Key(
        0.0,
        "During updates, uniform noise of up to this size is added to the `normal` distribution's mean, as in Robust "
        "Policy Optimization (RPO).",
        NOT_NEGATIVE,
    ),
    "BETA_FLOOR": Key(
        1.0,
        "The lower limit on both parameters of the `beta` distribution. From 1 on, the distribution has a single peak.",
        between(0.01, 100),
    ),
    "UNIFORM_SHARE": Key(
        0.0,
        "The weight of a uniform distribution that is mixed into the `beta` distribution, to keep the policy "
        "exploring.",
        FRACTION_BELOW_ONE,
    ),
}

_AUX: Section = {
    "TASKS": Key(
        [],
        "The self-supervised auxiliary tasks that train the recurrent state alongside PPO. `cpc_4`, for example, is "
        "action-conditional contrastive predictive coding over 4 steps.",
        _AUXILIARY_TASKS,
    ),
    "WEIGHTS": Key(
        [0.1],
        "The weights of the auxiliary losses: one number for all tasks, or one for each task.",
        NONE_NEGATIVE,
    ),
    "SUBSAMPLE": Key(
        0.2,
        "The fraction of a rollout's steps from which each auxiliary task makes predictions.",
        between(0.001, 1),
    ),
    "FUSION": Key(
        "single",
        "With `single`, all auxiliary tasks share one recurrent state. Otherwise each has its own, and the policy "
        "receives their `average`, the `first`, or a mixture weighted by a learned `gate` or by `attention`.",
        one_of("single", "average", "first", "gate", "attention"),
    ),
    "ENTROPY_WEIGHT": Key(
        0.01,
        "The weight of an entropy bonus that keeps the `gate` or `attention` from relying on one task's recurrent "
        "state alone.",
        NOT_NEGATIVE,
    ),
}

FLAT: Section = {
    "SENSORS": Key(
        ["depth"],
        "The camera images that the flat policy sees. An empty list makes it blind.",
        _IMAGE_NAMES,
    ),
    "IMAGE_SIZE": Key(
        32,
        "The side length, in pixels, to which the flat policy's images are resized. With 0, they keep their size.",
        between(0, 4096),
    ),
    "ENCODER": Key(
        "small",
        "The network that encodes images: `small` (two convolutions), `fine` or `mlp` (for grids of a few cells), "
        "`simple_cnn` (that of habitat-baselines), `resnet18`, `resnet50`, or `timm:NAME` for any timm model.",
    ),
    "ENCODER_WEIGHTS": Key(
        "",
        "A run folder or checkpoint from which a new run takes the initial weights of its image encoder.",
    ),
    "FROZEN_ENCODER": Key(
        False,
        "Whether training leaves the image encoder unchanged. Rollouts then store its features instead of the images.",
    ),
    "RESET_CRITIC": Key(
        False,
        "Whether the critic starts from random weights when the rest of the policy comes from `TRAIN.INITIAL_WEIGHTS`.",
    ),
    "RECURRENCE": Key(
        "gru",
        "The kind of recurrent layer. With `none`, the policy has no memory.",
        one_of("gru", "lstm", "none"),
    ),
    "HIDDEN": Key(128, "The size of the recurrent state, and of the image embedding.", between(1, 4096)),
    "LAYERS": Key(1, "The number of stacked recurrent layers.", between(1, 8)),
    "MLP": Key(
        [],
        "The sizes of the fully connected layers that encode a Gymnasium environment's vector observations.",
        _LAYER_SIZES,
        item_type=int,
    ),
    "HEAD_LAYERS": Key(
        [],
        "The sizes of the hidden layers in the actor's head and in the critic's head. The two heads do not share them.",
        _LAYER_SIZES,
        item_type=int,
    ),
    "ACTIVATION": Key(
        "relu",
        "The activation function after each layer of `FLAT.MLP` and `FLAT.HEAD_LAYERS`.",
        one_of("relu", "tanh"),
    ),
    "LAYER_NORM": Key(
        False,
        "Whether to add layer normalisation to `FLAT.MLP`, `FLAT.HEAD_LAYERS`, the image embedding, and the layers of "
        "a plain convolutional encoder.",
    ),
    "COORDINATES": Key(
        False,
        "Whether images get two more channels that hold each pixel's coordinates, as in CoordConv.",
    ),
    "STACKED_FRAMES": Key(
        1,
        "The number of most recent observations that the policy sees at once. For a robot, only the images are "
        "stacked.",
        between(1, 64),
    ),
    "ELAPSED_TIME": Key(
        False,
        "Whether the policy is told how many steps of the episode have passed, as a fraction of `TRAIN.EPISODE_STEPS`.",
    ),
    "CRITIC_ONLY": Key(
        [],
        "The entries of a Gymnasium environment's Dict observation that the critic sees and the actor does not.",
    ),
    "NORMALISE_OBSERVATIONS": Key(
        False,
        "Whether a Gymnasium environment's floating-point observations are normalised by their running mean and "
        "standard deviation.",
    ),
    "NORMALISE_RETURNS": Key(
        False,
        "Whether rewards are divided by the running standard deviation of the discounted return.",
    ),
    "NORMALISED_LIMIT": Key(
        10.0,
        "Normalised observations and normalised rewards are clipped to plus or minus this value.",
        POSITIVE,
    ),
    "VALUE_BINS": Key(
        0,
        "If above 0, the critic predicts a histogram with this many bins, and is trained by the HL-Gauss cross-entropy "
        "loss. With 0, it predicts one number.",
        _BIN_COUNT,
    ),
    "VALUE_RANGE": Key(
        [-10.0, 10.0],
        "The lowest and the highest return that the critic's histogram covers, after rewards have been scaled and "
        "normalised.",
        _INTERVAL,
    ),
    "HINT_WEIGHT": Key(
        0.0,
        "The weight of a loss that pulls the policy towards the action distribution which a Gymnasium environment "
        "suggests in its `exploration_hint` info.",
        NOT_NEGATIVE,
    ),
    "REWARD": Key("task", "The reward on which the flat policy is trained. The choices are those of `GLOBAL.REWARD`."),
    "REWARD_SCALE": Key(1.0, "A multiplier for the flat policy's reward.", POSITIVE),
    "ACTIONS": _ACTIONS,
    "AUX": _AUX,
    **learner_keys(period=1, learning_rate=1e-3, max_gradient_norm=0.5, is_policy=True),
    "PPO": ppo_keys(gamma=0.99, gae_lambda=0.95, epochs=2, minibatches=2, entropy_weight=0.01),
}
