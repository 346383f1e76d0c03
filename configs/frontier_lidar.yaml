# The `frontier` explorer with a planar lidar. Coverage here counts cells on all sides of the robot, so it cannot be
# compared with the coverage of a robot that has a camera.
_BASE_: frontier.yaml
ENV:
  RANGE_SENSOR: lidar
METRICS:
  FOV_DEG: 360
  SIDE_M: 3.25
