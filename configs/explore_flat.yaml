# The flat baseline for exploration: one recurrent network, with no map, that is rewarded for newly seen area.
_BASE_: pointnav_ddppo.yaml
ENV:
  TASK: explore
FLAT:
  REWARD_SCALE: 0.1
TRAIN:
  ROUND_STEPS: 64
  EPISODES_PER_SCENE: 1
  EPISODE_STEPS: 500
  BEST_METRIC: return
