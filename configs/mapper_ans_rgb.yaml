# The mapper of Active Neural SLAM, which estimates the visible cells from one RGB image. Under noise, depth still serves
# to correct the pose.
_BASE_: mapper_occant_rgb.yaml
MAPPER:
  ANTICIPATOR: rgb_visible
