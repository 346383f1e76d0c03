"""The config keys for the mapper: its grid, its pose correction, its anticipator, and how they are trained."""

from __future__ import annotations

from exploration.config.keys.key import FRACTION_BELOW_ONE, POSITIVE, STEP_COUNT, Key, Rule, Section, between, one_of
from exploration.config.keys.learning import learner_keys

_FUSION_RULES = one_of("max", "overwrite", "moving_average", "entropy_moving_average")
_HEIGHT_BAND = Rule(
    "two heights up to 2.3, the lower first", lambda band: len(band) == 2 and 0 < band[0] < band[1] <= 2.3
)

MAPPER: Section = {
    "CELL_SIZE_M": Key(0.05, "The side length of a map cell, in metres.", between(0.02, 0.2)),
    "METHOD": Key(
        "window",
        "How readings go into the map. `rays` takes the sensor's whole range, and weighs hits against the rays that "
        "pass through them. `window` projects each frame into the egocentric map and fuses that by `MAPPER.FUSION`, as "
        "the papers do. An anticipator that reads one frame always works with `window`.",
        one_of("window", "rays"),
    ),
    "RANGE_M": Key(
        0.0,
        "How far from the sensor, in metres, `MAPPER.METHOD rays` maps its readings. 0 stands for the sensor's own "
        "range.",
        Rule("0, or 1 or more", lambda range_m: range_m == 0 or range_m >= 1),
    ),
    "EGO_SIZE_M": Key(
        3.25,
        "The side length, in metres, of the egocentric map: the square in front of the robot into which each frame is "
        "projected. With a lidar, that map reaches this far on every side. It is rounded to whole cells.",
        between(1.5, 20),
    ),
    "OBSTACLE_BAND_M": Key(
        [0.2, 1.5],
        "Depth points between these two heights above the floor, in metres, are mapped as obstacles.",
        _HEIGHT_BAND,
    ),
    "THRESHOLD": Key(
        0.6,
        "The probability from which a map cell counts as occupied, and likewise as explored.",
        between(0.05, 0.95),
    ),
    "FUSION": Key(
        "moving_average",
        "How `MAPPER.METHOD window` combines a new observation of a cell with the map. `max` keeps the larger value, "
        "`overwrite` keeps the new one, `moving_average` blends the two, and `entropy_moving_average` blends them "
        "unless the new one is too uncertain.",
        _FUSION_RULES,
    ),
    "ANTICIPATION_FUSION": Key(
        "entropy_moving_average",
        "How the anticipator's predictions are combined with its earlier ones, by the same rules as `MAPPER.FUSION`. "
        "The `completion` anticipator does not use this.",
        _FUSION_RULES,
    ),
    "MOMENTUM": Key(
        0.7,
        "The weight of a cell's old value in the two moving-average fusion rules.",
        FRACTION_BELOW_ONE,
    ),
    "MAX_ENTROPY": Key(
        0.6,
        "The `entropy_moving_average` rule ignores a new value whose occupancy has a higher entropy than this, in "
        "nats. A probability of 0.5 has 0.693 nats.",
        between(0, 0.7),
    ),
    "POSE": Key(
        "scan",
        "How the robot's pose is estimated. `odometry` trusts the odometry, `scan` corrects it by scan matching, "
        "`learned` corrects it with a trained network, and `learned_and_scan` uses both. Exact odometry is never "
        "corrected.",
        one_of("odometry", "learned", "scan", "learned_and_scan"),
    ),
    "ANTICIPATOR": Key(
        "none",
        "What predicts the occupancy of unseen cells. `completion` reads the map so far. So does `layout`, which "
        "predicts for a policy to plan on, and adds nothing to the map. `depth`, `rgb` and `rgbd` "
        "read one frame of those images. `rgb_visible` estimates only the visible cells, from RGB. `dilated` spreads "
        "the observed cells, `oracle` is given the true layout, and `none` predicts nothing. You can also register "
        "your own.",
    ),
    "ANTICIPATE_EVERY": Key(
        1,
        "The number of steps between the anticipator's predictions. An anticipator that maps from RGB in place of "
        "depth runs at every step regardless.",
        STEP_COUNT,
    ),
    "CAUTION": Key(
        0.3,
        "The cost of a wrong prediction, where a right one gains 1. The `completion` anticipator predicts a cell only "
        "if the expected gain is positive, so a higher value gives fewer and more reliable predictions.",
        between(0, 100),
    ),
    "LAYOUT_CELL_M": Key(
        0.2,
        "The side, in metres, of the cells that the `layout` anticipator predicts. With smaller cells it places walls "
        "more exactly, and reaches less far.",
        between(0.05, 1),
    ),
    "ALWAYS_USE_DEPTH": Key(
        False,
        "Whether the observed map comes from the depth image even if the anticipator can estimate it from RGB. This "
        "lets the robot explore well while such an anticipator is still untrained.",
    ),
    "COLLECT_BY_DEPTH": Key(
        False,
        "Whether the robots in training drive on the depth image's map alone, without a single-frame anticipator's "
        "output. An untrained anticipator then cannot stop them from exploring, and frames are gathered faster. "
        "Validation and evaluation are not affected.",
    ),
    "LABELS": Key(
        "full",
        "The part of the true layout that a single-frame anticipator is trained to predict: the `visible` cells, those "
        "cells `grown` by `MAPPER.GROW_M`, or the `full` egocentric map.",
        one_of("visible", "grown", "full"),
    ),
    "GROW_M": Key(
        0.3,
        "How far, in metres, `grown` labels and the `dilated` anticipator reach beyond the visible cells.",
        between(0, 10),
    ),
    "WALL_GROWTH_M": Key(
        0.0,
        "How far, in metres, obstacles grow into the unseen cells behind them, in the labels from which `rgb` and "
        "`rgb_visible` learn the visible map. A wall that is one cell thick is seldom placed surely enough to be "
        "mapped.",
        between(0, 1),
    ),
    "IMAGE_ENCODER": Key(
        "small",
        "The convolutional network with which an anticipator encodes RGB images. `edges` learns fastest on a CPU. "
        "`frozen_resnet18` is like it, but starts from the fixed features of a ResNet. Those two skip most of the "
        "image's upper half.",
        one_of("small", "edges", "resnet18", "frozen_resnet18"),
    ),
    "IMAGE_WEIGHTS": Key(
        "",
        "A file or a Hugging Face repository with pretrained weights, from which the ResNet of a new run's image "
        "encoder starts. If empty, it starts from random weights.",
    ),
    "PATCH": Key(
        4,
        "The anticipator's U-Net treats each square patch of map cells as one pixel. This is the patch's side length, "
        "in cells.",
        between(1, 8),
    ),
    "LEVELS": Key(2, "The number of times that the anticipator's U-Net halves its resolution.", between(1, 6)),
    "WIDTH": Key(24, "The number of channels at the finest level of the anticipator's U-Net.", between(1, 512)),
    "OCCUPIED_WEIGHT": Key(
        1.0,
        "The weight of occupied cells, relative to other cells, in the loss of a single-frame anticipator. Only 1 "
        "gives calibrated probabilities.",
        POSITIVE,
    ),
    "REPLAY_SIZE": Key(
        20_000,
        "The number of samples that the mapper's replay buffer holds. A sample is a frame, or a tile of the map for "
        "`completion` and `layout`.",
        POSITIVE,
    ),
    "REPLAY_EVERY": Key(
        4,
        "The number of steps between the samples that an environment adds to the replay buffer.",
        POSITIVE,
    ),
    "BATCH_SIZE": Key(
        32,
        "The number of samples in each batch that is drawn from the replay buffer.",
        between(1, 65_536),
    ),
    "BATCHES": Key(24, "The number of batches, and so of gradient steps, in each update of the mapper.", POSITIVE),
    **learner_keys(period=4, learning_rate=1e-3, max_gradient_norm=1.0, is_policy=False),
}
