# An oracle: `frontier`, told the layout, so that it knows what each viewpoint would show. Needs no weights.
_BASE_: frontier.yaml
GLOBAL:
  POLICY: oracle
