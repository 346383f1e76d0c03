# The `frontier` explorer with access to the true layout, so that it knows what each viewpoint would reveal. It needs no
# trained weights.
_BASE_: frontier.yaml
GLOBAL:
  POLICY: oracle
