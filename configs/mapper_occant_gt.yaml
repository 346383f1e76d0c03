# The papers' upper bound: the mapper is given the true layout of its egocentric window.
_BASE_: mapper_ans_depth.yaml
MAPPER:
  ANTICIPATOR: oracle
