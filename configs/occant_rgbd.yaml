# Anticipates from the depth's projection and the image's features.
_BASE_: heat_map.yaml
MAPPER:
  ANTICIPATOR: rgbd
  REPLAY_SIZE: 10000
  BATCHES: 48
