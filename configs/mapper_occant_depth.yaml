# The mapper of Occupancy Anticipation that reads one depth image. The other learned mapper_* rows train as it does: on
# as many frames, with as many updates, in a few minutes of one CPU core.
_BASE_: mapper_ans_depth.yaml
MAPPER:
  ANTICIPATOR: depth
  COLLECT_BY_DEPTH: true
  REPLAY_SIZE: 16000
  REPLAY_EVERY: 3
  PERIOD: 1
  BATCH_SIZE: 16
  BATCHES: 80
  ADAM:
    LR: 0.006
    MUON: 4
    WEIGHT_DECAY: 0.1
    EPS: 1.0e-8
    SCHEDULE: linear
TRAIN:
  TOTAL_STEPS: 48000
  # Short episodes show the network more buildings, and so more looks.
  EPISODE_STEPS: 90
  LOG_PERIOD: 5
