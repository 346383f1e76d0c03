# After Occupancy Anticipation: the map also holds a U-Net's guesses.
_BASE_: ans_depth.yaml
MAPPER:
  ANTICIPATOR: depth
  ANTICIPATE_EVERY: 4
  REPLAY_EVERY: 8
  ADAM:
    LR: 0.002
    SCHEDULE: linear
TRAIN:
  TOTAL_STEPS: 1200000
