# An oracle: its anticipation is the true layout around it.
_BASE_: occant_depth.yaml
MAPPER:
  ANTICIPATOR: oracle
