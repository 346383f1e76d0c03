# The baseline that scores frontiers by their view of the predicted map, in the style of MapEx (Ho et al., 2025), on the
# robot of `lookahead_lidar`. It predicts with the shipped weights of `mapper_layout`.
_BASE_: mapper_layout.yaml
ENV:
  RANGE_SENSOR: lidar
LIDAR:
  RANGE_M: 20.0
  BEAMS: 720
METRICS:
  VIEW: sensor
GLOBAL:
  POLICY: visibility
