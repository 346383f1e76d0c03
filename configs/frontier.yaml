# The classical explorer: it goes where the most unknown area comes into view per step. Needs no weights.
GLOBAL:
  POLICY: frontier
LOCAL:
  POLICY: follower
PLANNER:
  CLEARANCE_M: 0.04  # the follower needs little room, and shorter paths see more
ENV:
  NUM_ENVS: 48
