# Anticipates from the image's features, together with the visible map that it estimates from them.
_BASE_: ans_rgb.yaml
MAPPER:
  ANTICIPATOR: rgb
GLOBAL:
  REWARD: map_accuracy
