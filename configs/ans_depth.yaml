# After Active Neural SLAM: learned global and local policies, on a map that is projected from depth.
ENV:
  NUM_ENVS: 48
MAPPER:
  ANTICIPATOR: none
PLANNER:
  CLEARANCE_M: 0.04
GLOBAL:
  POLICY: ranked
  REWARD_SCALE: 0.025
  ADAM:
    SCHEDULE: linear
  PPO:  # a goal's effect is small beside the noise of what follows, so batches are large
    GAMMA: 0.996
    GAE_LAMBDA: 0.9
    EPOCHS: 3
    MINIBATCHES: 6
    ENTROPY_WEIGHT: 0
    VALUE_WEIGHT: 2
LOCAL:
  POLICY: learned
  ADAM:
    SCHEDULE: linear
TRAIN:
  TOTAL_STEPS: 480000
  EPISODE_STEPS: 800
  EPISODES_PER_SCENE: 2
EVAL:
  SAMPLE_ACTIONS: false
