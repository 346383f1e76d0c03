"""The config keys for running training, validation and evaluation."""

from __future__ import annotations

from exploration.config.keys.key import (
    NONE_NEGATIVE,
    NOT_EMPTY,
    NOT_NEGATIVE,
    POSITIVE,
    STEP_COUNT,
    Key,
    Section,
    between,
    one_of,
)

_RANKING_METRICS = one_of(
    "return", "coverage", "coverage_auc", "explored_m2", "map_accuracy_m2", "success", "spl", "soft_spl"
)

TRAIN: Section = {
    "TOTAL_STEPS": Key(
        1_000_000,
        "The length of a run, in environment steps summed over all robots and workers. It is rounded up to a whole "
        "round.",
        NOT_NEGATIVE,
    ),
    "EPISODE_STEPS": Key(
        0,
        "The maximum number of steps in a training episode. With 0, it is 500, or a Gymnasium environment's own limit.",
        between(0, 1_000_000),
    ),
    "EPISODES_PER_SCENE": Key(
        1,
        "The number of episodes that an environment runs in one scene before it loads the next. Raise it if scenes are "
        "slow to load.",
        STEP_COUNT,
    ),
    "DOUBLE_BUFFER": Key(
        False,
        "Whether one half of the environments is stepped in another thread while the agent chooses actions for the "
        "other half. This helps with a slow simulator.",
    ),
    "ROUND_STEPS": Key(
        25,
        "The number of steps that each environment takes in one round. Training alternates between a round of "
        "collecting experience and the updates that are due.",
        STEP_COUNT,
    ),
    "BATCH_SIZE": Key(
        0,
        "If above 0, this replaces `TRAIN.ROUND_STEPS`: it is the number of steps in a round, summed over all "
        "environments and workers.",
        NOT_NEGATIVE,
    ),
    "CURRICULUM": Key(
        "none",
        "The curriculum, which changes the environments as training goes on: `none`, `building_size` (small buildings "
        "first), or one that you have registered.",
    ),
    "WANDB_PROJECT": Key(
        "",
        "The Weights & Biases project that receives a copy of the training log. If empty, nothing is sent.",
    ),
    "LOG_PERIOD": Key(
        20,
        "The number of rounds between log entries. Each entry holds the means over those rounds.",
        POSITIVE,
    ),
    "CHECKPOINT_PERIOD": Key(100, "The number of rounds between checkpoints.", POSITIVE),
    "CHECKPOINT_STEPS": Key(
        [],
        "The step counts at which to save an extra checkpoint that is never deleted.",
        NONE_NEGATIVE,
        item_type=int,
    ),
    "KEEP_CHECKPOINTS": Key(
        3,
        "The number of earlier checkpoints to keep, in addition to the latest and the best.",
        NOT_NEGATIVE,
    ),
    "BEST_METRIC": Key(
        "return",
        "The episode metric that chooses the best checkpoint. Higher is better.",
        _RANKING_METRICS,
    ),
    "INITIAL_WEIGHTS": Key(
        [],
        "Run folders or checkpoints from which a new run takes its initial weights. If several hold the same network, "
        "the last one is used.",
    ),
}

VALIDATION: Section = {
    "PERIOD": Key(
        0,
        "The number of rounds between validations. With 0 there are none, and the best checkpoint is chosen by the "
        "training episodes instead.",
        NOT_NEGATIVE,
    ),
    "SCENES": Key(["generated:val"], "The scenes for validation, in the same form as `ENV.SCENES`.", NOT_EMPTY),
    "EPISODES": Key(
        1,
        "The number of validation episodes in each scene. `EVAL.EPISODE_STEPS` limits their length.",
        between(1, 100_000),
    ),
}

WORKERS: Section = {
    "GPUS": Key(
        [],
        "The GPUs that the worker processes on a host take in turn. If the list is empty, they take all of the host's "
        "GPUs in turn.",
        NONE_NEGATIVE,
        item_type=int,
    ),
    "PREEMPT_SHARE": Key(
        0.6,
        "Once this fraction of the workers has finished a round, slower workers cut theirs short, as in DD-PPO. With "
        "1, no round is cut short.",
        between(0.01, 1),
    ),
    "CHECK_PERIOD": Key(
        100,
        "The number of rounds between checks that all workers still have the same weights.",
        POSITIVE,
    ),
    "TIMEOUT_S": Key(
        1800,
        "How long a worker waits for the others before it gives up, in seconds.",
        between(1, 1_000_000),
    ),
}

COMPUTE: Section = {
    "DETERMINISTIC": Key(
        False,
        "Whether to make runs repeatable, by using deterministic CUDA operations and never cutting a slow worker's "
        "round short.",
    ),
    "TF32": Key(
        False,
        "Whether a GPU may use TensorFloat-32 for matrix products and convolutions, which is faster and less precise.",
    ),
    "MIXED_PRECISION": Key(
        False,
        "Whether updates run in bfloat16. Acting, recurrent layers and the pose estimator stay in float32.",
    ),
    "COMPILE": Key(
        False,
        "Whether the convolutional layers are compiled with `torch.compile`. This needs a C++ compiler.",
    ),
    "ACT_ON_CPU": Key(False, "Whether the networks choose actions on the CPU, and move to `DEVICE` only for updates."),
    "CUDA_GRAPHS": Key(
        False,
        "Whether a flat or local policy that acts on a GPU in training is replayed as a CUDA graph. Its `forward` must "
        "not read values from the GPU.",
    ),
    "STORE_ON_DEVICE": Key(
        False,
        "Whether the replay buffer, and the rollouts during an update, are kept in the GPU's memory.",
    ),
    "PROFILE_ROUNDS": Key(
        0,
        "The number of rounds to record with PyTorch's profiler, starting from the second round. The trace is written "
        "to the run's `logs` folder.",
        between(0, 1000),
    ),
}

EVAL: Section = {
    "EPISODES": Key(
        0,
        "The number of evaluation episodes in each scene. With 0, it is 4, or all the episodes that an episode file "
        "lists.",
        between(0, 100_000),
    ),
    "MAX_EPISODES": Key(
        0,
        "The maximum number of episodes in a whole evaluation, spread over the scenes. With 0, there is no limit.",
        NOT_NEGATIVE,
    ),
    "EPISODE_STEPS": Key(
        0,
        "The maximum number of steps in an evaluation episode. With 0, the task's own limit applies.",
        between(0, 1_000_000),
    ),
    "SAMPLE_ACTIONS": Key(
        True,
        "Whether learned policies sample their actions in an evaluation. If false, they take the most likely action.",
    ),
    "VIEWS": Key(
        250,
        "The maximum number of camera frames that are kept of each episode, evenly spaced, for `explore viz`. With 0, "
        "episodes are not recorded at all.",
        between(0, 10_000),
    ),
}
