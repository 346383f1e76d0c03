# The explorer for a lidar of 20 m, which drives as short a way as it can until its map is complete. It needs no trained
# weights. All that the lidar sees counts as covered, so its coverage cannot be compared with that of other configs.
_BASE_: frontier_lidar.yaml
LIDAR:
  RANGE_M: 20.0
  BEAMS: 720
METRICS:
  VIEW: sensor
GLOBAL:
  POLICY: watchman
