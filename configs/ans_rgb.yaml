# A hierarchical agent after Active Neural SLAM (Chaplot et al., 2020) that needs no depth. A network estimates the
# visible part of the map from RGB.
_BASE_: heat_map.yaml
MAPPER:
  ANTICIPATOR: rgb_visible
  # Scan matching and the learned pose estimator both need depth.
  POSE: odometry
  REPLAY_SIZE: 10000
  BATCHES: 48
GLOBAL:
  REWARD: task
LOCAL:
  IMAGE: rgb
