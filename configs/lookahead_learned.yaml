# The `lookahead` explorer, with a network that predicts the walls and the floor just beyond the edge of its map. The
# network learns from maps that `frontier` gathers, so the keys of the search can be changed without training again.
_BASE_: mapper_layout.yaml
GLOBAL:
  POLICY: lookahead
LOOKAHEAD:
  LAYOUT: learned
  DRIVE_CHANCE: 0.8
  VALUE_WEIGHT: 1.0
  # Searching less often pays for the network.
  REPLAN_MOVES: 6
  # These weights come from tools/experiments/fit_prior.py.
  PRIOR:
    FREE_WAY: 0.88
    DISTANCE: 0.18
    RECENT_GAIN: 0.31
    VALUE: -0.68
    TURNING: -0.37
    TURNING_BACK: -0.74
MAPPER:
  LAYOUT_CELL_M: 0.1
  ANTICIPATE_EVERY: 6
  REPLAY_EVERY: 10
  BATCHES: 96
TRAIN:
  TOTAL_STEPS: 600000
  EPISODE_STEPS: 400
