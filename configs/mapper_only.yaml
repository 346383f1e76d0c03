# Trains only the mapper, on frames that the `frontier` explorer gathers. Set MAPPER.ANTICIPATOR and MAPPER.POSE to
# choose the networks to train.
_BASE_: frontier.yaml
ENV:
  NUM_ENVS: 16
MAPPER:
  METHOD: window
  ANTICIPATOR: depth
  ALWAYS_USE_DEPTH: true
  REPLAY_EVERY: 2
  BATCHES: 64
TRAIN:
  TOTAL_STEPS: 200000
  EPISODE_STEPS: 250
