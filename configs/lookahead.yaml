# The explorer that searches over the robot's own actions, and plans a tour over what lies beyond that search. It needs
# no trained weights.
_BASE_: frontier.yaml
GLOBAL:
  POLICY: lookahead
