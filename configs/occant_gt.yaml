# The `heat_map` agent with a perfect anticipator, which is given the true layout around the robot.
_BASE_: heat_map.yaml
MAPPER:
  ANTICIPATOR: oracle
