# The `lookahead` explorer, with a network that predicts the walls and the floor just beyond the edge of its map. The
# network learns from maps that `frontier` gathers, so the keys of the search can be changed without training again.
_BASE_: mapper_layout.yaml
GLOBAL:
  POLICY: lookahead
LOOKAHEAD:
  LAYOUT: learned
  # Predicted floor opens more ways, so the search must be wider. Searching less often pays for that and the network.
  DRIVE_CHANCE: 0.8
  BEAMS: 128
  CROWDING_M2: 0.5
  VALUE_WEIGHT: 0.5
  REPLAN_MOVES: 6
MAPPER:
  LAYOUT_CELL_M: 0.1
  ANTICIPATE_EVERY: 6
  REPLAY_EVERY: 10
  BATCHES: 96
TRAIN:
  TOTAL_STEPS: 600000
  EPISODE_STEPS: 400
