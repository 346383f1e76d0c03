# An oracle: its anticipation is the true layout around it.
_BASE_: heat_map.yaml
MAPPER:
  ANTICIPATOR: oracle
