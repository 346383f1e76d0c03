# After Occupancy Anticipation: the map also holds a U-Net's guesses, and goals are rewarded for its accuracy.
_BASE_: ans_depth.yaml
MAPPER:
  ANTICIPATOR: depth
GLOBAL:
  REWARD: map_accuracy
