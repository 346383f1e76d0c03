# The classical explorer, which needs no trained weights. It maps the sensor's whole range, and drives to the viewpoint
# that covers the most new area per step.
MAPPER:
  METHOD: rays
GLOBAL:
  POLICY: frontier
LOCAL:
  POLICY: follower
PLANNER:
  # The follower needs little room, and shorter paths leave more steps for exploring.
  CLEARANCE_M: 0.04
ENV:
  NUM_ENVS: 48
