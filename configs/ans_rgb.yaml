# After Active Neural SLAM, with no depth: a network estimates the visible map from RGB.
_BASE_: heat_map.yaml
MAPPER:
  ANTICIPATOR: rgb_visible
  POSE: odometry  # both correctors read depth
  REPLAY_SIZE: 10000
  BATCHES: 48
GLOBAL:
  REWARD: area_seen
LOCAL:
  IMAGE: rgb
