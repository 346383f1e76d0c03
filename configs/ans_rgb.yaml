# As ans_depth, with no depth: a network estimates the visible map from RGB.
_BASE_: ans_depth.yaml
MAPPER:
  ANTICIPATOR: rgb_visible
  POSE: odometry  # both correctors read depth
  REPLAY_SIZE: 10000
  BATCHES: 48
LOCAL:
  IMAGE: rgb
