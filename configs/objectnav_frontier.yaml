# An ObjectNav agent that needs no trained weights. It explores as `frontier` does until the target is on its semantic
# map, and then drives there.
_BASE_: frontier.yaml
ENV:
  TASK: objectnav
  SCENES: [generated:train_homes]
  FURNISH: true
MAPPER:
  # Objects are recognised this far ahead.
  EGO_SIZE_M: 5
# SPL counts only the length of the path, so turning is made cheap.
GLOBAL:
  TURN_WEIGHT: 0.3
  OVERHEAD_STEPS: 4
VALIDATION:
  SCENES: [generated:val_homes]
