# After Ye et al.: pointnav_ddppo, whose belief is also taught by auxiliary tasks.
_BASE_: pointnav_ddppo.yaml
FLAT:
  AUX:
    TASKS: [cpc_4, inverse_dynamics, temporal_distance]
    WEIGHTS: [0.02]
