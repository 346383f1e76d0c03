# A hierarchical agent after Active Neural SLAM (Chaplot et al., 2020). It has learned global and local policies, and a
# map that is projected from depth, with no anticipation.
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
  # One goal changes the return little compared with the noise of what follows, so the batches are large.
  PPO:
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
