# An ObjectNav agent after SemExp (Chaplot et al., 2020). A learned global policy reads the semantic map and chooses
# where to search, until the target is on that map.
_BASE_: objectnav_frontier.yaml
MAPPER:
  METHOD: window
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
# These keep an average step from losing reward. Otherwise the discount would teach the robot to put off its losses
# by turning on the spot.
OBJECTNAV:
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
