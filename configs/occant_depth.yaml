# After Occupancy Anticipation: the map also holds a U-Net's guesses.
_BASE_: ans_depth.yaml
MAPPER:
  ANTICIPATOR: depth
  ANTICIPATE_EVERY: 4
