"""The rule for each setting of a Habitat config. A setting that is not listed here is refused."""

from __future__ import annotations

from fnmatch import fnmatchcase
from typing import Any, Callable

from exploration.config.habitat.rules import POLICY, Combined, Direct, Ignored, ReadElsewhere, Restricted, Rule

# The sections in which most settings are. ANS stands for Active Neural SLAM.
TASK = "TASK_CONFIG.TASK."
SIMULATOR = "TASK_CONFIG.SIMULATOR."
ANS = "RL.ANS."
MAPPER = "RL.ANS.MAPPER."


def _sets(*keys: str, convert: Callable[[Any], Any] | dict[str, Any] | None = None) -> Direct:
    return Direct(keys, convert)


def _supports(*values: str) -> Restricted:
    return Restricted(supported=values)


_ABOUT_OUTPUT = Ignored("a run's folder holds all its output")
_ABOUT_DEVICES = Ignored("DEVICE and --workers choose the GPUs")
_ABOUT_METRICS = Ignored("every metric is always measured, from a layout made on the fly")
_ABOUT_INTERNALS = Ignored("our networks and planner are built otherwise")
_ABOUT_EPISODE_ORDER = Ignored("training shuffles its scenes, and evaluation runs all episodes")
_NOT_IN_USE = Ignored("what it sets is not in use")
_FOR_CAMERA = Combined("CAMERA")
_FOR_NOISE = Combined("ENV.NOISE, NOISE")
_FOR_TOTAL_STEPS = Combined("TRAIN.TOTAL_STEPS")
#: The schedule for each value of a flag such as use_linear_lr_decay.
_DECAY_SCHEDULES = {"true": "linear", "false": "constant"}

#: A name may contain the wildcard `*`. The order matters, since the first name that matches is used.
TABLE: dict[str, Rule] = {
    # The experiment
    "TRAINER_NAME": _sets(
        "MODE",
        convert={
            "ppo": "flat",
            "ddppo": "flat",
            "belief-ddppo": "flat",
            "occant_exp": "hierarchical",
            "occant_nav": "hierarchical",
        },
    ),
    "ENV_NAME": _supports("NavRLEnv", "ExpRLEnv"),
    "NUM_ENVIRONMENTS": _sets("ENV.NUM_ENVS"),
    "NUM_PROCESSES": _sets("ENV.NUM_ENVS"),
    "SENSORS": Combined("FLAT.SENSORS, CAMERA"),
    "FORCE_BLIND_POLICY": Combined("FLAT.SENSORS"),
    "TOTAL_NUM_STEPS": _FOR_TOTAL_STEPS,
    "NUM_UPDATES": _FOR_TOTAL_STEPS,
    "NUM_EPISODES": _FOR_TOTAL_STEPS,
    "T_EXP": Combined("EPISODE_STEPS"),
    "T_MAX": Combined("EPISODE_STEPS"),
    "TASK_CONFIG.ENVIRONMENT.MAX_EPISODE_STEPS": Combined("EPISODE_STEPS"),
    "NUM_CHECKPOINTS": Combined("TRAIN.CHECKPOINT_PERIOD"),
    "CHECKPOINT_INTERVAL": Combined("TRAIN.CHECKPOINT_PERIOD"),
    "LOG_INTERVAL": _sets("TRAIN.LOG_PERIOD"),
    "TEST_EPISODE_COUNT": _sets("EVAL.MAX_EPISODES", convert=lambda count: max(float(count), 0)),
    "TASK_CONFIG.SEED": _sets("SEED"),
    "PYT_RANDOM_SEED": _sets("SEED"),
    "SIMULATOR_GPU_IDS": _sets("HABITAT.GPUS"),
    "FORCE_TORCH_SINGLE_THREADED": _sets("THREADS", convert={"true": 1, "false": 0}),
    "CHECKPOINT_FOLDER": ReadElsewhere("the run folder of tools/run.py"),
    "EVAL_CKPT_PATH_DIR": ReadElsewhere("the run that is evaluated"),
    "BASE_TASK_CONFIG_PATH": ReadElsewhere("where more keys come from"),
    "CMD_TRAILING_OPTS": ReadElsewhere("where more keys come from"),
    "EVAL.USE_CKPT_CONFIG": Ignored("the task comes from this file, and the networks from the checkpoint"),
    "TENSORBOARD_DIR": _ABOUT_OUTPUT,
    "LOG_FILE": _ABOUT_OUTPUT,
    "VIDEO_*": _ABOUT_OUTPUT,
    "VERBOSE": _ABOUT_OUTPUT,
    "WRITER_TYPE": _ABOUT_OUTPUT,
    "WB.*": _ABOUT_OUTPUT,
    "PROFILING.*": _ABOUT_OUTPUT,
    "SAVE_STATISTICS_FLAG": _ABOUT_OUTPUT,
    "EVAL_PREV_CKPT_ID": _ABOUT_OUTPUT,
    "RL.preemption.*": _ABOUT_OUTPUT,
    "RL.PPO.*_window_size": _ABOUT_OUTPUT,
    "TORCH_GPU_ID": _ABOUT_DEVICES,
    "SIMULATOR_GPU_ID": _ABOUT_DEVICES,
    ANS + "*.gpu_ids": _ABOUT_DEVICES,
    ANS + "*.use_data_parallel": _ABOUT_DEVICES,
    "RL.DDPPO.distrib_backend": _ABOUT_DEVICES,
    "RL.DDPPO.force_distributed": _ABOUT_DEVICES,
    "*.GPU_DEVICE_ID": _ABOUT_DEVICES,
    "*.GPU_GPU": _ABOUT_DEVICES,
    "ORBSLAM2.*": _NOT_IN_USE,
    "RL.GYM_*": _NOT_IN_USE,
    "RL.PPO.POLICY.midlevel_medium": _NOT_IN_USE,
    # The task
    TASK + "TYPE": _sets("ENV.TASK", convert={"nav-v0": "pointnav", "exp-v0": "explore", "objectnav-v1": "objectnav"}),
    TASK + "SENSORS": _supports(
        "POINTGOAL_WITH_GPS_COMPASS_SENSOR",
        "POINTGOAL_SENSOR",
        "GPS_SENSOR",
        "COMPASS_SENSOR",
        "COLLISION_SENSOR",
        "NOISY_POSE_SENSOR",
        "NOISE_FREE_POSE_SENSOR",
        "GT_POSE_SENSOR",
        "GT_EGO_MAP",
        "GT_EGO_MAP_ANTICIPATED",
        "OBJECTGOAL_SENSOR",
    ),
    TASK + "POSSIBLE_ACTIONS": Restricted(
        supported=("STOP", "MOVE_FORWARD", "TURN_LEFT", "TURN_RIGHT"), dropped=("LOOK_UP", "LOOK_DOWN")
    ),
    TASK + "GOAL_SENSOR_UUID": _supports("pointgoal", "pointgoal_with_gps_compass", "objectgoal"),
    TASK + "POINTGOAL*.GOAL_FORMAT": _supports("POLAR"),
    TASK + "*_SENSOR.DIMENSIONALITY": _supports("2"),
    TASK + "DISTANCE_TO_GOAL.DISTANCE_TO": _supports("POINT", "VIEW_POINTS"),
    TASK + "SUCCESS.SUCCESS_DISTANCE": _sets("POINTNAV.SUCCESS_M", "OBJECTNAV.VIEW_POINT_M"),
    TASK + "SUCCESS_DISTANCE": Ignored("Habitat reads TASK.SUCCESS.SUCCESS_DISTANCE"),
    TASK + "SPL.*": Ignored("Habitat reads TASK.SUCCESS.SUCCESS_DISTANCE"),
    "RL.SUCCESS_REWARD": _sets("POINTNAV.SUCCESS_REWARD", "OBJECTNAV.SUCCESS_REWARD"),
    TASK + "SUCCESS_REWARD": _sets("POINTNAV.SUCCESS_REWARD", "OBJECTNAV.SUCCESS_REWARD"),
    "RL.SLACK_REWARD": _sets("POINTNAV.SLACK_REWARD", "OBJECTNAV.SLACK_REWARD"),
    TASK + "SLACK_REWARD": _sets("POINTNAV.SLACK_REWARD", "OBJECTNAV.SLACK_REWARD"),
    "RL.REWARD_MEASURE": _supports("distance_to_goal"),
    TASK + "REWARD_MEASURE": _supports("distance_to_goal"),
    "RL.SUCCESS_MEASURE": _supports("spl", "success"),
    TASK + "SUCCESS_MEASURE": _supports("spl", "success"),
    TASK + "GT_EGO_MAP*.HEIGHT_THRESH": _sets("MAPPER.OBSTACLE_BAND_M"),
    TASK + "GT_EGO_MAP_ANTICIPATED.GT_TYPE": Combined("MAPPER.LABELS"),
    TASK + "MEASUREMENTS": _ABOUT_METRICS,
    TASK + "GT_GLOBAL_MAP.*": _ABOUT_METRICS,
    TASK + "GT_EGO_MAP*": _ABOUT_METRICS,
    TASK + "TOP_DOWN_MAP*": _ABOUT_METRICS,
    TASK + "NOISY_POSE_SENSOR.NOISE_SCALING": Ignored("OccupancyAnticipation does not read it either"),
    "TASK_CONFIG.DATASET.TYPE": _supports("PointNav-v1", "Exploration-v1", "ObjectNav-v1"),
    "TASK_CONFIG.DATASET.DATA_PATH": Combined("ENV.SCENES"),
    "TASK_CONFIG.DATASET.SPLIT": Combined("ENV.SCENES"),
    "EVAL.SPLIT": Combined("ENV.SCENES"),
    "TASK_CONFIG.DATASET.SCENES_DIR": _sets("ENV.SCENES_DIR"),
    "TASK_CONFIG.DATASET.CONTENT_SCENES": _supports("*"),
    "TASK_CONFIG.ENVIRONMENT.ITERATOR_OPTIONS.MAX_SCENE_REPEAT_*": Combined("TRAIN.EPISODES_PER_SCENE"),
    "*.ITERATOR_OPTIONS.SHUFFLE": _ABOUT_EPISODE_ORDER,
    "*.ITERATOR_OPTIONS.GROUP_BY_SCENE": _ABOUT_EPISODE_ORDER,
    "*.ITERATOR_OPTIONS.CYCLE": _ABOUT_EPISODE_ORDER,
    # The robot
    SIMULATOR + "TYPE": _supports("Sim-v0"),
    SIMULATOR + "FORWARD_STEP_SIZE": _sets("ROBOT.FORWARD_M"),
    SIMULATOR + "TURN_ANGLE": _sets("ROBOT.TURN_DEG"),
    SIMULATOR + "TILT_ANGLE": _NOT_IN_USE,
    SIMULATOR + "AGENT_0.RADIUS": _sets("ROBOT.RADIUS_M"),
    SIMULATOR + "AGENT_0.HEIGHT": _sets("ROBOT.HEIGHT_M"),
    SIMULATOR + "AGENT_0.SENSORS": Ignored("their trainers replace it with SENSORS"),
    SIMULATOR + "HABITAT_SIM_V0.ALLOW_SLIDING": _sets("ROBOT.SLIDING"),
    SIMULATOR + "SEMANTIC_SENSOR.*": _NOT_IN_USE,
    SIMULATOR + "*_SENSOR.WIDTH": _FOR_CAMERA,
    SIMULATOR + "*_SENSOR.HEIGHT": _FOR_CAMERA,
    SIMULATOR + "*_SENSOR.HFOV": _FOR_CAMERA,
    SIMULATOR + "*_SENSOR.POSITION": _FOR_CAMERA,
    SIMULATOR + "*_SENSOR.ORIENTATION": _FOR_CAMERA,
    SIMULATOR + "DEPTH_SENSOR.MIN_DEPTH": _sets("CAMERA.MIN_DEPTH_M"),
    SIMULATOR + "DEPTH_SENSOR.MAX_DEPTH": _sets("CAMERA.MAX_DEPTH_M"),
    SIMULATOR + "DEPTH_SENSOR.NORMALIZE_DEPTH": _ABOUT_INTERNALS,
    SIMULATOR + "DEPTH_SENSOR.NOISE_MODEL": _sets(
        "NOISE.ALWAYS_DEPTH", convert={"redwooddepthnoisemodel": True, "none": False}
    ),
    SIMULATOR + "DEPTH_SENSOR.NOISE_MODEL_KWARGS.noise_multiplier": _sets("NOISE.DEPTH"),
    SIMULATOR + "RGB_SENSOR.NOISE_MODEL": _supports("GaussianNoiseModel", "None"),
    SIMULATOR + "RGB_SENSOR.NOISE_MODEL_KWARGS.intensity_constant": _FOR_NOISE,
    SIMULATOR + "ACTION_SPACE_CONFIG": _supports("v0", "v1", "pyrobotnoisy"),
    SIMULATOR + "NOISE_MODEL.ROBOT": _supports("LoCoBot"),
    SIMULATOR + "NOISE_MODEL.CONTROLLER": _sets("NOISE.CONTROLLER"),
    SIMULATOR + "NOISE_MODEL.NOISE_MULTIPLIER": _FOR_NOISE,
    # PPO
    "RL.PPO.lr": _sets(POLICY + "ADAM.LR"),
    "RL.PPO.eps": _sets(POLICY + "ADAM.EPS"),
    "RL.PPO.max_grad_norm": _sets(POLICY + "ADAM.MAX_GRAD_NORM"),
    "RL.PPO.use_linear_lr_decay": _sets(POLICY + "ADAM.SCHEDULE", convert=_DECAY_SCHEDULES),
    "RL.PPO.clip_param": _sets(POLICY + "PPO.CLIP"),
    "RL.PPO.use_linear_clip_decay": _sets(POLICY + "PPO.CLIP_SCHEDULE", convert=_DECAY_SCHEDULES),
    "RL.PPO.ppo_epoch": _sets(POLICY + "PPO.EPOCHS"),
    "RL.PPO.num_mini_batch": _sets(POLICY + "PPO.MINIBATCHES"),
    "RL.PPO.value_loss_coef": _sets(POLICY + "PPO.VALUE_WEIGHT"),
    "RL.PPO.entropy_coef": _sets(POLICY + "PPO.ENTROPY_WEIGHT"),
    "RL.PPO.use_normalized_advantage": _sets(POLICY + "PPO.NORMALISE_ADVANTAGES"),
    "RL.PPO.gamma": Combined("PPO.GAMMA, PPO.GAE_LAMBDA"),
    "RL.PPO.tau": Combined("PPO.GAMMA, PPO.GAE_LAMBDA"),
    "RL.PPO.use_gae": Combined("PPO.GAMMA, PPO.GAE_LAMBDA"),
    # The flat policy
    "RL.PPO.num_steps": _sets("TRAIN.ROUND_STEPS"),
    "RL.PPO.hidden_size": _sets("FLAT.HIDDEN"),
    "RL.PPO.use_double_buffered_sampler": _sets("TRAIN.DOUBLE_BUFFER"),
    "RL.PPO.policy": Combined("FLAT.AUX"),
    "RL.PPO.aux_loss_coef": Combined("FLAT.AUX"),
    "RL.AUX_TASKS.FPCTask_*": Ignored("habitat-pointnav-aux does not read it either"),
    "RL.AUX_TASKS.*": Combined("FLAT.AUX"),
    "RL.COVERAGE_REWARD": Ignored("habitat-pointnav-aux does not read it either"),
    "RL.POLICY.name": _supports("PointNavResNetPolicy", "PointNavBaselinePolicy"),
    "RL.POLICY.action_distribution_type": _supports("categorical"),
    "RL.POLICY.OBS_TRANSFORMS.ENABLED_TRANSFORMS": Restricted(
        supported=(), dropped=("ResizeShortestEdge", "CenterCropper")
    ),
    "RL.DDPPO.sync_frac": _sets("WORKERS.PREEMPT_SHARE"),
    "RL.DDPPO.backbone": Combined("FLAT"),
    "RL.DDPPO.rnn_type": Combined("FLAT"),
    "RL.DDPPO.num_recurrent_layers": Combined("FLAT"),
    "RL.DDPPO.pretrained": Combined("TRAIN.INITIAL_WEIGHTS, FLAT.ENCODER_WEIGHTS"),
    "RL.DDPPO.pretrained_*": Combined("TRAIN.INITIAL_WEIGHTS, FLAT.ENCODER_WEIGHTS"),
    "RL.DDPPO.train_encoder": _sets("FLAT.FROZEN_ENCODER", convert={"true": False, "false": True}),
    "RL.DDPPO.reset_critic": _sets("FLAT.RESET_CRITIC"),
    # The hierarchy
    "RL.PPO.num_local_steps": _sets("TRAIN.ROUND_STEPS"),
    "RL.PPO.num_global_steps": _sets("GLOBAL.PERIOD"),
    "RL.PPO.local_entropy_coef": _sets("LOCAL.PPO.ENTROPY_WEIGHT"),
    "RL.PPO.local_policy_lr": _sets("LOCAL.ADAM.LR"),
    "RL.PPO.global_reward_scale": Combined("GLOBAL.REWARD_SCALE"),
    ANS + "reward_type": _sets("GLOBAL.REWARD", convert={"area_seen": "task", "map_accuracy": "map_accuracy"}),
    ANS + "goal_interval": _sets("GLOBAL.GOAL_STEPS"),
    ANS + "planning_step": _sets("PLANNER.WAYPOINT_M", convert=lambda metres: max(float(metres), 0.3)),
    ANS + "thresh_obstacle": _sets("MAPPER.THRESHOLD"),
    ANS + "thresh_explored": _sets("MAPPER.THRESHOLD"),
    MAPPER + "thresh_explored": _sets("MAPPER.THRESHOLD"),
    ANS + "GLOBAL_POLICY.map_size": _sets("GLOBAL.VIEW_CELLS"),
    ANS + "LOCAL_POLICY.use_heuristic_policy": _sets("LOCAL.POLICY", convert={"true": "follower", "false": "learned"}),
    ANS + "LOCAL_POLICY.learning_algorithm": _sets("LOCAL.TRAINING", convert={"rl": "ppo", "il": "imitation"}),
    ANS + "LOCAL_POLICY.hidden_size": _sets("LOCAL.HIDDEN"),
    ANS + "OCCUPANCY_ANTICIPATOR.type": _sets(
        "MAPPER.ANTICIPATOR",
        convert={
            "ans_depth": "none",
            "ans_rgb": "rgb_visible",
            "occant_ground_truth": "oracle",
            "occant_depth": "depth",
            "occant_rgb": "rgb",
            "occant_rgbd": "rgbd",
        },
    ),
    ANS + "OCCUPANCY_ANTICIPATOR.GP_ANTICIPATION.unet_nsf": _sets("MAPPER.WIDTH"),
    MAPPER + "map_size": Combined("MAPPER.EGO_SIZE_M"),
    MAPPER + "map_scale": _sets("MAPPER.CELL_SIZE_M"),
    MAPPER + "label_id": Combined("MAPPER.LABELS"),
    MAPPER + "ignore_pose_estimator": Combined("MAPPER.POSE"),
    MAPPER + "num_mapper_steps": Combined("MAPPER.PERIOD"),
    MAPPER + "registration_type": _sets("MAPPER.FUSION", "MAPPER.ANTICIPATION_FUSION"),
    MAPPER + "map_registration_momentum": _sets("MAPPER.MOMENTUM"),
    MAPPER + "thresh_entropy": _sets("MAPPER.MAX_ENTROPY"),
    MAPPER + "lr": _sets("MAPPER.ADAM.LR"),
    MAPPER + "eps": _sets("MAPPER.ADAM.EPS"),
    MAPPER + "max_grad_norm": _sets("MAPPER.ADAM.MAX_GRAD_NORM"),
    MAPPER + "replay_size": _sets("MAPPER.REPLAY_SIZE"),
    MAPPER + "map_batch_size": _sets("MAPPER.BATCH_SIZE"),
    MAPPER + "num_update_batches": _sets("MAPPER.BATCHES"),
    MAPPER + "pose_loss_coef": Ignored("our pose estimator shares no weights with the anticipator"),
    ANS + "overall_map_size": Ignored("the grid grows as needed"),
    ANS + "*image_scale_hw": _ABOUT_INTERNALS,
    ANS + "crop_map_for_planning": _ABOUT_INTERNALS,
    ANS + "goal_success_radius": _ABOUT_INTERNALS,
    ANS + "recovery_heuristic": _ABOUT_INTERNALS,
    ANS + "PLANNER.*": _ABOUT_INTERNALS,
    ANS + "*_action_id": _ABOUT_INTERNALS,
}


def rule_for(setting: str) -> Rule | None:
    """Return the rule with exactly this name, or else the first whose wildcards match it, or else None."""
    if setting in TABLE:
        return TABLE[setting]
    for pattern, rule in TABLE.items():
        if fnmatchcase(setting, pattern):
            return rule
    return None
