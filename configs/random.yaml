# A baseline that needs no trained weights. It picks random goals, and reaches them with the same planner and follower
# as `frontier`.
_BASE_: frontier.yaml
GLOBAL:
  POLICY: random
MAPPER:
  # Random goals cover less on a map of the sensor's whole range, so the baseline keeps the egocentric window.
  METHOD: window
