# A flat PointNav agent after DD-PPO. One recurrent network drives to a goal, from the depth image and the goal's range
# and bearing.
MODE: flat
ENV:
  TASK: pointnav
  NUM_ENVS: 32
FLAT:
  ADAM:
    SCHEDULE: linear
  PPO:
    MINIBATCHES: 4
TRAIN:
  TOTAL_STEPS: 3000000
  ROUND_STEPS: 32
  # Episodes are short, and a building takes longer to generate than to cross.
  EPISODES_PER_SCENE: 8
  EPISODE_STEPS: 250
  BEST_METRIC: spl
