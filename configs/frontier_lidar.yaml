# `frontier` with a planar lidar. Coverage counts what is all round the robot, so it is not comparable with a camera's.
_BASE_: frontier.yaml
ENV:
  RANGE_SENSOR: lidar
METRICS:
  FOV_DEG: 360
  SIDE_M: 3.25
