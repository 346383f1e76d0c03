"""What each of their keys means here, and the defaults that their files rely on. A name may hold wildcards."""

from __future__ import annotations

from typing import Any, Callable, NamedTuple, Union

TASK, SIMULATOR = "TASK_CONFIG.TASK.", "TASK_CONFIG.SIMULATOR."
ANS, MAPPER = "RL.ANS.", "RL.ANS.MAPPER."


class To(NamedTuple):
    """Sets our `keys`. "POLICY" in one stands for FLAT or GLOBAL, whichever their PPO section trains."""

    keys: str
    convert: Callable[[Any], Any] | dict[str, Any] | None = None


class Only(NamedTuple):
    """We have these values of it, or these items of a list, and lack all others."""

    values: tuple[str, ...]
    #: These it does without.
    left_out: tuple[str, ...] = ()


class Combined(NamedTuple):
    """Goes, with other keys, into these of ours."""

    keys: str


class Elsewhere(NamedTuple):
    """Is read outside the translation."""

    use: str


class Unused(NamedTuple):
    reason: str


Rule = Union[To, Only, Combined, Elsewhere, Unused]


def _only(*values: str) -> Only:
    return Only(values)


def _schedule(key: str) -> To:
    return To(key, {"true": "linear", "false": "constant"})


_OUTPUT = Unused("a run's folder holds all its output")
_DEVICES = Unused("DEVICE and --workers choose the GPUs")
_ALWAYS = Unused("every metric is always measured, from a layout made on the fly")
_OUR_WAY = Unused("our networks and planner are built otherwise")
_ORDER = Unused("training shuffles its scenes, and evaluation runs all episodes")
_OFF = Unused("what it sets is not in use")
_CAMERA, _NOISE, _BUDGET = Combined("CAMERA"), Combined("ENV.NOISE, NOISE"), Combined("TRAIN.TOTAL_STEPS")

TABLE: dict[str, Rule] = {
    # The experiment
    "TRAINER_NAME": To(
        "MODE",
        {
            **dict.fromkeys(["ppo", "ddppo", "belief-ddppo"], "flat"),
            "occant_exp": "hierarchical",
            "occant_nav": "hierarchical",
        },
    ),
    "ENV_NAME": _only("NavRLEnv", "ExpRLEnv"),
    "NUM_ENVIRONMENTS": To("ENV.NUM_ENVS"),
    "NUM_PROCESSES": To("ENV.NUM_ENVS"),
    "SENSORS": Combined("FLAT.SENSORS, CAMERA"),
    "FORCE_BLIND_POLICY": Combined("FLAT.SENSORS"),
    **dict.fromkeys(["TOTAL_NUM_STEPS", "NUM_UPDATES", "NUM_EPISODES"], _BUDGET),
    **dict.fromkeys(["T_EXP", "T_MAX", "TASK_CONFIG.ENVIRONMENT.MAX_EPISODE_STEPS"], Combined("EPISODE_STEPS")),
    **dict.fromkeys(["NUM_CHECKPOINTS", "CHECKPOINT_INTERVAL"], Combined("TRAIN.CHECKPOINT_PERIOD")),
    "LOG_INTERVAL": To("TRAIN.LOG_PERIOD"),
    "TEST_EPISODE_COUNT": To("EVAL.MAX_EPISODES", lambda count: max(float(count), 0)),
    **dict.fromkeys(["TASK_CONFIG.SEED", "PYT_RANDOM_SEED"], To("SEED")),
    "SIMULATOR_GPU_IDS": To("HABITAT.GPUS"),
    "FORCE_TORCH_SINGLE_THREADED": To("THREADS", {"true": 1, "false": 0}),
    "CHECKPOINT_FOLDER": Elsewhere("the run folder of tools/run.py"),
    "EVAL_CKPT_PATH_DIR": Elsewhere("the run that is evaluated"),
    **dict.fromkeys(["BASE_TASK_CONFIG_PATH", "CMD_TRAILING_OPTS"], Elsewhere("where more keys come from")),
    "EVAL.USE_CKPT_CONFIG": Unused("the task comes from this file, and the networks from the checkpoint"),
    **dict.fromkeys(
        ["TENSORBOARD_DIR", "LOG_FILE", "VIDEO_*", "VERBOSE", "WRITER_TYPE", "WB.*", "PROFILING.*"], _OUTPUT
    ),
    **dict.fromkeys(["SAVE_STATISTICS_FLAG", "EVAL_PREV_CKPT_ID", "RL.preemption.*", "RL.PPO.*_window_size"], _OUTPUT),
    **dict.fromkeys(["TORCH_GPU_ID", "SIMULATOR_GPU_ID", "RL.ANS.*.gpu_ids", "RL.ANS.*.use_data_parallel"], _DEVICES),
    **dict.fromkeys(
        ["RL.DDPPO.distrib_backend", "RL.DDPPO.force_distributed", "*.GPU_DEVICE_ID", "*.GPU_GPU"], _DEVICES
    ),
    **dict.fromkeys(["ORBSLAM2.*", "RL.GYM_*", "RL.PPO.POLICY.midlevel_medium"], _OFF),
    # The task
    TASK + "TYPE": To("ENV.TASK", {"nav-v0": "pointnav", "exp-v0": "explore", "objectnav-v1": "objectnav"}),
    TASK + "SENSORS": _only(
        *("POINTGOAL_WITH_GPS_COMPASS_SENSOR", "POINTGOAL_SENSOR", "GPS_SENSOR", "COMPASS_SENSOR", "COLLISION_SENSOR"),
        *("NOISY_POSE_SENSOR", "NOISE_FREE_POSE_SENSOR", "GT_POSE_SENSOR", "GT_EGO_MAP", "GT_EGO_MAP_ANTICIPATED"),
        "OBJECTGOAL_SENSOR",
    ),
    TASK + "POSSIBLE_ACTIONS": Only(("STOP", "MOVE_FORWARD", "TURN_LEFT", "TURN_RIGHT"), ("LOOK_UP", "LOOK_DOWN")),
    TASK + "GOAL_SENSOR_UUID": _only("pointgoal", "pointgoal_with_gps_compass", "objectgoal"),
    TASK + "POINTGOAL*.GOAL_FORMAT": _only("POLAR"),
    TASK + "*_SENSOR.DIMENSIONALITY": _only("2"),
    TASK + "DISTANCE_TO_GOAL.DISTANCE_TO": _only("POINT", "VIEW_POINTS"),
    TASK + "SUCCESS.SUCCESS_DISTANCE": To("POINTNAV.SUCCESS_M OBJECTNAV.VIEW_POINT_M"),
    **dict.fromkeys([TASK + "SUCCESS_DISTANCE", TASK + "SPL.*"], Unused("Habitat reads TASK.SUCCESS.SUCCESS_DISTANCE")),
    **dict.fromkeys(
        ["RL.SUCCESS_REWARD", TASK + "SUCCESS_REWARD"], To("POINTNAV.SUCCESS_REWARD OBJECTNAV.SUCCESS_REWARD")
    ),
    **dict.fromkeys(["RL.SLACK_REWARD", TASK + "SLACK_REWARD"], To("POINTNAV.SLACK_REWARD OBJECTNAV.SLACK_REWARD")),
    **dict.fromkeys(["RL.REWARD_MEASURE", TASK + "REWARD_MEASURE"], _only("distance_to_goal")),
    **dict.fromkeys(["RL.SUCCESS_MEASURE", TASK + "SUCCESS_MEASURE"], _only("spl", "success")),
    TASK + "GT_EGO_MAP*.HEIGHT_THRESH": To("MAPPER.OBSTACLE_BAND_M"),
    TASK + "GT_EGO_MAP_ANTICIPATED.GT_TYPE": Combined("MAPPER.LABELS"),
    **dict.fromkeys(
        [TASK + name for name in ("MEASUREMENTS", "GT_GLOBAL_MAP.*", "GT_EGO_MAP*", "TOP_DOWN_MAP*")], _ALWAYS
    ),
    TASK + "NOISY_POSE_SENSOR.NOISE_SCALING": Unused("OccupancyAnticipation does not read it either"),
    "TASK_CONFIG.DATASET.TYPE": _only("PointNav-v1", "Exploration-v1", "ObjectNav-v1"),
    **dict.fromkeys(
        ["TASK_CONFIG.DATASET.DATA_PATH", "TASK_CONFIG.DATASET.SPLIT", "EVAL.SPLIT"], Combined("ENV.SCENES")
    ),
    "TASK_CONFIG.DATASET.SCENES_DIR": To("ENV.SCENES_DIR"),
    "TASK_CONFIG.DATASET.CONTENT_SCENES": _only("*"),
    "TASK_CONFIG.ENVIRONMENT.ITERATOR_OPTIONS.MAX_SCENE_REPEAT_*": Combined("TRAIN.EPISODES_PER_SCENE"),
    **dict.fromkeys([f"*.ITERATOR_OPTIONS.{name}" for name in ("SHUFFLE", "GROUP_BY_SCENE", "CYCLE")], _ORDER),
    # The robot
    SIMULATOR + "TYPE": _only("Sim-v0"),
    SIMULATOR + "FORWARD_STEP_SIZE": To("ROBOT.FORWARD_M"),
    SIMULATOR + "TURN_ANGLE": To("ROBOT.TURN_DEG"),
    SIMULATOR + "TILT_ANGLE": _OFF,
    SIMULATOR + "AGENT_0.RADIUS": To("ROBOT.RADIUS_M"),
    SIMULATOR + "AGENT_0.HEIGHT": To("ROBOT.HEIGHT_M"),
    SIMULATOR + "AGENT_0.SENSORS": Unused("their trainers replace it with SENSORS"),
    SIMULATOR + "HABITAT_SIM_V0.ALLOW_SLIDING": To("ROBOT.SLIDING"),
    SIMULATOR + "SEMANTIC_SENSOR.*": _OFF,
    **dict.fromkeys([f"{SIMULATOR}*_SENSOR.{name}" for name in ("WIDTH", "HEIGHT", "HFOV", "POSITION")], _CAMERA),
    SIMULATOR + "*_SENSOR.ORIENTATION": _only("0", "0.0"),
    SIMULATOR + "DEPTH_SENSOR.MIN_DEPTH": To("CAMERA.MIN_DEPTH_M"),
    SIMULATOR + "DEPTH_SENSOR.MAX_DEPTH": To("CAMERA.MAX_DEPTH_M"),
    SIMULATOR + "DEPTH_SENSOR.NORMALIZE_DEPTH": _OUR_WAY,
    SIMULATOR + "DEPTH_SENSOR.NOISE_MODEL": To("NOISE.ALWAYS_DEPTH", {"redwooddepthnoisemodel": True, "none": False}),
    SIMULATOR + "DEPTH_SENSOR.NOISE_MODEL_KWARGS.noise_multiplier": To("NOISE.DEPTH"),
    SIMULATOR + "RGB_SENSOR.NOISE_MODEL": _only("GaussianNoiseModel", "None"),
    SIMULATOR + "RGB_SENSOR.NOISE_MODEL_KWARGS.intensity_constant": _NOISE,
    SIMULATOR + "ACTION_SPACE_CONFIG": _only("v0", "v1", "pyrobotnoisy"),
    SIMULATOR + "NOISE_MODEL.ROBOT": _only("LoCoBot"),
    SIMULATOR + "NOISE_MODEL.CONTROLLER": To("NOISE.CONTROLLER"),
    SIMULATOR + "NOISE_MODEL.NOISE_MULTIPLIER": _NOISE,
    # PPO
    "RL.PPO.lr": To("POLICY.ADAM.LR"),
    "RL.PPO.eps": To("POLICY.ADAM.EPS"),
    "RL.PPO.max_grad_norm": To("POLICY.ADAM.MAX_GRAD_NORM"),
    "RL.PPO.use_linear_lr_decay": _schedule("POLICY.ADAM.SCHEDULE"),
    "RL.PPO.clip_param": To("POLICY.PPO.CLIP"),
    "RL.PPO.use_linear_clip_decay": _schedule("POLICY.PPO.CLIP_SCHEDULE"),
    "RL.PPO.ppo_epoch": To("POLICY.PPO.EPOCHS"),
    "RL.PPO.num_mini_batch": To("POLICY.PPO.MINIBATCHES"),
    "RL.PPO.value_loss_coef": To("POLICY.PPO.VALUE_WEIGHT"),
    "RL.PPO.entropy_coef": To("POLICY.PPO.ENTROPY_WEIGHT"),
    "RL.PPO.use_normalized_advantage": To("POLICY.PPO.NORMALISE_ADVANTAGES"),
    **dict.fromkeys(["RL.PPO.gamma", "RL.PPO.tau", "RL.PPO.use_gae"], Combined("PPO.GAMMA, PPO.GAE_LAMBDA")),
    # The flat policy
    "RL.PPO.num_steps": To("TRAIN.ROUND_STEPS"),
    "RL.PPO.hidden_size": To("FLAT.HIDDEN"),
    "RL.PPO.use_double_buffered_sampler": To("TRAIN.DOUBLE_BUFFER"),
    **dict.fromkeys(["RL.PPO.policy", "RL.PPO.aux_loss_coef"], Combined("FLAT.AUX")),
    "RL.AUX_TASKS.FPCTask_*": Unused("habitat-pointnav-aux does not read it either"),
    "RL.AUX_TASKS.*": Combined("FLAT.AUX"),
    "RL.COVERAGE_REWARD": Unused("habitat-pointnav-aux does not read it either"),
    "RL.POLICY.name": _only("PointNavResNetPolicy", "PointNavBaselinePolicy"),
    "RL.POLICY.action_distribution_type": _only("categorical"),
    "RL.POLICY.OBS_TRANSFORMS.ENABLED_TRANSFORMS": Only((), ("ResizeShortestEdge", "CenterCropper")),
    "RL.DDPPO.sync_frac": To("WORKERS.PREEMPT_SHARE"),
    **dict.fromkeys(["RL.DDPPO.backbone", "RL.DDPPO.rnn_type", "RL.DDPPO.num_recurrent_layers"], Combined("FLAT")),
    **dict.fromkeys(
        ["RL.DDPPO.pretrained", "RL.DDPPO.pretrained_*"], Combined("TRAIN.INITIAL_WEIGHTS, FLAT.ENCODER_WEIGHTS")
    ),
    "RL.DDPPO.train_encoder": To("FLAT.FROZEN_ENCODER", {"true": False, "false": True}),
    "RL.DDPPO.reset_critic": To("FLAT.RESET_CRITIC"),
    # The hierarchy
    **dict.fromkeys(["RL.PPO.num_local_steps"], To("TRAIN.ROUND_STEPS")),
    "RL.PPO.num_global_steps": To("GLOBAL.PERIOD"),
    "RL.PPO.local_entropy_coef": To("LOCAL.PPO.ENTROPY_WEIGHT"),
    "RL.PPO.local_policy_lr": To("LOCAL.ADAM.LR"),
    "RL.PPO.global_reward_scale": Combined("GLOBAL.REWARD_SCALE"),
    ANS + "reward_type": To("GLOBAL.REWARD"),
    ANS + "goal_interval": To("GLOBAL.GOAL_STEPS"),
    ANS + "planning_step": To("PLANNER.WAYPOINT_M", lambda metres: max(float(metres), 0.3)),
    **dict.fromkeys(
        [ANS + "thresh_obstacle", ANS + "thresh_explored", MAPPER + "thresh_explored"], To("MAPPER.THRESHOLD")
    ),
    ANS + "GLOBAL_POLICY.map_size": To("GLOBAL.VIEW_CELLS"),
    ANS + "LOCAL_POLICY.use_heuristic_policy": To("LOCAL.POLICY", {"true": "follower", "false": "learned"}),
    ANS + "LOCAL_POLICY.learning_algorithm": To("LOCAL.TRAINING", {"rl": "ppo", "il": "imitation"}),
    ANS + "LOCAL_POLICY.hidden_size": To("LOCAL.HIDDEN"),
    ANS + "OCCUPANCY_ANTICIPATOR.type": To(
        "MAPPER.ANTICIPATOR",
        {"ans_depth": "none", "ans_rgb": "rgb_visible", "occant_ground_truth": "oracle"}
        | {f"occant_{sensor}": sensor for sensor in ("depth", "rgb", "rgbd")},
    ),
    ANS + "OCCUPANCY_ANTICIPATOR.GP_ANTICIPATION.unet_nsf": To("MAPPER.WIDTH"),
    MAPPER + "map_size": Combined("MAPPER.EGO_SIZE_M"),
    MAPPER + "map_scale": To("MAPPER.CELL_SIZE_M"),
    MAPPER + "label_id": Combined("MAPPER.LABELS"),
    MAPPER + "ignore_pose_estimator": Combined("MAPPER.POSE"),
    MAPPER + "num_mapper_steps": Combined("MAPPER.PERIOD"),
    MAPPER + "registration_type": To("MAPPER.FUSION MAPPER.ANTICIPATION_FUSION"),
    MAPPER + "map_registration_momentum": To("MAPPER.MOMENTUM"),
    MAPPER + "thresh_entropy": To("MAPPER.MAX_ENTROPY"),
    MAPPER + "lr": To("MAPPER.ADAM.LR"),
    MAPPER + "eps": To("MAPPER.ADAM.EPS"),
    MAPPER + "max_grad_norm": To("MAPPER.ADAM.MAX_GRAD_NORM"),
    MAPPER + "replay_size": To("MAPPER.REPLAY_SIZE"),
    MAPPER + "map_batch_size": To("MAPPER.BATCH_SIZE"),
    MAPPER + "num_update_batches": To("MAPPER.BATCHES"),
    MAPPER + "pose_loss_coef": Unused("our pose estimator shares no weights with the anticipator"),
    ANS + "overall_map_size": Unused("the grid grows as needed"),
    **dict.fromkeys([ANS + "*image_scale_hw", ANS + "crop_map_for_planning", ANS + "goal_success_radius"], _OUR_WAY),
    **dict.fromkeys([ANS + "recovery_heuristic", ANS + "PLANNER.*", ANS + "*_action_id"], _OUR_WAY),
}

_SHARED = {
    "SENSORS": ["RGB_SENSOR", "DEPTH_SENSOR"],
    "CHECKPOINT_FOLDER": "data/checkpoints",
    "EVAL_CKPT_PATH_DIR": "data/checkpoints",
    "EVAL.SPLIT": "val",
    "TASK_CONFIG.ENVIRONMENT.MAX_EPISODE_STEPS": 1000,
    "TASK_CONFIG.DATASET.SPLIT": "train",
    "TASK_CONFIG.DATASET.DATA_PATH": "data/datasets/pointnav/habitat-test-scenes/v1/{split}/{split}.json.gz",
    TASK + "TYPE": "Nav-v0",
    **{f"{SIMULATOR}{sensor}_SENSOR.WIDTH": 640 for sensor in ("RGB", "DEPTH")},
    **{f"{SIMULATOR}{sensor}_SENSOR.HEIGHT": 480 for sensor in ("RGB", "DEPTH")},
}
_BASELINES = {
    **_SHARED,
    "BASE_TASK_CONFIG_PATH": "configs/tasks/pointnav.yaml",
    "TRAINER_NAME": "ppo",
    "TASK_CONFIG.SEED": 100,
    "NUM_UPDATES": 10_000,
    "RL.PPO.lr": 2.5e-4,
    "RL.PPO.ppo_epoch": 4,
    "RL.PPO.num_mini_batch": 2,
    "RL.PPO.num_steps": 5,
    "RL.PPO.hidden_size": 512,
    "RL.PPO.use_normalized_advantage": False,
}
#: By codebase. They are those that differ from ours; the hierarchy's networks and optimisers keep ours.
DEFAULTS: dict[str, dict[str, Any]] = {
    "habitat-baselines": _BASELINES,
    "habitat-pointnav-aux": {
        **_BASELINES,
        "RL.PPO.lr": 7e-4,
        "RL.PPO.num_mini_batch": 16,
        "RL.PPO.use_normalized_advantage": True,
    },
    "OccupancyAnticipation": {
        **_SHARED,
        "BASE_TASK_CONFIG_PATH": "habitat_extensions/config/exploration_gibson.yaml",
        "TRAINER_NAME": "occant_exp",
        "PYT_RANDOM_SEED": 123,
        "NUM_PROCESSES": 36,
        "NUM_EPISODES": 20_000,
        "T_EXP": 1000,
        "T_MAX": 500,
        "RL.SUCCESS_REWARD": 10.0,
        SIMULATOR + "ACTION_SPACE_CONFIG": "pyrobotnoisy",
        TASK + "GT_EGO_MAP_ANTICIPATED.GT_TYPE": "grown_occupancy",
        ANS + "reward_type": "area_seen",
        ANS + "LOCAL_POLICY.learning_algorithm": "rl",
        ANS + "OCCUPANCY_ANTICIPATOR.type": "occant_depth",
        MAPPER + "map_size": 101,
    },
}
