# PPO on Gymnasium's Pendulum, which has continuous actions.
_BASE_: gym_cartpole.yaml
GYM:
  ID: Pendulum-v1
FLAT:
  NORMALISE_OBSERVATIONS: true
  NORMALISE_RETURNS: true
  PPO:
    GAMMA: 0.95
    GAE_LAMBDA: 0.95
    CLIP_SCHEDULE: constant
    EPOCHS: 10
TRAIN:
  TOTAL_STEPS: 150000
  ROUND_STEPS: 256
  LOG_PERIOD: 2
