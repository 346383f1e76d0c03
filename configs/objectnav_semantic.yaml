# After SemExp: a learned global policy reads the semantic map, until the object is on it.
_BASE_: objectnav_frontier.yaml
GLOBAL:
  POLICY: semantic
  GOAL_STEPS: 6
  MIN_GOAL_STEPS: 1
  REWARD_SCALE: 0.1
  PERIOD: 8
  ADAM:
    SCHEDULE: linear
  PPO:
    GAMMA: 0.98
    GAE_LAMBDA: 0.8
    EPOCHS: 3
    ENTROPY_WEIGHT: 0
OBJECTNAV:  # if an average step lost reward, the discount would teach the robot to put it off by turning
  AREA_REWARD: 0.5
  PATH_PENALTY: 1.5
  SLACK_REWARD: -0.03
TRAIN:
  TOTAL_STEPS: 480000
  EPISODE_STEPS: 500
  EPISODES_PER_SCENE: 6
  BEST_METRIC: spl
EVAL:
  SAMPLE_ACTIONS: false
