# Random goals, reached with the same planner and follower as `frontier`. Needs no weights.
_BASE_: frontier.yaml
GLOBAL:
  POLICY: random
