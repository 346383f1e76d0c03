# After Active Neural SLAM: learned global and local policies, on a map that is projected from depth.
ENV:
  NUM_ENVS: 48
MAPPER:
  ANTICIPATOR: none
GLOBAL:
  POLICY: ranked
  REWARD: area_seen
LOCAL:
  POLICY: learned
