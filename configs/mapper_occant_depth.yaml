# The mapper of Occupancy Anticipation that reads one depth image. The other learned mapper_* rows train as it does.
_BASE_: mapper_ans_depth.yaml
MAPPER:
  ANTICIPATOR: depth
  IMAGE_ENCODER: deep
  WIDTH: 32
  REPLAY_SIZE: 40000
  REPLAY_EVERY: 2
  BATCH_SIZE: 128
  BATCHES: 48
  ADAM:
    LR: 0.002
    MUON: 3
    WEIGHT_DECAY: 0.1
    EPS: 1.0e-8
    SCHEDULE: linear
TRAIN:
  TOTAL_STEPS: 480000
  EPISODE_STEPS: 120
