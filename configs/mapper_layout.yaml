# Trains a network that predicts the layout up to 6 m into the unknown, from maps that `frontier` gathers.
_BASE_: frontier.yaml
ENV:
  SCENES: [generated:train_floors]
MAPPER:
  ANTICIPATOR: layout
  WIDTH: 32
  PATCH: 4
  LEVELS: 3
  REPLAY_SIZE: 8000
  REPLAY_EVERY: 20
  BATCH_SIZE: 16
  BATCHES: 48
  ADAM:
    LR: 0.003
    MUON: 3
    WEIGHT_DECAY: 0.1
    EPS: 1.0e-8
    SCHEDULE: linear
TRAIN:
  TOTAL_STEPS: 480000
  EPISODE_STEPS: 500
