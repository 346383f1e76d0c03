# After DD-PPO: one recurrent network drives to a point, from depth and its own pose.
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
  EPISODES_PER_SCENE: 8  # episodes are short, and a building takes longer to make than to cross
  EPISODE_STEPS: 250
  BEST_METRIC: spl
