# The mapper of Occupancy Anticipation that reads one RGB image. Under noise, depth still serves to correct the pose.
_BASE_: mapper_occant_rgbd.yaml
MAPPER:
  ANTICIPATOR: rgb
  WALL_GROWTH_M: 0.1
