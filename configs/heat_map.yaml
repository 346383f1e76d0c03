# The hierarchy as Active Neural SLAM and Occupancy Anticipation describe it: the global policy outputs a heat map, and
# can pick any cell of the map as its goal. The configs that read RGB are based on this one.
MAPPER:
  ANTICIPATOR: depth
GLOBAL:
  POLICY: learned
  REWARD: map_accuracy
LOCAL:
  POLICY: learned
