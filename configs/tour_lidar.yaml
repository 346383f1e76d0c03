# The baseline of a two-level tour planner in the style of TARE (Cao et al., 2021), on the robot of `lookahead_lidar`.
_BASE_: lookahead_lidar.yaml
GLOBAL:
  POLICY: tour
