# Occupancy anticipation from RGB and depth. A U-Net predicts the unseen cells from the projected depth and the RGB
# image's features.
_BASE_: heat_map.yaml
MAPPER:
  ANTICIPATOR: rgbd
  REPLAY_SIZE: 10000
  BATCHES: 48
