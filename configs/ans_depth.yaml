# After Active Neural SLAM: learned global and local policies, on a map that is projected from depth.
MAPPER:
  ANTICIPATOR: none
GLOBAL:
  POLICY: learned
  REWARD: area_seen
LOCAL:
  POLICY: learned
