# After Occupancy Anticipation: the map also holds a U-Net's guesses.
_BASE_: ans_depth.yaml
MAPPER:
  ANTICIPATOR: mapped
  ANTICIPATION_FUSION: revising
  BOLDNESS: 1.6  # the boldest at which under a tenth of the map is wrong, on the development sets
  ANTICIPATE_EVERY: 4
  REPLAY_EVERY: 8
  ADAM:
    LR: 0.002
    SCHEDULE: linear
TRAIN:
  TOTAL_STEPS: 1200000
