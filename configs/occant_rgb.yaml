# Occupancy anticipation from RGB alone. One network estimates the visible map from the image, and a U-Net predicts the
# unseen cells from that estimate and the image's features.
_BASE_: ans_rgb.yaml
MAPPER:
  ANTICIPATOR: rgb
GLOBAL:
  REWARD: map_accuracy
