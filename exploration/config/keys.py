"""Every config key, with its default, its meaning and what it may be. docs/configuration.md is made from this table."""

from __future__ import annotations

import re
from typing import Any, Callable, NamedTuple

from exploration.config.arguments import are_keyword_arguments


class Rule(NamedTuple):
    wording: str
    holds: Callable[[Any], bool]


class Key(NamedTuple):
    """The default's type is the key's type. An empty list holds `items`."""

    default: Any
    meaning: str
    rule: Rule | None = None
    items: type = str


def _between(low: float, high: float) -> Rule:
    return Rule(f"from {low:,} to {high:,}", lambda value: low <= value <= high)


def _one_of(*names: str) -> Rule:
    return Rule(" or ".join(names), names.__contains__)


def _multiple_of(step: int, high: int) -> Rule:
    return Rule(f"a multiple of {step} up to {high}", lambda value: 0 < value <= high and value % step == 0)


_POSITIVE = Rule("above 0", lambda value: value > 0)
_NOT_NEGATIVE = Rule("0 or more", lambda value: value >= 0)
_SHARE = _between(0, 1)
_BELOW_ONE = Rule("from 0 to below 1", lambda value: 0 <= value < 1)
_FUSION = _one_of("max", "overwrite", "moving_average", "entropy_moving_average")
_SCHEDULE = _one_of("constant", "linear")
_DECAYS = ("constant", "linear", "step", "cosine", "cosine_restarts")
_SIZES = Rule("sizes from 1 to 8,192", lambda sizes: len(sizes) <= 32 and all(1 <= size <= 8192 for size in sizes))
_NONE_NEGATIVE = Rule("numbers from 0 on", lambda numbers: min(numbers, default=0) >= 0)
_RANGE = Rule("two numbers, the lower first", lambda ends: len(ends) == 2 and ends[0] < ends[1])
_BINS = Rule("0, or from 2 to 10,000", lambda bins: bins == 0 or 2 <= bins <= 10_000)
_ARGUMENTS = Rule('text such as "{port: 2000}"', are_keyword_arguments)
_ARGUMENTS_EACH = Rule('texts such as "{port: 2000}"', lambda texts: are_keyword_arguments(*texts))
_AUXILIARY = Rule(
    "cpc_STEPS (1 to 99), cpc_weighted, inverse_dynamics or temporal_distance",
    lambda names: all(
        re.fullmatch(r"cpc_([1-9]\d?|weighted)|inverse_dynamics|temporal_distance", one) for one in names
    ),
)
_VIEW = Rule("from 10 to 170, or 360", lambda degrees: 10 <= degrees <= 170 or degrees == 360)
_CLASSES = Rule("1 to 64 different names", lambda names: 1 <= len(set(names)) == len(names) <= 64 and all(names))
_USUAL_TARGETS = ["chair", "bed", "plant", "toilet", "tv_monitor", "sofa"]
_MATTERPORT_CLASSES = [
    *("chair", "table", "picture", "cabinet", "cushion", "sofa", "bed", "chest_of_drawers", "plant", "sink", "toilet"),
    *(
        "stool",
        "towel",
        "tv_monitor",
        "shower",
        "bathtub",
        "counter",
        "fireplace",
        "gym_equipment",
        "seating",
        "clothes",
    ),
]
_STEPS = _between(1, 1_000_000)
_BAND = Rule("two heights up to 2.3, the lower first", lambda band: len(band) == 2 and 0 < band[0] < band[1] <= 2.3)
_SENSORS = Rule("depth, rgb or semantic", {"depth", "rgb", "semantic"}.issuperset)
_IMAGES = Rule("depth or rgb", {"depth", "rgb"}.issuperset)
_BEST = _one_of("return", "coverage", "coverage_auc", "explored_m2", "map_accuracy_m2", "success", "spl", "soft_spl")
_HYDRA = Rule("habitat.KEY=VALUE", lambda changes: all(re.fullmatch(r"habitat\.[\w.]+=.*", one) for one in changes))
_BETAS = Rule("two numbers from 0 to below 1", lambda betas: len(betas) == 2 and all(map(_BELOW_ONE.holds, betas)))


def _learner(period: int, rate: float, gradient_limit: float, policy: bool = True) -> dict[str, Any]:
    schedules = _one_of(*_DECAYS, *["kl_adaptive"] * policy)
    adaptive = {"KL": Key(0.01, "The divergence of an update that `kl_adaptive` aims at.", _POSITIVE)}
    muon = {"MUON": Key(0.0, "Above 0, Muon steps the convolutions, at this multiple of the rate.", _NOT_NEGATIVE)}
    return {
        "FROZEN": Key(False, "Keep this part's weights as they are."),
        "PERIOD": Key(period, "Rounds between updates.", _POSITIVE),
        "ADAM": {
            "LR": Key(rate, "Learning rate.", _POSITIVE),
            "SCHEDULE": Key("constant", "How it changes as the step budget is spent.", schedules),
            "STAGES": Key(4, "Equal parts of the budget, under `step` and `cosine_restarts`.", _between(1, 10_000)),
            "STAGE_FACTOR": Key(0.5, "Each of them starts at this share of the one before.", _between(0.001, 1)),
            **(adaptive if policy else muon),
            "WEIGHT_DECAY": Key(0.0, "Above 0, the optimiser is AdamW with this decay.", _NOT_NEGATIVE),
            "BETAS": Key([0.9, 0.999], "Decay of Adam's two averages.", _BETAS),
            "EPS": Key(1e-5, "Adam's epsilon.", _POSITIVE),
            "MAX_GRAD_NORM": Key(gradient_limit, "Gradients are scaled down to this norm.", _POSITIVE),
        },
    }


def _ppo(gamma: float, gae_lambda: float, epochs: int, minibatches: int, entropy: float) -> dict[str, Key]:
    return {
        "GAMMA": Key(gamma, "Discount per environment step.", _SHARE),
        "GAE_LAMBDA": Key(gae_lambda, "GAE's lambda, per decision; 1 gives plain returns.", _SHARE),
        "CLIP": Key(0.2, "How far the probability ratio may leave 1.", _POSITIVE),
        "CLIP_SCHEDULE": Key("constant", "`linear` takes that to 0 as the step budget is spent.", _SCHEDULE),
        "EPOCHS": Key(epochs, "Passes over the store per update.", _POSITIVE),
        "TARGET_KL": Key(0.0, "No pass follows one with a larger divergence; 0 is no limit.", _NOT_NEGATIVE),
        "MINIBATCHES": Key(minibatches, "Minibatches per pass, at most.", _POSITIVE),
        "MINIBATCH_SIZE": Key(
            0,
            "Decisions in each, over all workers, in place of that number; with a memory, whole rollouts.",
            _NOT_NEGATIVE,
        ),
        "NORMALISE_ADVANTAGES": Key(True, "Scale them to mean 0 and deviation 1, over all workers."),
        "CLIP_VALUES": Key(False, "A value gains nothing from moving further than `CLIP`."),
        "ENTROPY_WEIGHT": Key(entropy, "Weight of the entropy bonus.", _NOT_NEGATIVE),
        "VALUE_WEIGHT": Key(0.5, "Weight of the value loss.", _NOT_NEGATIVE),
    }


_TREE: dict[str, Any] = {
    "SEED": Key(0, "Seeds the weights, the episodes and all sampling.", _between(0, 2**32 - 1)),
    "DEVICE": Key("auto", "Where networks run: `auto` (CUDA if there is one), `cpu`, `cuda` or `cuda:N`."),
    "THREADS": Key(0, "Threads of each worker; 0 is its share of the cores, up to 4.", _between(0, 1024)),
    "MODE": Key("hierarchical", "The agent: `hierarchical` (mapper, global and local policy) or `flat` (one network)."),
    "ENV": {
        "BACKEND": Key("embedded", "The simulator: `embedded`, `habitat` or `gymnasium`."),
        "SCENES": Key(
            ["generated:train"], "Scenes, folders, episode files and generated sets.", Rule("at least one", bool)
        ),
        "SCENES_DIR": Key("data/scene_datasets", "Where the scenes that episode files name are."),
        "RESOLUTION_M": Key(0.0, "Metres a pixel in bare images; with 0, they are not scenes.", _between(0, 10)),
        "OUTDOORS": Key(False, "Keep the free space around a map's walls, which is otherwise taken for the outside."),
        "SKIP_UNREACHABLE": Key(False, "Leave out listed episodes that the robot cannot do, and say so."),
        "NUM_ENVS": Key(16, "Environments of each worker.", _between(1, 4096)),
        "NUM_AGENTS": Key(1, "Robots in each of them, which explore as a team.", _between(1, 16)),
        "TASK": Key("explore", "What episodes are for: `explore`, `pointnav` or `objectnav`."),
        "FURNISH": Key(False, "Give the rooms of a bare floor plan types, and furniture to match."),
        "FURNITURE_SEED": Key(0, "Chooses that furniture, together with the scene's name.", _between(0, 2**32 - 1)),
        "RANGE_SENSOR": Key("camera", "What measures depth.", _one_of("camera", "lidar")),
        "NOISE": Key("none", "The noise of wheels, odometry and depth.", _one_of("none", "locobot", "rough")),
        "SENSORS": Key(["depth"], "Images to render beside those that the agent needs.", _SENSORS),
    },
    "POINTNAV": {
        "SUCCESS_M": Key(0.2, "A stop nearer than this to the goal succeeds.", _between(0.05, 10)),
        "SUCCESS_REWARD": Key(2.5, "The reward for that, beside the metres of progress."),
        "SLACK_REWARD": Key(-0.01, "The reward for every step."),
    },
    "OBJECTNAV": {
        "TARGETS": Key(_USUAL_TARGETS, "The classes that episodes ask for, unless a file lists them.", _CLASSES),
        "SUCCESS_M": Key(1.0, "A stop this near to an instance that is in sight succeeds.", _between(0.5, 10)),
        "VIEW_POINT_M": Key(
            0.1, "In a listed episode, a stop nearer than this to a view point does.", _between(0.05, 10)
        ),
        "LEAST_START_M": Key(
            4.0, "The way from a start to the nearest such place is at least this long.", _between(0, 100)
        ),
        "SUCCESS_REWARD": Key(2.5, "The reward for success, beside the metres of progress."),
        "SLACK_REWARD": Key(-0.01, "The reward for every step."),
        "AREA_REWARD": Key(0.0, "The reward for each newly seen m².", _NOT_NEGATIVE),
        "PATH_PENALTY": Key(0.0, "The cost of each metre travelled.", _NOT_NEGATIVE),
    },
    "SEMANTIC": {
        "CLASSES": Key(_MATTERPORT_CLASSES, "Labels and the map's channels count these, from 1 on.", _CLASSES),
        "SEGMENTER": Key("simulator", "What labels pixels: `simulator`, or a registered callable."),
        "SIGHTINGS": Key(2, "Frames that must show a class in a cell before it is on the map.", _between(1, 100)),
    },
    "TEAM": {
        "START": Key("apart", "Where its robots start.", _one_of("apart", "together")),
        "SHARED_MAP": Key(True, "They register into one map; if false, each keeps its own."),
        "ASSIGN": Key(True, "A viewpoint is worth less near a teammate's goal."),
        "ENCODER": Key(
            "auto", "Whether networks read teammates' poses; `auto` is in teams.", _one_of("auto", "always", "never")
        ),
        "JOINT": Key(False, "In flat mode, one network sees all that the team sees, and picks all its actions."),
        "OWN_SHARE": Key(0.5, "Of the reward, for a robot's own new area; the rest is for the team's mean.", _SHARE),
        "OVERLAP_PENALTY": Key(0.1, "The cost of each m² that a teammate has seen before.", _NOT_NEGATIVE),
    },
    "MESH": {
        "UP": Key("auto", "A mesh's vertical axis.", _one_of("auto", "x", "y", "z", "-x", "-y", "-z")),
        "UNIT_M": Key(0.0, "Metres in its unit; 0 guesses.", _between(0, 1000)),
        "FLOOR": Key(0, "Its floor, from 1 at the bottom; 0 is the lowest large one.", _NOT_NEGATIVE),
        "STEP_M": Key(0.2, "What lies within this of the floor's level is floor.", _between(0.01, 0.5)),
    },
    "HABITAT": {
        "GPUS": Key([], "GPUs that simulators take in turn, -1 for none; by default, the worker's.", None, int),
        "OVERRIDES": Key([], "Changes to its Hydra config, each `habitat.KEY=VALUE`.", _HYDRA),
    },
    "GYM": {
        "ID": Key("CartPole-v1", "The registered Gymnasium environment."),
        "ARGUMENTS": Key("", "Keyword arguments for it, as YAML text.", _ARGUMENTS),
        "ARGUMENTS_EACH": Key([], "More of them, one text for each environment of each worker.", _ARGUMENTS_EACH),
        "PROCESSES": Key(False, "Give each environment a process of its own."),
        "VIDEO_EVERY": Key(0, "Film the episodes whose number is a multiple of this; 0 is none.", _NOT_NEGATIVE),
    },
    "NOISE": {
        "CONTROLLER": Key("ILQR", "Whose noise the wheels have.", _one_of("ILQR", "Proportional", "Movebase")),
        "ACTUATION": Key(1.0, "Multiplies the wheels' noise under `locobot` and `rough`.", _between(0, 10)),
        "ODOMETRY": Key(1.0, "Multiplies the odometry's noise under both.", _between(0, 10)),
        "DEPTH": Key(1.0, "Multiplies the depth's noise under `rough`.", _between(0, 10)),
        "ALWAYS_DEPTH": Key(False, "Add that noise whatever `ENV.NOISE` is."),
        "RGB": Key(0.0, "Standard deviation of Gaussian noise on RGB, as a share of its range.", _SHARE),
        "LABELS": Key(0.0, "The chance that the simulator gives a class another label, or none, in a frame.", _SHARE),
    },
    "ROBOT": {
        "RADIUS_M": Key(0.1, "Radius of the robot's disc.", _between(0.03, 1)),
        "HEIGHT_M": Key(1.5, "In a mesh, the robot passes under what is higher.", _between(0.55, 2.3)),
        "FORWARD_M": Key(0.25, "Length of a forward step.", _between(0.05, 1)),
        "TURN_DEG": Key(10.0, "Angle of a turn.", _between(1, 90)),
        "SLIDING": Key(True, "The robot slides along what it hits; if false, it stops there."),
    },
    "CAMERA": {
        "WIDTH": Key(128, "Image width in pixels.", _between(8, 4096)),
        "HEIGHT": Key(128, "Image height in pixels.", _between(8, 4096)),
        "HFOV_DEG": Key(90.0, "Horizontal field of view.", _between(20, 160)),
        "MOUNT_HEIGHT_M": Key(1.25, "Height above the floor.", _between(0.05, 2.3)),
        "MIN_DEPTH_M": Key(0.0, "Nothing is measured up to this depth.", _between(0, 1.5)),
        "MAX_DEPTH_M": Key(10.0, "Nothing is measured from this depth on.", _between(2, 100)),
    },
    "LIDAR": {
        "BEAMS": Key(360, "Beams in a scan.", _between(8, 8192)),
        "FOV_DEG": Key(360.0, "The angle that they span.", _between(20, 360)),
        "HEIGHT_M": Key(0.2, "Their height above the floor.", _between(0.05, 2.3)),
        "RANGE_M": Key(10.0, "Their reach.", _between(2, 100)),
    },
    "METRICS": {
        "FOV_DEG": Key(90.0, "Field of view within which a cell counts as seen.", _VIEW),
        "AHEAD_M": Key(3.25, "How far ahead a cell counts as seen.", _between(0.1, 100)),
        "SIDE_M": Key(1.625, "How far to each side a cell counts as seen.", _between(0.1, 100)),
        "EYE_HEIGHT_M": Key(1.25, "What is this tall hides the cells behind it.", _between(0.05, 2.5)),
    },
    "MAPPER": {
        "CELL_SIZE_M": Key(0.05, "Side of a map cell.", _between(0.02, 0.2)),
        "EGO_SIZE_M": Key(3.25, "Side of the egocentric map, rounded to whole cells.", _between(1.5, 20)),
        "OBSTACLE_BAND_M": Key([0.2, 1.5], "What stands between these heights is an obstacle.", _BAND),
        "THRESHOLD": Key(0.6, "A cell is occupied, or explored, from this probability on.", _between(0.05, 0.95)),
        "FUSION": Key("moving_average", "How observations are fused into the grid.", _FUSION),
        "ANTICIPATION_FUSION": Key("entropy_moving_average", "How guesses from one frame are fused.", _FUSION),
        "MOMENTUM": Key(0.7, "Share of a cell that a moving average keeps.", _BELOW_ONE),
        "MAX_ENTROPY": Key(0.6, "`entropy_moving_average` skips samples above this many nats.", _between(0, 0.7)),
        "POSE": Key("scan", "What corrects odometry.", _one_of("odometry", "learned", "scan", "learned_and_scan")),
        "ANTICIPATOR": Key(
            "none", "`none`, `completion`, `depth`, `rgbd`, `rgb`, `rgb_visible`, `oracle` or `dilated`."
        ),
        "ANTICIPATE_EVERY": Key(1, "Steps between its guesses, unless it also stands in for depth.", _STEPS),
        "CAUTION": Key(0.3, "For `completion`, what a wrong guess costs, if a right one gains 1.", _between(0, 100)),
        "ALWAYS_USE_DEPTH": Key(False, "Map what depth shows, even where the anticipator estimates that from RGB."),
        "LABELS": Key("full", "How much truth one frame teaches.", _one_of("visible", "grown", "full")),
        "GROW_M": Key(0.3, "How far `grown` labels and the `dilated` map reach from the visible.", _between(0, 10)),
        "IMAGE_ENCODER": Key("small", "The CNN that reads RGB.", _one_of("small", "resnet18")),
        "IMAGE_WEIGHTS": Key("", "A file or Hugging Face repository that a new run's `resnet18` starts from."),
        "PATCH": Key(4, "Side of the patches that the anticipator works on, in cells.", _between(1, 8)),
        "LEVELS": Key(2, "Times that its U-Net halves their number.", _between(1, 6)),
        "WIDTH": Key(24, "Channels of the anticipator's finest level.", _between(1, 512)),
        "OCCUPIED_WEIGHT": Key(1.0, "Weight of occupied cells in one frame's loss; 1 is calibrated.", _POSITIVE),
        "REPLAY_SIZE": Key(20_000, "Frames that the replay holds.", _POSITIVE),
        "REPLAY_EVERY": Key(4, "Steps between the frames that are kept.", _POSITIVE),
        "BATCH_SIZE": Key(32, "Frames per batch.", _between(1, 65_536)),
        "BATCHES": Key(24, "Batches per update.", _POSITIVE),
        **_learner(period=4, rate=1e-3, gradient_limit=1.0, policy=False),
    },
    "PLANNER": {
        "CLEARANCE_M": Key(0.11, "Room that paths keep between robot and walls, where they can.", _between(0, 1)),
        "WAYPOINT_M": Key(1.25, "Greatest distance to a waypoint.", _between(0.3, 10)),
        "RECOVERY": Key(True, "Take over from the policies when the robot is stuck."),
    },
    "GLOBAL": {
        "POLICY": Key(
            "learned",
            "What picks goals: `learned`, `ranked`, `semantic`, `frontier`, `nearest_frontier`, `oracle` or `random`.",
        ),
        "GOAL_STEPS": Key(25, "Steps that a `learned`, `semantic` or `random` goal stands for, at most.", _STEPS),
        "MIN_GOAL_STEPS": Key(5, "Steps that it stands for even if it is reached sooner.", _STEPS),
        "CROP_M": Key(12.8, "Side of the view around the robot; random goals lie in the same square.", _POSITIVE),
        "VIEW_CELLS": Key(32, "Side of each view, in cells.", _multiple_of(4, 256)),
        "WIDTH": Key(16, "Channels of the finest level of `learned`'s network.", _between(2, 512)),
        "VIEWPOINTS": Key(12, "Viewpoints that `ranked` and `semantic` weigh.", _between(2, 35)),
        "HIDDEN": Key(64, "Size of their networks' layers.", _between(1, 4096)),
        "TURN_WEIGHT": Key(1.8, "In a viewpoint's worth, the steps that a turn counts for.", _between(0, 100)),
        "OVERHEAD_STEPS": Key(
            12.0, "And those added to every trip, so that a scrap does not beat a room.", _between(0.1, 1000)
        ),
        "REWARD": Key("area_seen", "`area_seen` is the task's own reward.", _one_of("area_seen", "map_accuracy")),
        "REWARD_SCALE": Key(0.05, "Multiplies it.", _POSITIVE),
        **_learner(period=20, rate=1e-3, gradient_limit=0.5),
        "PPO": _ppo(gamma=0.98, gae_lambda=0.7, epochs=4, minibatches=4, entropy=0.005),
    },
    "LOCAL": {
        "POLICY": Key("learned", "What drives to waypoints: `learned` or `follower`."),
        "IMAGE": Key("depth", "The camera image that the network sees.", _one_of("depth", "rgb")),
        "IMAGE_SIZE": Key(32, "Side that the camera image is reduced to.", _multiple_of(4, 512)),
        "HIDDEN": Key(64, "Size of the recurrent state.", _between(1, 4096)),
        "TRAINING": Key("imitation", "How the network learns.", _one_of("imitation", "ppo")),
        "SLACK_PENALTY": Key(0.01, "Under `ppo`, the cost of a step, in metres of progress.", _NOT_NEGATIVE),
        "COLLISION_PENALTY": Key(0.05, "Under `ppo`, the cost of a collision, likewise.", _NOT_NEGATIVE),
        **_learner(period=1, rate=2e-3, gradient_limit=0.5),
        "PPO": _ppo(gamma=0.9, gae_lambda=0.9, epochs=1, minibatches=2, entropy=0.01),
    },
    "FLAT": {
        "SENSORS": Key(["depth"], "The images that the flat policy sees; none makes it blind.", _IMAGES),
        "IMAGE_SIZE": Key(32, "Side that they are reduced to; 0 keeps the camera's size.", _between(0, 4096)),
        "ENCODER": Key("small", "`small`, `fine`, `mlp`, `simple_cnn`, `resnet18`, `resnet50` or `timm:NAME`."),
        "ENCODER_WEIGHTS": Key("", "A run folder or checkpoint whose encoder a new run starts from."),
        "FROZEN_ENCODER": Key(False, "Keep the encoder as it is, and store its features in place of images."),
        "RESET_CRITIC": Key(False, "Do not take the critic from `TRAIN.INITIAL_WEIGHTS`."),
        "RECURRENCE": Key("gru", "The recurrent cell.", _one_of("gru", "lstm", "none")),
        "HIDDEN": Key(128, "Size of its state, and of the image's embedding.", _between(1, 4096)),
        "LAYERS": Key(1, "Recurrent layers.", _between(1, 8)),
        "MLP": Key([], "Sizes of the layers that read a Gymnasium environment's vectors.", _SIZES, int),
        "HEAD_LAYERS": Key(
            [], "Sizes of the layers that the actor and the critic each have to themselves.", _SIZES, int
        ),
        "ACTIVATION": Key("relu", "What follows both kinds of layer.", _one_of("relu", "tanh")),
        "LAYER_NORM": Key(False, "Normalise after those layers, the image's embedding, and a plain CNN's layers."),
        "COORDINATES": Key(False, "Add two channels to images, with each pixel's place."),
        "STACKED_FRAMES": Key(1, "Frames that it sees at a time; of a robot, only the images.", _between(1, 64)),
        "ELAPSED_TIME": Key(False, "It is told its steps, as a share of `TRAIN.EPISODE_STEPS`."),
        "CRITIC_ONLY": Key([], "Parts of a Gymnasium observation that the actor does not see."),
        "NORMALISE_OBSERVATIONS": Key(False, "Scale a Gymnasium observation's floats by their running moments."),
        "NORMALISE_RETURNS": Key(False, "Divide rewards by the running deviation of the discounted return."),
        "NORMALISED_LIMIT": Key(10.0, "Both are then clipped to plus or minus this.", _POSITIVE),
        "VALUE_BINS": Key(0, "Bins of an HL-Gauss value; 0 is a plain number.", _BINS),
        "VALUE_RANGE": Key([-10.0, 10.0], "The returns that they span, after all scaling.", _RANGE),
        "HINT_WEIGHT": Key(0.0, "Weight of a Gymnasium environment's exploration hints.", _NOT_NEGATIVE),
        "REWARD_SCALE": Key(1.0, "Multiplies the task's reward.", _POSITIVE),
        "ACTIONS": {
            "TEMPERATURE": Key(False, "The network also predicts how widely its actions spread."),
            "DISTRIBUTION": Key("normal", "That of continuous actions.", _one_of("normal", "beta")),
            "INITIAL_STD": Key(1.0, "The deviation that `normal` starts with.", _POSITIVE),
            "SCALED": Key(False, "Its -1 and 1 stand for the bounds. Either way, actions are clipped to them."),
            "PERTURBATION": Key(0.0, "RPO: in updates, its mean is moved by up to this.", _NOT_NEGATIVE),
            "BETA_FLOOR": Key(1.0, "Both parameters of `beta` stay above this.", _between(0.01, 100)),
            "UNIFORM_SHARE": Key(0.0, "The share of a uniform distribution that is mixed into it.", _BELOW_ONE),
        },
        "AUX": {
            "TASKS": Key([], "Auxiliary tasks.", _AUXILIARY),
            "WEIGHTS": Key([0.1], "Of their losses: one for all, or one each.", _NONE_NEGATIVE),
            "SUBSAMPLE": Key(0.2, "The share of the steps that each predicts from.", _between(0.001, 1)),
            "FUSION": Key(
                "single",
                "One belief for all tasks, or how one for each is fused.",
                _one_of("single", "average", "first", "gate", "attention"),
            ),
            "ENTROPY_WEIGHT": Key(0.01, "Of the bonus for an even `gate` or `attention`.", _NOT_NEGATIVE),
        },
        **_learner(period=1, rate=1e-3, gradient_limit=0.5),
        "PPO": _ppo(gamma=0.99, gae_lambda=0.95, epochs=2, minibatches=2, entropy=0.01),
    },
    "TRAIN": {
        "TOTAL_STEPS": Key(1_000_000, "Environment steps of all workers, rounded up to a whole round.", _NOT_NEGATIVE),
        "EPISODE_STEPS": Key(
            0, "Step budget of a training episode; 0 is 500, or a Gymnasium environment's own.", _between(0, 1_000_000)
        ),
        "EPISODES_PER_SCENE": Key(1, "Episodes in a row that an environment spends in one scene.", _STEPS),
        "DOUBLE_BUFFER": Key(False, "Half of the environments step while the other half is in the network."),
        "ROUND_STEPS": Key(25, "Steps of each environment in a round.", _STEPS),
        "BATCH_SIZE": Key(0, "Steps in a round over all workers and environments, in place of that.", _NOT_NEGATIVE),
        "CURRICULUM": Key("none", "What changes the environments as the run goes on: `none` or `building_size`."),
        "WANDB_PROJECT": Key("", "A Weights & Biases project that gets a copy of the log."),
        "LOG_PERIOD": Key(20, "Rounds that a logged window spans.", _POSITIVE),
        "CHECKPOINT_PERIOD": Key(100, "Rounds between checkpoints.", _POSITIVE),
        "CHECKPOINT_STEPS": Key([], "Steps at which a checkpoint is kept for good.", _NONE_NEGATIVE, int),
        "KEEP_CHECKPOINTS": Key(3, "Older checkpoints to keep, beside the latest and the best.", _NOT_NEGATIVE),
        "BEST_METRIC": Key("return", "The best checkpoint has the highest of this.", _BEST),
        "INITIAL_WEIGHTS": Key([], "Run folders or checkpoints whose weights a new run starts from; later ones win."),
    },
    "VALIDATION": {
        "PERIOD": Key(
            0, "Rounds between validations, which then choose the best checkpoint; 0 is none.", _NOT_NEGATIVE
        ),
        "SCENES": Key(["generated:val"], "Where they take place.", Rule("at least one", bool)),
        "EPISODES": Key(1, "Episodes in each of those scenes, of `EVAL.EPISODE_STEPS`.", _between(1, 100_000)),
    },
    "WORKERS": {
        "GPUS": Key([], "The GPU of each worker on a host; by default, each takes the next.", _NONE_NEGATIVE, int),
        "PREEMPT_SHARE": Key(0.6, "Stragglers end their round once this share has; 1 is never.", _between(0.01, 1)),
        "CHECK_PERIOD": Key(100, "Rounds between checks that all workers have the same weights.", _POSITIVE),
        "TIMEOUT_S": Key(1800, "Seconds that a worker waits for the others.", _between(1, 1_000_000)),
    },
    "COMPUTE": {
        "DETERMINISTIC": Key(False, "Use deterministic CUDA operations, and never preempt."),
        "TF32": Key(False, "Let a GPU multiply and convolve in TensorFloat-32."),
        "MIXED_PRECISION": Key(False, "Run updates in bfloat16 where that is safe."),
        "COMPILE": Key(False, "Put the convolutional layers through `torch.compile`."),
        "ACT_ON_CPU": Key(False, "Act on the CPU, and use `DEVICE` for updates alone."),
        "PROFILE_ROUNDS": Key(0, "Rounds to capture in a trace, from the second on.", _between(0, 1000)),
    },
    "EVAL": {
        "EPISODES": Key(0, "Episodes per scene; 0 is 4, or all that an episode file lists.", _between(0, 100_000)),
        "MAX_EPISODES": Key(0, "Episodes in all, spread over the scenes; 0 is no limit.", _NOT_NEGATIVE),
        "EPISODE_STEPS": Key(0, "Step budget of an episode; 0 is the task's own.", _between(0, 1_000_000)),
        "SAMPLE_ACTIONS": Key(True, "Networks sample their actions; if false, they take the likeliest."),
        "VIEWS": Key(
            250, "Camera views that an episode keeps for `explore viz`; 0 records nothing.", _between(0, 10_000)
        ),
    },
}


def _flattened(tree: dict[str, Any], prefix: str = "") -> dict[str, Key]:
    keys: dict[str, Key] = {}
    for name, entry in tree.items():
        keys.update(_flattened(entry, f"{prefix}{name}.") if isinstance(entry, dict) else {prefix + name: entry})
    return keys


KEYS = _flattened(_TREE)
