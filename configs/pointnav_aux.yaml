# The `pointnav_ddppo` agent with auxiliary tasks that help to train its recurrent state, after Ye et al. (2020).
_BASE_: pointnav_ddppo.yaml
FLAT:
  AUX:
    TASKS: [cpc_4, inverse_dynamics, temporal_distance]
    WEIGHTS: [0.02]
