# The classical explorer, which needs no trained weights. It drives to the viewpoint that reveals the most unknown area
# per step.
GLOBAL:
  POLICY: frontier
LOCAL:
  POLICY: follower
PLANNER:
  # The follower needs little room, and shorter paths leave more steps for exploring.
  CLEARANCE_M: 0.04
ENV:
  NUM_ENVS: 48
