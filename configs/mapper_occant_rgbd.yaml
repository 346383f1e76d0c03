# The mapper of Occupancy Anticipation that reads one depth image and one RGB image.
_BASE_: mapper_occant_depth.yaml
ENV:
  DECORATED_SHARE: 0.8
MAPPER:
  ANTICIPATOR: rgbd
  IMAGE_ENCODER: edges
