# The papers' own hierarchy, whose global policy picks any cell of the map. The RGB configs start from this one.
MAPPER:
  ANTICIPATOR: depth
GLOBAL:
  POLICY: learned
  REWARD: map_accuracy
LOCAL:
  POLICY: learned
