# The search of `lookahead_learned` with the rule of `lookahead` for the unknown. It shows what the network adds.
_BASE_: lookahead_learned.yaml
LOOKAHEAD:
  LAYOUT: fading
MAPPER:
  ANTICIPATOR: none
