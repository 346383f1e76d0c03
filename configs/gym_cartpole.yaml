# PPO on Gymnasium's CartPole, with a small MLP each for the actor and the critic. It is a good base for other Gymnasium
# environments with vector observations.
MODE: flat
THREADS: 1
ENV:
  BACKEND: gymnasium
  NUM_ENVS: 8
GYM:
  ID: CartPole-v1
FLAT:
  RECURRENCE: none
  HEAD_LAYERS: [64, 64]
  ACTIVATION: tanh
  ADAM:
    SCHEDULE: linear
  PPO:
    GAMMA: 0.98
    GAE_LAMBDA: 0.8
    CLIP_SCHEDULE: linear
    EPOCHS: 20
    MINIBATCH_SIZE: 256
    ENTROPY_WEIGHT: 0
TRAIN:
  TOTAL_STEPS: 100000
  ROUND_STEPS: 32
EVAL:
  EPISODES: 100
  SAMPLE_ACTIONS: false
