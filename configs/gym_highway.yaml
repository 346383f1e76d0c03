# PPO for driving from a bird's-eye occupancy grid, in the style of CaRL. It needs the package highway-env, and the
# option `--import highway_env`.
MODE: flat
THREADS: 1
ENV:
  BACKEND: gymnasium
  NUM_ENVS: 8
GYM:
  ID: racetrack-v0
  ARGUMENTS: |
    config:
      observation:
        type: OccupancyGrid
        features: [presence, on_road]
        grid_size: [[-18, 18], [-18, 18]]
        grid_step: [3, 3]
        align_to_vehicle_axes: true
FLAT:
  ENCODER: fine
  IMAGE_SIZE: 0
  RECURRENCE: lstm
  HIDDEN: 64
  HEAD_LAYERS: [64]
  LAYER_NORM: true
  NORMALISE_RETURNS: true
  VALUE_BINS: 51
  VALUE_RANGE: [-2, 6]
  ACTIONS:
    DISTRIBUTION: beta
  ADAM:
    SCHEDULE: linear
  PPO:
    GAMMA: 0.9
    EPOCHS: 6
    MINIBATCH_SIZE: 128
    ENTROPY_WEIGHT: 0
TRAIN:
  TOTAL_STEPS: 15360
  BATCH_SIZE: 512
  EPISODE_STEPS: 200
  LOG_PERIOD: 4
EVAL:
  EPISODES: 24
  EPISODE_STEPS: 200
  SAMPLE_ACTIONS: false
