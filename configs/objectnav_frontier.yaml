# Explores as `frontier` does until the object is on the map, and then goes there. Needs no weights.
_BASE_: frontier.yaml
ENV:
  TASK: objectnav
  SCENES: [generated:train_homes]
  FURNISH: true
MAPPER:
  EGO_SIZE_M: 5
GLOBAL:  # SPL counts the path alone, so turning is cheap
  TURN_WEIGHT: 0.3
  OVERHEAD_STEPS: 4
VALIDATION:
  SCENES: [generated:val_homes]
